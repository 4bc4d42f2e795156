//! `nodenet cluster` over time: `--wait`, `--stable-for`, `--min-nodes` and `--watch`.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::check::FAILING_REPORT;
use crate::cluster::{machine_with_kubeconfig, node, page, pod};
use crate::machine::{Machine, Process, eventually};
use crate::scripted::Scripted;

fn healthy(pending: Value) -> String {
    let mut report: Value = serde_json::from_str(FAILING_REPORT).unwrap();
    (report["verdict"], report["findings"], report["pending"]) = ("healthy".into(), json!([]), pending);
    report.to_string()
}

/// A cluster of one node. `report` is given how often it has been asked before.
fn serve(machine: &Machine, report: impl Fn(usize) -> String + Send + Sync + 'static) -> Scripted {
    let asked = AtomicUsize::new(0);
    let frozen_lease = |number| json!({"metadata": node(number)["metadata"], "spec": {"renewTime": "then"}});
    Scripted::serve(&machine.port, move |path| match path.split('?').next().unwrap() {
        "/api/v1/nodes" => page(path, 1, node),
        "/api/v1/pods" => page(path, 1, pod),
        leases if leases.ends_with("/leases") => page(path, 1, frozen_lease),
        status if status.ends_with("/proxy/status") => (200, report(asked.fetch_add(1, SeqCst))),
        _ => (404, String::new()),
    })
}

#[test]
fn a_healthy_verdict_passes_only_once_every_kind_of_probe_has_run() {
    let (machine, stuck) = (machine_with_kubeconfig(), machine_with_kubeconfig());
    let _api = serve(&machine, |asked| healthy(json!({"probes": &["peer_mtu"][..usize::from(asked < 2)]})));
    let passed = machine.run(&["cluster", "--wait", "1m"]).exits(0).complains("these probes have never run: peer_mtu");
    passed.prints("this started no new pod; `nodenet test`");

    let _api = serve(&stuck, |_| healthy(json!({"suspicions": ["mtu-blackhole"]})));
    let late = stuck.run(&["cluster", "--wait", "1s"]).exits(3).complains("gave up after 1s");
    late.prints("unknown: 1 node").prints("on 1 node (n0), the agent is still confirming: mtu-blackhole");
    stuck.run(&["cluster"]).exits(0);
}

#[test]
fn a_kubelet_that_renews_no_lease_fails_a_strict_gate() {
    let machine = machine_with_kubeconfig();
    let _api = serve(&machine, |_| healthy(json!({})));
    machine.run(&["cluster", "--wait", "1m"]).exits(0);
    let gate = Process::start(&mut machine.command(&["cluster", "--wait", "10s", "--strict"]));
    gate.finish().exits(3).prints("the kubelet has stopped renewing its Lease");
}

#[test]
fn a_verdict_must_hold_without_a_break() {
    let flapping = |asked: usize| if asked % 2 == 1 { FAILING_REPORT.into() } else { healthy(json!({})) };
    let run = |report: fn(usize) -> String, flags: &str| {
        let machine = machine_with_kubeconfig();
        let _api = serve(&machine, report);
        machine.run(&flags.split(' ').collect::<Vec<_>>())
    };
    run(flapping, "cluster --stable-for 1m").exits(1).prints("ip-forwarding-off");
    run(flapping, "cluster --stable-for 1s --wait 4s").complains("gave up after 4s");
    let recovering = |asked: usize| if asked == 1 { FAILING_REPORT.into() } else { healthy(json!({})) };
    run(recovering, "cluster --stable-for 2s --wait 1m").exits(0).complains("waiting: 1 node (1 failing)");
    run(recovering, "cluster --stable-for 1m --wait 1m").exits(2).complains("--wait must be longer");
}

#[test]
fn too_few_nodes_fail() {
    let machine = machine_with_kubeconfig();
    let _api = serve(&machine, |_| healthy(json!({})));
    machine.run(&["cluster", "--min-nodes", "1"]).exits(0);
    let summary = machine.run(&["cluster", "--min-nodes", "2", "-o", "json"]).exits(1).json();
    assert!(summary["unmet"][0].as_str().unwrap().starts_with("--min-nodes is 2"), "{summary}");
}

#[test]
fn watch_prints_each_change_once_and_outlasts_the_api_server() {
    let machine = machine_with_kubeconfig();
    let watch = Process::start(&mut machine.command(&["cluster", "--watch", "-o", "json"]));
    eventually("the outage is told", || watch.stdout().contains("Connection refused"));
    let asked = Arc::new(Mutex::new(0));
    let counter = asked.clone();
    let _api = serve(&machine, move |asked| {
        *counter.lock().unwrap() = asked;
        if asked < 2 { healthy(json!({})) } else { FAILING_REPORT.into() }
    });
    eventually("the failure has been seen twice", || *asked.lock().unwrap() >= 3);
    watch.signal(Signal::INT);
    let lines = watch.finish().exits(130).stdout;
    let verdicts: Vec<_> =
        lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["verdict"].clone()).collect();
    assert_eq!(verdicts, ["unknown", "healthy", "failing"]);
    machine.run(&["cluster", "--watch", "--wait", "1m"]).exits(2);
}
