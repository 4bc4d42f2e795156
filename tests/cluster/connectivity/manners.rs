//! What it leaves behind, whom it disturbs, and what is no fault of the network.

use std::process::{Child, Stdio};
use std::time::Duration;

use anyhow::{Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::{Run, command, leftovers, nothing_is_left};
use crate::commands::{expect, words};
use crate::harness::shape::STANDARD;
use crate::harness::{Lab, PATIENCE, Test, eventually, tenant};

pub fn tests() -> Vec<Test> {
    let test = |name: &str, body: fn(&Lab) -> Result<()>| {
        Test::new(&format!("connectivity::manners::{name}"), &STANDARD, body)
    };
    let tests = [
        test("nothing-is-left-after-ctrl-c", interrupted),
        test("the-next-run-clears-up-after-a-killed-one", killed),
        test("a-killed-runs-pods-end-by-themselves", pods_end),
        test("two-runs-at-once", two_at_once),
        test("a-tenant-can-run-it-within-a-quota", as_a_tenant),
        test("a-missing-image-is-unknown", missing_image),
        test("cordons-and-taints-keep-no-pod-away", odd_nodes),
    ];
    tests.into_iter().map(Test::slow).collect()
}

/// A run that is under way, and will be for a while.
fn under_way(lab: &Lab, flags: &str) -> Result<Child> {
    let child = command(lab, flags).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    eventually("it has made its Services", PATIENCE, || {
        ensure!(leftovers(lab)?.contains("service/"), "it has none");
        Ok(())
    })?;
    Ok(child)
}

fn interrupted(lab: &Lab) -> Result<()> {
    for flags in ["", "-n default"] {
        let mut run = under_way(lab, flags)?;
        kill_process(Pid::from_child(&run), Signal::INT)?;
        ensure!(run.wait()?.code() == Some(130), "it was not interrupted");
        nothing_is_left(lab)?;
    }
    Ok(())
}

fn kill(mut run: Child) -> Result<()> {
    run.kill()?;
    Ok(run.wait().map(drop)?)
}

fn killed(lab: &Lab) -> Result<()> {
    kill(under_way(lab, "")?)?;
    let _removed = lab.undo(|lab| lab.kubectl(&words("delete namespace nodenet-test-mine --wait=false")));
    let labels = json!({"nodenet-test": "nodenet-test-abcdef"});
    let namesake =
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "nodenet-test-mine", "labels": labels}});
    lab.apply(&namesake.to_string())?;
    ensure!(leftovers(lab)?.contains("pod/"), "the killed run has left nothing to clear");
    Run::of(lab, "", "passed")?;
    let left = leftovers(lab)?;
    ensure!(left == "namespace/nodenet-test-mine", "there is {left:?}");
    lab.kubectl(&words("label namespace nodenet-test-mine nodenet-test-")).map(drop)
}

fn pods_end(lab: &Lab) -> Result<()> {
    kill(under_way(lab, "-n default")?)?;
    eventually("the pods have ended", Duration::from_secs(330), || {
        let phases = lab.kubectl(&words("get pods -l nodenet-test -o jsonpath={.items[*].status.phase}"))?;
        ensure!(words(&phases) == ["Failed"; 6], "they are {phases}");
        Ok(())
    })?;
    Run::of(lab, "--only new-pod", "passed")?;
    nothing_is_left(lab)
}

fn two_at_once(lab: &Lab) -> Result<()> {
    let mut first = command(lab, "").stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    let mut second = command(lab, "").stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    let watched = eventually("both have ended", 2 * PATIENCE, || {
        match (lab.check_healthy(), first.try_wait()?, second.try_wait()?) {
            (Ok(()), None, _) | (Ok(()), _, None) => anyhow::bail!("one still runs"),
            (health, ..) => Ok(health),
        }
    });
    ensure!(first.wait()?.success() & second.wait()?.success(), "not both have passed");
    watched??;
    nothing_is_left(lab)
}

fn as_a_tenant(lab: &Lab) -> Result<()> {
    tenant::admit(lab)?;
    let config = lab.state.join("as-tenant.conf");
    lab.sh(
        "cp",
        &format!("kubectl config view --raw -o json | jq '.users[0].user.as = \"tenant\"' >{}", config.display()),
    )?;
    let flags = format!("--kubeconfig {} -n team --node w1,w2", config.display());
    let quota = |hard: &str| lab.kubectl(&words(&format!("-n team create quota {} --hard {hard}", hard.len())));
    let _lifted = lab.undo(|lab| {
        lab.sh("cp", "kubectl -n team delete quota --all; kubectl label ns team pod-security.kubernetes.io/enforce-")
    });
    lab.kubectl(&words("label namespace team pod-security.kubernetes.io/enforce=restricted"))?;

    quota("limits.cpu=4,services.nodeports=0")?;
    let run = Run::of(lab, &format!("{flags} --skip policy"), "unknown")?;
    run.says("node-port", "unknown", "exceeded quota")?.passes_on("new-service", &["w1", "w2"])?;
    quota("pods=0")?;
    let run = Run::of(lab, &flags, "unknown")?;
    run.says("new-pod", "unknown", "exceeded quota")?.says("dns", "skipped", "no test pod has started")?;
    expect(
        command(lab, &format!("--kubeconfig {} --node w1", config.display())),
        3,
        &["you may not create namespaces"],
    )?;
    nothing_is_left(lab)
}

fn missing_image(lab: &Lab) -> Result<()> {
    let run = Run::of(lab, "--image localhost/nodenet:absent", "unknown")?;
    run.says("new-pod", "unknown", "cannot be pulled")?.says("pod-to-pod", "skipped", "no test pod has started")?;
    nothing_is_left(lab)
}

fn odd_nodes(lab: &Lab) -> Result<()> {
    let node = |name: &str, os: &str| {
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": {"kubernetes.io/os": os}}})
            .to_string()
    };
    let undo =
        "kubectl uncordon w1; kubectl taint node w2 reserved-; kubectl delete node windows silent --ignore-not-found";
    let _mend = lab.undo(|lab| lab.sh("cp", undo));
    lab.sh("cp", "kubectl cordon w1; kubectl taint node w2 reserved=yes:NoSchedule")?;
    lab.apply(&node("windows", "windows"))?;
    let flags = "--only new-pod,pod-to-pod";
    expect(command(lab, flags), 0, &["passed: 2 tests on 3 nodes", "left out as not Linux: windows"])?;
    lab.apply(&node("silent", "linux"))?;
    let run = Run::of(lab, flags, "unknown")?;
    run.says("new-pod", "unknown", "silent: the node is NotReady")?
        .passes_on("pod-to-pod", &["cp", "w1", "w2"])
        .map(drop)
}
