//! An upgrade from the latest release under a running fault, held in each pairing that a rollout passes through.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nodenet_testkit::Command;
use serde_json::json;

use crate::harness::{Lab, PATIENCE, eventually, output, throughout};

const RELEASE: &str = "eb1d001";
/// Every probe has had its turn by then.
const QUIET: Duration = Duration::from_secs(65);
/// Not `ip_forward=0`: the bridge plugin would undo that as it starts the next canary.
const BLOCK: &str =
    "nft 'add table ip fault; add chain ip fault c { type filter hook forward priority 0; policy drop; }'";

/// Built as Cargo builds the binary under test, and kept for the next run.
fn build_release() -> Result<String> {
    if let Ok(binary) = std::env::var("PREVIOUS_BINARY") {
        return Ok(binary);
    }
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

/// cp names its fault, and the others name at most cp. An agent that is being replaced does not answer.
fn says_nothing_false(lab: &Lab) -> Result<()> {
    for node in lab.nodes() {
        let Ok(report) = lab.report(&node) else { continue };
        let truth = if node == "cp" { ("forward-blocked", "") } else { ("peer-pods-unreachable", "cp") };
        let is_true = report.findings.iter().all(|finding| (&*finding.id, &*finding.subject) == truth);
        ensure!(is_true && (node != "cp" || report.verdict != "healthy"), "{node}: {report:#?}");
    }
    Ok(())
}

fn upgrade_and_watch(lab: &Lab, pods: &[(&str, &str)], image: &str) -> Result<()> {
    std::thread::scope(|scope| {
        let upgrading =
            scope.spawn(|| pods.iter().try_for_each(|(component, node)| upgrade(lab, component, node, image)));
        while !upgrading.is_finished() {
            throughout("nothing false is said meanwhile", Duration::from_secs(1), || says_nothing_false(lab))?;
        }
        upgrading.join().unwrap()
    })?;
    throughout("nothing false is said afterwards", QUIET, || says_nothing_false(lab))?;
    let report = lab.report("cp")?;
    ensure!(report.ids() == ["forward-blocked"], "cp has forgotten its fault: {report:#?}");
    Ok(())
}

fn probes_from_a_pod(lab: &Lab, node: &str) -> Result<bool> {
    Ok(lab.report(node)?.rest["probes"].as_array().into_iter().flatten().any(|probe| probe["vantage"] == "pod"))
}

pub fn run(lab: &Lab) -> Result<()> {
    let (released, today) = (build_release()?, image_of(lab, "agent", "cp")?);
    lab.forget_values();
    // The patches below would stand in the way of the next install.
    let _uninstall = lab.undo(|lab| lab.sh("cp", "helm uninstall nodenet --namespace nodenet --wait"));
    lab.cluster(&["deploy", &released])?;
    lab.wait_for_rollout("agent")?;
    lab.wait_for_rollout("canary")?;
    lab.wait_healthy()?;
    lab.sh("cp", BLOCK)?;
    let mend = lab.undo(|lab| lab.sh("cp", "nft delete table ip fault"));
    eventually("the fault is named, and saved for the next agent", PATIENCE, || {
        ensure!(lab.report("cp")?.ids() == ["forward-blocked"]);
        lab.sh("cp", "grep -q forward-blocked /var/lib/nodenet/state.json")?;
        says_nothing_false(lab)
    })?;

    // Today's agent beside the release's canary, the reverse, and on w2 the release alone.
    upgrade_and_watch(lab, &[("agent", "cp"), ("canary", "w1")], &today)?;
    ensure!(!probes_from_a_pod(lab, "cp")? && lab.get("cp", "/status")?.1.contains("of another version"));
    ensure!(probes_from_a_pod(lab, "w1")?, "the release's agent has lost its canary");

    // Today's agent beside the release's canary on a node that only sees the fault.
    upgrade_and_watch(lab, &[("canary", "cp"), ("agent", "w1"), ("agent", "w2")], &today)?;
    ensure!(probes_from_a_pod(lab, "cp")? && probes_from_a_pod(lab, "w1")? && !probes_from_a_pod(lab, "w2")?);

    upgrade(lab, "canary", "w2", &today)?;
    drop(mend);
    lab.wait_healthy()
}
