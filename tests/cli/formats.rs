//! The frozen files of tests/formats, which every later release must read.

use serde_json::json;

use crate::machine::Machine;

pub fn frozen(name: &str) -> String {
    format!("{}/tests/formats/{name}", env!("CARGO_MANIFEST_DIR"))
}

#[test]
fn an_incident_of_format_1_replays() {
    let (machine, incident) = (Machine::bare(), frozen("incident-1.json"));
    machine.run(&["diagnose", &incident]).exits(1).prints("failing: ip-forwarding-off on node w1");
    machine.run(&["history", "--from", &incident]).exits(0).prints("net.ipv4.ip_forward: 1 -> 0");
}

#[test]
fn a_bundle_of_format_1_gives_its_verdict_timeline_and_incidents_also_once_redacted() {
    let (machine, original) = (Machine::bare(), frozen("bundle-1.tar.gz"));
    let made = machine.run(&["bundle", "--redact", "--from", &original, "-o", "redacted.tgz"]).exits(0);
    assert_eq!(made.stderr.lines().filter(|line| !line.ends_with(" files")).count(), 1, "{made:#?}");
    for bundle in [&original, "redacted.tgz"] {
        machine.run(&["diagnose", bundle]).exits(0).prints("healthy: 3 nodes");
        let timeline = machine.run(&["history", "--from", bundle, "-o", "json"]).exits(0).json();
        let [incident] = &timeline["incidents"].as_array().unwrap()[..] else { panic!("{timeline:#}") };
        assert!(incident["start"].is_string() && incident["end"].is_string() && incident["nodes"][2].is_string());
        let switched_off = json!({"what": "net.ipv4.ip_forward", "before": "1", "after": "0"});
        assert!(incident["differences"].as_array().unwrap().contains(&switched_off), "{incident:#}");
        let replayed = machine.run(&["diagnose", bundle, "--incident", incident["id"].as_str().unwrap(), "-o", "json"]);
        let report = replayed.exits(1).json();
        assert_eq!(
            (&report["node"], &report["findings"][0]["id"]),
            (&incident["nodes"][0], &json!("ip-forwarding-off"))
        );
        assert_eq!(report["node"] == "w1", bundle == original);
    }
}
