//! The pools of Calico, Cilium and the AWS VPC CNI. None of them runs: cp's CNI config names one, and a test writes its
//! objects to the real API server, or serves its metrics on the node.

mod calico;
mod capacity;
mod objects;
mod others;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::catalogue::recording;
use crate::harness::{Lab, PATIENCE, Report, Shape, Test, eventually, shape};

const SHAPE: Shape = Shape {
    name: "ipams",
    variables: &[("NODES", "cp"), ("FAMILIES", "4 6")],
    values: Some("findings: {cni-config-changed: {ignore: true}}"),
};
const CONFIG: &str = "/etc/cni/net.d/05-played.conflist";

pub fn tests() -> Vec<Test> {
    let slow = |name: &str, body: fn(&Lab) -> Result<()>| Test::new(name, &SHAPE, body).slow();
    vec![
        Test::new("ipams::calico-and-the-cluster-are-counted", &shape::STANDARD, calico::is_counted),
        slow("calico-runs-out", calico::runs_out),
        slow("calico-with-too-many-blocks-to-read", calico::in_a_large_cluster),
        slow("calico-is-migrated", calico::is_migrated),
        slow("calico-cannot-be-read", calico::cannot_be_read),
        slow("calico-refuses-a-pod", calico::refuses_a_pod),
        slow("cilium", others::cilium),
        slow("aws", others::aws),
        slow("antrea-and-the-estimate", others::estimated),
        slow("capacity", capacity::of_the_cluster),
    ]
}

/// Runs `test` while cp's config names this plugin. The pods that run keep their network.
fn playing(lab: &Lab, plugin: Value, test: impl FnOnce() -> Result<()>) -> Result<()> {
    let _mend = lab.undo(|lab| lab.sh("cp", &format!("rm -f {CONFIG}")).and_then(|_| objects::delete_crds(lab)));
    // The agent forgets the last test's IPAM once it has seen the lab's own.
    counts(lab, json!({"source": "host-local"}))?;
    let config = json!({"cniVersion": "1.0.0", "name": "played", "plugins": [plugin]});
    lab.sh("cp", &format!("echo '{config}' >{CONFIG}.new; mv {CONFIG}.new {CONFIG}"))?;
    test()
}

fn wait_for(lab: &Lab, what: &str, check: impl Fn(&Report) -> Result<()>) -> Result<()> {
    eventually(what, PATIENCE, || {
        let report = lab.report("cp")?;
        check(&report)
            .with_context(|| format!("{:#?}\n{}\n{}", report.findings, report.rest["pools"], report.rest["notes"]))
    })
}

fn has_fields(found: &Value, wanted: &Value) -> bool {
    wanted.as_object().unwrap().iter().all(|(name, value)| found[name] == *value)
}

/// Waits for a pool with these fields, and no finding about pools.
fn counts(lab: &Lab, wanted: Value) -> Result<()> {
    wait_for(lab, &format!("a sound pool has {wanted}"), |report| {
        ensure!(report.rest["pools"].as_array().unwrap().iter().any(|pool| has_fields(pool, &wanted)));
        ensure!(report.ids().iter().all(|id| *id == "cni-config-changed"));
        Ok(())
    })
}

/// Waits until this is the only finding, and says all of these.
fn finds(lab: &Lab, id: &str, parts: &[&str]) -> Result<()> {
    wait_for(lab, &format!("{id} says {parts:?}"), |report| {
        let text = format!("{:?}", report.findings);
        ensure!(report.ids() == [id] && parts.iter().all(|part| text.contains(part)));
        Ok(())
    })
}

fn is_unknown(lab: &Lab, reason: &str) -> Result<()> {
    finds(lab, "check-blind", &[reason])?;
    ensure!(lab.report("cp")?.checks["pool"] == "unknown");
    Ok(())
}

fn record(lab: &Lab, name: &str) -> Result<()> {
    recording::replay(lab, &format!("ipams::{name}"), [&"cp".to_owned()])
}

/// Its standard output, whatever the verdict.
fn nodenet(lab: &Lab, arguments: &str) -> Result<String> {
    lab.sh("cp", &format!("{} {arguments} || (($? != 2))", Lab::binary()))
}

fn capacity(lab: &Lab, flags: &str) -> Result<Value> {
    Ok(serde_json::from_str(&nodenet(lab, &format!("capacity -o json {flags}"))?)?)
}
