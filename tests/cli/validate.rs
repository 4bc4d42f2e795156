//! `nodenet validate`.

use crate::machine::Machine;

#[test]
fn the_projects_own_files_and_the_released_ones_are_valid() {
    let path = |name: &str| format!("{}/{name}", env!("CARGO_MANIFEST_DIR"));
    let validate = |name: &str| Machine::bare().run(&["validate", &path(name)]).exits(0);
    validate("chart/values.yaml").prints("valid as chart values");
    validate("tests/released/3e29454/values.yaml").prints("valid as chart values");
    validate("tests/released/3e29454/every-setting.yaml").prints("valid as a settings file");
}

#[test]
fn every_bad_key_is_named_with_its_line() {
    let machine = Machine::bare();
    let text = "image: {tga: v1}\ninterval: 20m\nfindings:\n  pool-to-small: {ignore: true}\ntargets: [shop/good]\nplatform: kubadm\n";
    machine.write("prod.yaml", text);
    (machine.run(&["validate", "prod.yaml"]).exits(2))
        .complains("line 1: unknown value \"image.tga\"")
        .complains("line 2: interval: bad value \"20m\"")
        .complains("line 4: findings: unknown finding \"pool-to-small\"; did you mean \"pool-too-small\"?")
        .complains("line 5: targets: bad value \"shop/good\"")
        .complains("line 6: platform: bad value \"kubadm\": expected one of kubeadm")
        .complains("not valid as chart values");
}

#[test]
fn the_kind_comes_from_the_flag_the_name_or_the_keys() {
    let machine = Machine::bare();
    for name in ["a.yaml", "my-values.yaml"] {
        machine.write(name, "nodeName: w1\n");
    }
    machine.run(&["validate", "a.yaml"]).exits(0).prints("valid as a settings file");
    machine.run(&["validate", "--as", "values", "a.yaml"]).exits(2).complains("nodeName");
    machine.run(&["validate", "--as", "settings", "my-values.yaml"]).exits(0);
    machine.run(&["validate", "my-values.yaml", "a.yaml"]).exits(2).complains("nodeName").prints("a.yaml: valid");
}

#[test]
fn a_file_whose_keys_fit_both_kinds_must_pass_helm() {
    let machine = Machine::bare();
    machine.write("a.yaml", "mesh: {enabled: false}\nnodeConditions:\n  enabled: true\n");
    machine
        .run(&["validate", "a.yaml"])
        .exits(2)
        .complains("line 3: nodeConditions.enabled")
        .complains("--as settings");
    machine.run(&["validate", "--as", "settings", "a.yaml"]).exits(0);
}

#[test]
fn a_file_is_read_however_it_was_saved_and_an_ended_override_is_pointed_out() {
    let machine = Machine::bare();
    let text = "\u{feff}overrides:\r\n- until: 2020-01-01\r\n  findings: {dns-lossy: {ignore: true}}\r\n";
    machine.write("a.yaml", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    machine.run(&["validate", "a.yaml"]).exits(0).prints("and as chart values").prints("overrides[0] ended at 2020");
}

#[test]
fn what_is_no_such_file_is_refused_with_its_cause() {
    let machine = Machine::bare();
    machine.run(&["validate", "absent.yaml"]).exits(2).complains("cannot read absent.yaml");
    machine.run(&["validate", "/dev/zero"]).exits(2).complains("1 MiB");
    for (text, cause) in [("- a\n", "keys with values"), ("a: [", "not valid YAML"), ("port: 9978", "mesh.port")] {
        machine.write("a.yaml", text);
        machine.run(&["validate", "a.yaml"]).exits(2).complains(cause);
    }
}
