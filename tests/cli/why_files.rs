//! How `nodenet why -f` reads manifests.

use std::fs::File;

use serde_json::{Value, json};

use crate::machine::{Machine, Outcome, Process};
use crate::why::{DB_ONLY, SHOP};

fn ask(machine: &Machine, path: &str) -> Outcome {
    machine.run(&["why", "deploy/web", "svc/db", "-f", path])
}

fn on(content: impl AsRef<[u8]>) -> Outcome {
    let machine = Machine::bare();
    machine.write("all.yaml", content);
    ask(&machine, "all.yaml")
}

#[test]
fn every_form_of_the_same_objects_gives_the_same_answer() {
    let clean = format!("{SHOP}---\n{DB_ONLY}");
    let wanted = on(&clean).exits(1).prints("policy-denies-ingress").stdout;
    let objects: Vec<Value> = serde_saphyr::from_multiple(&clean).unwrap();
    let others = "# Source: chart/empty.yaml\n---\napiVersion: serving.knative.dev/v1\nkind: Service\nmetadata: {name: db}\n---\nimage: {tag: .inf}\n---\n";
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let forms = [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        format!("---\n{others}{clean}---\n{others}"),
        clean.replace("metadata: {name: db}", "metadata: {name: db, namespace: , labels: , creationTimestamp: null}"),
        format!("{:#}", json!({"apiVersion": "v1", "kind": "List", "items": objects})).replace("  ", "\t"),
        clean.replace("metadata: {name: db}", "metadata: {name: db, resourceVersion: 7, creationTimestamp: redacted}"),
        json!(objects).to_string(),
        objects.iter().map(|object| format!("{object:#}\n")).collect(),
        objects.iter().map(|object| format!("{object} \n\n")).collect(),
        objects.iter().map(|object| format!("[{object}]")).collect(),
        json!([objects, {"note": "\u{80}"}]).to_string(),
    ];
    for form in forms.map(String::into_bytes).into_iter().chain([utf16]) {
        assert_eq!(on(&form).exits(1).stdout, wanted, "{}", String::from_utf8_lossy(&form));
    }

    let machine = Machine::bare();
    machine.write("deploy/base/shop.yml", SHOP);
    machine.write("deploy/policy.YAML", DB_ONLY);
    machine.write("deploy/.git/x.yaml", "{");
    machine.write("deploy/README.md", "{");
    std::os::unix::fs::symlink("..", machine.path("deploy/base/up")).unwrap();
    assert_eq!(ask(&machine, "deploy").stdout, wanted);
    let mut piped = machine.command(&["why", "deploy/web", "svc/db", "-f", "-", "-f", "deploy/policy.YAML"]);
    assert_eq!(
        Process::start(piped.stdin(File::open(machine.path("deploy/base/shop.yml")).unwrap())).finish().stdout,
        wanted
    );
}

#[test]
fn clients_beyond_those_that_are_judged_leave_the_answer_unknown() {
    let owners = json!([{"kind": "ReplicaSet", "name": "web-1"}]);
    let pod = |number| {
        let labels = json!({"app": "web", "shard": format!("s{number}")});
        let metadata = json!({"name": format!("web-{number}"), "labels": labels, "ownerReferences": owners});
        let pod =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [{"name": "web"}]}});
        format!("---\n{pod}\n")
    };
    let with_pods = |count| on(format!("{SHOP}{}", (0..count).map(pod).collect::<String>()));
    with_pods(200).exits(0);
    with_pods(201).exits(3).prints("only 200 of the client's 201 pods");
}

#[test]
fn a_bad_document_is_named_by_file_and_line() {
    let line = |within: usize| format!("all.yaml, line {}: ", SHOP.lines().count() + 1 + within);
    let policy = |from: &str, to: &str| on(format!("{SHOP}---\n{}", DB_ONLY.replace(from, to)));
    policy("{app: api}", "{app: [api]}").exits(2).complains(&line(8)).complains("matchLabels.app");
    policy("podSelector: {matchLabels: {app: api}}", "ipBlock: {cidr: 10.0.0/33}").exits(2).complains(&line(8));
    policy("podSelector: {matchLabels: {app: api}}", "podSelector:")
        .exits(2)
        .complains(&line(7))
        .complains("a peer is empty");
    policy("  ingress:", "\tingress:").exits(2).complains(&line(6)).complains("not valid YAML");
    policy("kind: NetworkPolicy", "kind: NetworkPolcy").exits(2).complains(&line(2));
    policy("kind: NetworkPolicy", "").exits(2).complains(&line(1)).complains("no `kind`");
    policy("{app: api}", "{app: \"{{ .Values.app }}}").exits(2).complains("helm template");
    policy("matchLabels: {app: api}", "matchLabel: {app: api}").exits(3).prints(&line(8)).prints("unknown key");
    on(format!("{SHOP}{DB_ONLY}")).exits(2).complains(&line(0)).complains("no `---`");
    on("{\"kind\": \"PodList\", \"items\": [\n{\"metadata\": {\"name\": \"a\"}},\n{\"spec\": 1}]}")
        .exits(2)
        .complains("line 3");
}

#[test]
fn what_is_repeated_is_noted_and_the_last_counts() {
    let repeated = DB_ONLY.replace("{app: api}", "{app: api, app: web}");
    on(format!("{SHOP}---\n{repeated}")).exits(0).prints("a key is repeated");
    on(format!("{SHOP}---\n{DB_ONLY}---\n{}", DB_ONLY.replace("api}", "web}")))
        .exits(0)
        .prints("replaces the one in all.yaml");
}

#[test]
fn input_that_is_missing_empty_or_endless_is_refused() {
    let machine = Machine::bare();
    ask(&machine, "absent.yaml").exits(2).complains("absent.yaml: No such file");
    ask(&machine, "state").exits(2).complains("no .yaml");
    ask(&machine, "/dev/zero").exits(2).complains("64 MiB");
    on("").exits(2).complains("found no pod");
    on("[".repeat(10_000)).exits(2).complains("line 1");
    let doubling: String = (1..40).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1)).collect();
    on(format!("a0: &a0 x\n{doubling}")).exits(2).complains("all.yaml, line");
}
