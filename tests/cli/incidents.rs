//! The incidents that an agent keeps.

use rustix::process::Signal;
use serde_json::Value;

use crate::machine::{Machine, Process, eventually};

fn get(machine: &Machine, path: &str) -> Value {
    serde_json::from_str(&machine.get(path).1).unwrap()
}

/// An agent that saves, and has seen its pool fill and empty again.
pub fn agent_after_an_outage(machine: &Machine) -> Process {
    let agent = machine.agent(&["--data-dir", "data"]);
    machine.wait_for_verdict("healthy");
    machine.fill_pool();
    machine.wait_for_verdict("failing");
    machine.empty_pool();
    machine.wait_for_verdict("healthy");
    agent
}

#[test]
fn an_outage_is_logged_with_its_evidence_and_outlives_the_agent() {
    let machine = Machine::new();
    let agent = agent_after_an_outage(&machine);
    let before = get(&machine, "/incidents");
    let incident = before["incidents"].as_array().unwrap().iter().find(|it| it["finding"]["id"] == "pool-exhausted");
    let (incident, id) = incident.map(|it| (it, it["id"].as_str().unwrap())).unwrap();
    let part = machine.path(&format!("data/incidents/{id}/healthy_snapshot.json"));
    eventually("its last part is saved", || part.exists());
    agent.signal(Signal::TERM);
    agent.finish().exits(0).complains(incident["finding"]["evidence"][0].as_str().unwrap()).complains(id);

    let _agent = machine.agent(&["--data-dir", "data"]);
    eventually("the incidents are read", || get(&machine, "/incidents") == before);
    let whole = get(&machine, &format!("/incidents/{id}"));
    assert!(whole["incident"]["end"].is_string() && whole["report"]["verdict"] == "failing", "{whole:#}");
    assert_eq!(whole["incident"]["differences"][0]["what"], "leased addresses");
    eventually("the page shows it", || machine.get("/").1.contains(&format!("incidents/{id}")));

    assert_eq!(get(&machine, "/incidents?since=99999999999")["incidents"], Value::Array(Vec::new()));
    let refused = ["/incidents?since=soon", "/incidents/../state.json", "/incidents/20260102-030405-3fa9c1"];
    assert_eq!(refused.map(|path| machine.get(path).0), [400, 404, 404]);
}
