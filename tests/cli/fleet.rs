//! Finding and reaching the agents.

use serde_json::json;

use crate::check::FAILING_REPORT;
use crate::cluster::{machine_with_kubeconfig, node, page, pod};
use crate::machine::{Machine, Port};
use crate::scripted::Scripted;

#[test]
fn nodes_that_run_no_daemon_sets_are_left_out() {
    let labelled = |number: usize| {
        let mut node = node(number);
        let (label, value) = [
            ("eks.amazonaws.com/compute-type", "auto"),
            ("eks.amazonaws.com/compute-type", "fargate"),
            ("type", "virtual-kubelet"),
            ("kubernetes.io/os", "windows"),
        ][number];
        node["metadata"]["labels"][label] = value.into();
        if number != 3 {
            node["status"] = json!({"addresses": [{"type": "InternalIP", "address": "192.0.2.1"}],
                                    "conditions": [{"type": "Ready", "status": "True"}]});
        }
        node
    };
    let machine = machine_with_kubeconfig();
    let _api = Scripted::serve(&machine.port, move |path| match path.split('?').next().unwrap() {
        "/api/v1/nodes" => page(path, 4, labelled),
        "/api/v1/pods" => page(path, 1, pod),
        _ => (200, FAILING_REPORT.into()),
    });
    let summary = machine.run(&["cluster", "-o", "json"]).exits(1).json();
    assert_eq!((summary["nodes"].as_array().unwrap().len(), summary["causes"].as_array().unwrap().len()), (1, 1));
    machine.run(&["cluster", "--node", "n1"]).exits(3).complains("n1 runs no DaemonSets");
}

#[test]
fn agents_are_asked_directly_with_no_kubeconfig() {
    let (machine, dead, stranger) = (Machine::new(), Port::claim(), Port::claim());
    let _agent = machine.agent(&[]);
    let _stranger = Scripted::serve(&stranger, |_| (200, "<html>".into()));
    let own = machine.port.address();
    machine.run(&["cluster", "--agents", &format!("{own},{own}"), "-v"]).exits(0).prints("1 node").prints("n1 healthy");

    let all = [own, dead.address(), stranger.address()].join(",");
    let mixed = machine.run(&["cluster", "--agents", &all]).exits(3).prints("3 nodes (2 unknown, 1 healthy)");
    mixed.prints(&format!("{}: Connection refused", dead.address())).prints("not a report");
    machine.run(&["cluster", "--agents", "one two"]).exits(2).complains("give a name or an address");
    machine.run(&["cluster", "--agents", &all, "-l", "a=b"]).exits(2);
}
