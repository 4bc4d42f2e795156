//! `nodenet history`, and replaying what it gives.

use std::fs::File;

use nodenet_core::model::{Finding, Severity};
use nodenet_sim::samples;
use serde_json::{Value, json};

use crate::cluster::{machine_with_kubeconfig, node, page, pod};
use crate::incidents::agent_after_an_outage;
use crate::machine::{Machine, Port, Process};
use crate::scripted::Scripted;

#[test]
fn last_nights_outage_is_listed_and_replays() {
    let machine = Machine::new();
    let _agent = agent_after_an_outage(&machine);
    let agents = machine.port.address();
    let history = |more: &[&str]| machine.run(&[&["history", "--agents", &agents], more].concat());

    let timeline = history(&["--since", "12h", "-o", "json"]).exits(0);
    let json = timeline.json();
    let incident = json["incidents"].as_array().unwrap().iter().find(|it| it["finding"]["id"] == "pool-exhausted");
    let (incident, id) = incident.map(|it| (it, it["id"].as_str().unwrap())).unwrap();
    assert!(incident["nodes"][0] == "n1" && incident["start"].as_str() <= incident["end"].as_str(), "{incident:#}");
    history(&[]).exits(0).prints("critical pool-exhausted").prints("leased addresses: 0 -> ").prints(id);
    history(&[id]).exits(0).prints(" on n1, for ").prints("Next:");
    history(&["--since", "2999-01-01T00:00:00Z"]).exits(0).prints("0 incidents since 2999");

    let whole = File::open(machine.write("whole.json", history(&[id, "-o", "json"]).exits(0).stdout)).unwrap();
    Process::start(machine.command(&["diagnose", "-"]).stdin(whole)).finish().exits(1).prints("pool-exhausted");

    machine.write("timeline.json", timeline.stdout);
    machine.run(&["diagnose", "timeline.json"]).exits(2).complains("`nodenet history ID -o json`");
    history(&["20260102-030405-3fa9c1"]).exits(2).complains("no node that was asked has");
    history(&["../state"]).exits(2).complains("an id is such as");
    history(&["--since", "last night"]).exits(2).complains("such as 12h");
}

#[test]
fn a_node_that_is_not_heard_is_no_quiet_night() {
    let (machine, dead) = (Machine::bare(), Port::claim());
    let history = |more: &[&str]| machine.run(&[&["history", "--agents", &dead.address()], more].concat());
    history(&[]).exits(3).prints("0 of 1 node").prints("Connection refused");
    let json = history(&["-o", "json"]).exits(3).json();
    assert!(json["complete"] == false && json["nodes"][0]["agent"] == "silent", "{json:#}");
    history(&["20260102-030405-3fa9c1"]).exits(3).complains("may be on");
}

#[test]
fn a_cut_between_zones_is_one_incident_live_and_in_a_bundle() {
    fn in_a_zone(number: usize) -> Value {
        let mut node = node(number);
        node["metadata"]["labels"]["topology.kubernetes.io/zone"] = ["a", "b"][number % 2].into();
        node
    }
    // Each node loses one peer, so no complaint leads from one pair to the other.
    let incidents = |number: usize| {
        let lost = samples::finding("peer-node-unreachable", Severity::Warning);
        let lost = Finding { subject: format!("n{}", number ^ 1).into(), ..lost };
        let node = format!("n{number}");
        json!({"incident_format": 1, "node": node, "incidents": [samples::incident(&node, lost, 0, Some(60))]})
    };
    let machine = machine_with_kubeconfig();
    let _api = Scripted::serve(&machine.port, move |path| match path.split('?').next().unwrap() {
        "/api/v1/nodes" => page(path, 4, in_a_zone),
        "/api/v1/pods" => page(path, 4, pod),
        path if path.ends_with("/proxy/snapshot") => (200, json!({"format": 1}).to_string()),
        path if path.ends_with("/proxy/incidents") => {
            (200, incidents((0..4).find(|number| path.contains(&format!("agent-{number}"))).unwrap()).to_string())
        }
        _ => (404, String::new()),
    });
    machine.run(&["bundle", "-o", "b.tgz"]).exits(0);
    for command in [&["history"][..], &["history", "--from", "b.tgz"]] {
        machine.run(command).exits(0).prints("1 incident in").prints("between zone a and zone b");
    }
}
