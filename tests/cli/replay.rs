//! `nodenet snapshot` and `nodenet diagnose`.

use std::fs::File;

use crate::check::FAILING_REPORT;
use crate::machine::{Machine, Process};

#[test]
fn a_snapshot_of_the_agent_replays_to_its_report_elsewhere() {
    let machine = Machine::new();
    machine.fill_pool();
    let _agent = machine.agent(&[]);
    machine.wait_for_verdict("failing");
    let snapshot = machine.run(&["snapshot"]).exits(0);
    assert_eq!(snapshot.stderr, "");

    let elsewhere = Machine::bare();
    let file = elsewhere.write("saved.json", snapshot.stdout);
    let (replayed, live) = (elsewhere.run(&["diagnose", &file, "-o", "json"]).exits(1).json(), machine.status());
    for field in ["node", "verdict", "checks", "findings", "pools"] {
        assert_eq!(replayed[field], live[field]);
    }
}

#[test]
fn a_single_look_can_be_piped_in() {
    let machine = Machine::new();
    let snapshot = machine.run(&["snapshot"]).exits(0).complains("single look");
    let file = File::open(machine.write("saved.json", format!("\u{feff}{}\r\n", snapshot.stdout))).unwrap();
    Process::start(machine.command(&["diagnose", "-"]).stdin(file)).finish().exits(0).prints("healthy: node n1");
}

#[test]
fn a_snapshot_that_powershell_saved_opens() {
    let machine = Machine::new();
    let text = format!("\u{feff}{}", machine.run(&["snapshot"]).exits(0).stdout);
    let file = machine.write("saved.json", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    machine.run(&["diagnose", &file]).exits(0).prints("healthy: node n1");
}

#[test]
fn what_is_no_snapshot_is_refused_with_the_cause() {
    let machine = Machine::new();
    let snapshot = machine.run(&["snapshot"]).exits(0).stdout;
    for (content, cause) in [
        (String::new(), "not a snapshot"),
        (snapshot[..snapshot.len() / 2].into(), "EOF"),
        ("[".repeat(100_000), "not a snapshot"),
        ("{}".into(), "it has no `format`"),
        (FAILING_REPORT.into(), "this is a report"),
        (r#"{"format": 99}"#.into(), "has format 99"),
        (snapshot.replace(r#""node":"n1""#, r#""node":7"#), "damaged: node"),
    ] {
        machine.write("bad.json", content);
        machine.run(&["diagnose", "bad.json"]).exits(2).complains("bad.json: ").complains(cause);
    }
    machine.run(&["diagnose", "absent.json"]).exits(2).complains("absent.json: No such file");
    machine.run(&["diagnose", "/dev/zero"]).exits(2).complains("at most 32 MiB");
}
