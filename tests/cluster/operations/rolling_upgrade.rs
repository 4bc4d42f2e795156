//! The released binary beside today's, in each pairing that a rolling upgrade passes through.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nodenet_testkit::Command;
use serde_json::json;

use crate::harness::{Lab, PATIENCE, eventually, output, throughout};

const RELEASE: &str = "3e29454";
/// Every probe has had its turn by then.
const QUIET: Duration = Duration::from_secs(65);

/// Built as Cargo builds the binary under test, and kept for the next run.
fn build_release() -> Result<String> {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("released").join(RELEASE);
    let archive = folder.with_extension("tar");
    std::fs::create_dir_all(&folder)?;
    output(Command::new("git").args(["-C", env!("CARGO_MANIFEST_DIR"), "archive", RELEASE, "-o"]).arg(&archive))
        .with_context(|| format!("this test needs commit {RELEASE}: use a git clone, and `git fetch --unshallow`"))?;
    output(Command::new("tar").arg("-xf").arg(&archive).current_dir(&folder))?;
    let mut build = Command::new(env!("CARGO"));
    output(
        build.args(["test", "--locked", "--no-run", "--test", "replay", "--target-dir", "target"]).current_dir(&folder),
    )?;
    Ok(folder.join("target/debug/nodenet").display().to_string())
}

pub fn image_of(lab: &Lab, component: &str, node: &str) -> Result<String> {
    let (label, field) = (format!("app.kubernetes.io/component={component}"), format!("spec.nodeName={node}"));
    let running = "jsonpath={.items[?(@.status.phase=='Running')].spec.containers[0].image}";
    lab.kubectl(&["-n", "nodenet", "get", "pods", "-l", &label, "--field-selector", &field, "-o", running])
}

/// Replaces the component's pod on `node`, and on no other.
pub fn upgrade(lab: &Lab, component: &str, node: &str, image: &str) -> Result<()> {
    let patch = json!({"spec": {
        "updateStrategy": {"type": "OnDelete", "rollingUpdate": null},
        "template": {"spec": {"containers": [{"name": component, "image": image}]}},
    }});
    let (label, field) = (format!("app.kubernetes.io/component={component}"), format!("spec.nodeName={node}"));
    lab.kubectl(&["-n", "nodenet", "patch", "daemonset", &format!("nodenet-{component}"), "-p", &patch.to_string()])?;
    lab.kubectl(&["-n", "nodenet", "delete", "pods", "-l", &label, "--field-selector", &field])?;
    eventually("the pod is replaced", PATIENCE, || {
        ensure!(image_of(lab, component, node)? == image);
        Ok(())
    })
}

fn names_forwarding(lab: &Lab, node: &str) -> Result<()> {
    lab.sh(node, "sysctl -w net.ipv4.ip_forward=0")?;
    let mend = lab.undo(|lab| lab.sh(node, "sysctl -w net.ipv4.ip_forward=1"));
    eventually("the fault is named, from the canary's failing probes", PATIENCE, || {
        let report = lab.report(node)?;
        ensure!(report.verdict == "failing" && report.ids() == ["ip-forwarding-off"], "{node}: {:?}", report.ids());
        let mut probes = report.rest["probes"].as_array().into_iter().flatten();
        ensure!(probes.any(|probe| probe["vantage"] == "pod" && probe["failed"].as_u64() > Some(0)));
        Ok(())
    })?;
    drop(mend);
    lab.wait_healthy()
}

/// cp gets today's agent and w1 today's canary. Everything else is the release's.
pub fn run(lab: &Lab) -> Result<()> {
    let (released, today) = (build_release()?, image_of(lab, "agent", "cp")?);
    lab.forget_values();
    // The patches below would stand in the way of the next install.
    let _uninstall = lab.undo(|lab| lab.sh("cp", "helm uninstall nodenet --namespace nodenet --wait"));
    lab.cluster(&["deploy", &released])?;
    lab.wait_for_rollout("agent")?;
    lab.wait_for_rollout("canary")?;
    lab.wait_healthy()?;
    upgrade(lab, "agent", "cp", &today)?;
    upgrade(lab, "canary", "w1", &today)?;
    for (component, node) in [("canary", "cp"), ("agent", "w1"), ("agent", "w2"), ("canary", "w2")] {
        ensure!(image_of(lab, component, node)? != today, "the {component} on {node} is not the release's");
    }

    lab.wait_healthy()?;
    throughout("no node has a finding", QUIET, || lab.check_healthy())?;
    for node in lab.nodes() {
        let report = lab.report(&node)?;
        ensure!(report.checks["peers"] == "healthy", "{node}: {:?}", report.checks);
        let log = lab.sh(&node, "cat /var/log/pods/nodenet_*/*/*.log")?;
        ensure!(!log.contains("this version cannot read"), "{node}: {log}");
    }
    names_forwarding(lab, "cp")?;
    names_forwarding(lab, "w1")
}
