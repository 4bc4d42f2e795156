//! `nodenet history`, and replaying what it gives.

use std::fs::File;

use crate::incidents::agent_after_an_outage;
use crate::machine::{Machine, Port, Process};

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
