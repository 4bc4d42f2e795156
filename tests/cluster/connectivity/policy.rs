//! The test `policy`, with a stand-in for an enforcer.

use std::fs;
use std::path::PathBuf;
use std::process::Child;

use anyhow::Result;
use nodenet_testkit::Command;

use super::Run;
use crate::commands::words;
use crate::harness::shape::STANDARD;
use crate::harness::{Lab, Test};

const DENY_ALL: &str = "---
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: closed, namespace: default},
 spec: {podSelector: {}, policyTypes: [Ingress]}}";

pub fn tests() -> Vec<Test> {
    vec![
        Test::new("connectivity::policy::must-be-enforced-on-every-node", &STANDARD, enforced).slow(),
        Test::new("connectivity::policy::of-the-cluster-does-nothing-or-excuses", &STANDARD, foreign).slow(),
    ]
}

struct Enforcer(Child, PathBuf);

impl Enforcer {
    fn on(lab: &Lab, nodes: &[&str]) -> Result<Self> {
        let flag = lab.state.join("enforcing");
        fs::write(&flag, "")?;
        let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/enforce-policies"));
        Ok(Self(script.env("LAB", &lab.name).arg(&flag).args(nodes).spawn()?, flag))
    }
}

impl Drop for Enforcer {
    fn drop(&mut self) {
        let _ = (fs::remove_file(&self.1), self.0.wait());
    }
}

fn enforced(lab: &Lab) -> Result<()> {
    let everywhere = Enforcer::on(lab, &["cp", "w1", "w2"])?;
    Run::of(lab, "--only policy", "passed")?.passes_on("policy", &["cp", "w1", "w2"])?;
    drop(everywhere);
    let _partly = Enforcer::on(lab, &["cp", "w1"])?;
    Run::of(lab, "--only policy", "failed")?.blames("policy", &["w2"], "still gets through").map(drop)
}

fn foreign(lab: &Lab) -> Result<()> {
    let _removed = lab.undo(|lab| lab.kubectl(&words("delete networkpolicy closed")));
    lab.apply(DENY_ALL)?;
    let run = Run::of(lab, "--only policy", "failed")?;
    run.says("policy", "failed", "the cluster's 1 policy does nothing: default/closed")?;
    // A policy that selects the pods and lets nothing in is no reason for probes to get through.
    Run::of(lab, "-n default --only policy", "failed")?.says("policy", "failed", "nothing enforces")?;
    let _enforcer = Enforcer::on(lab, &["cp", "w1", "w2"])?;
    let run = Run::of(lab, "-n default --only pod-to-pod,large-packets", "unknown")?;
    run.says("large-packets", "unknown", "the NetworkPolicy default/closed denies them").map(drop)
}
