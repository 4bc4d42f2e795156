//! `nodenet test`, as far as it goes without a cluster. tests/cluster runs it on a real one.

use crate::cluster::{machine_with_kubeconfig, node, page};
use crate::scripted::Scripted;

#[test]
fn bad_flags_are_named() {
    let machine = machine_with_kubeconfig();
    for (flags, complaint) in [
        ("--only outside", "outside needs --url"),
        ("--only long-connection", "needs --hold"),
        ("--only dns --skip dns", "leave no test"),
        ("--skip ping", "pod-to-pod"),
        ("--url example.invalid", "must begin with http"),
        ("--url http://localhost:99999", "its port must be"),
        ("--hold 13h", "from 1s to 12h"),
        ("-n a/b", "no namespace can have this name"),
    ] {
        let words = Vec::from_iter("test -o json".split(' ').chain(flags.split(' ')));
        assert!(machine.run(&words).exits(2).complains(complaint).json()["error"].is_string(), "{flags}");
    }
}

#[test]
fn without_an_api_server_every_test_is_unknown_in_every_format() {
    let machine = machine_with_kubeconfig();
    let report = machine.run(&["test", "-o", "json", "--only", "dns,policy"]).exits(3).json();
    assert_eq!([&report["verdict"], &report["tests"][0]["result"], &report["tests"][1]["result"]], ["unknown"; 3]);
    machine.run(&["test"]).exits(3).prints("unknown: no test could run").prints("Connection refused");
    let junit = machine.run(&["test", "-o", "junit", "--skip", "dns"]).exits(3);
    junit
        .prints(r#"tests="7" failures="0" errors="7""#)
        .prints(r#"name="new-pod" time="0"><error message="cannot list"#);
}

#[test]
fn a_dry_run_prints_a_sample_and_the_rights_and_invents_no_image() {
    let machine = machine_with_kubeconfig();
    let ready = |number| {
        let mut node = node(number);
        node["status"] = serde_json::json!({"conditions": [{"type": "Ready", "status": "True"}]});
        node
    };
    let _api = Scripted::serve(&machine.port, move |path| match path.split('?').next().unwrap() {
        "/api/v1/nodes" => page(path, 50, ready),
        _ => (404, String::new()),
    });
    machine.run(&["test", "--dry-run"]).exits(2).complains("give it with --image");
    let pods = |more: &[&str]| {
        let plan =
            machine.run(&[&["test", "--dry-run", "--image", "mine:1", "-o", "json"], more].concat()).exits(0).json();
        plan["objects"].as_array().unwrap().iter().filter(|object| object["kind"] == "Pod").count()
    };
    assert_eq!([pods(&[]), pods(&["--all-nodes"]), pods(&["--node", "n3"])], [40, 100, 4]);
    assert_eq!(pods(&["--node", "n3", "--only", "dns"]), 2, "only traffic across nodes needs a peer");
    let text = machine.run(&["test", "--dry-run", "--image", "mine:1", "-n", "team", "--skip", "policy"]).exits(0);
    text.prints("# Note: a sample of 20 of 50 nodes")
        .prints("list networkpolicies.networking.k8s.io in team")
        .prints("get, create pods/portforward in team")
        .prints("\"mine:1\"");
}
