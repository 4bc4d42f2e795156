//! `nodenet cluster` and `nodenet check`, against real agents.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use nodenet_testkit::Command;
use serde_json::{Value, json};

use crate::harness::{Lab, PATIENCE, Test, eventually, output, shape};
use crate::survival::signal;

pub fn tests() -> Vec<Test> {
    vec![
        Test::new("commands::cluster-takes-its-flags-and-runs-as-a-plugin", &shape::STANDARD, flags_and_plugin),
        Test::new("commands::a-cause-is-grouped-and-waited-out", &shape::STANDARD, grouped_and_waited_out),
        Test::new("commands::missing-and-silent-agents-are-listed", &shape::STANDARD, missing_and_silent),
        Test::new("commands::check-asks-the-agent-and-probes-one-offs", &shape::STANDARD, check_on_a_node),
        Test::new("commands::restricted-agents-still-name-the-cause", &shape::STANDARD, restricted)
            .values("security: {restrictRoutes: true}")
            .slow(),
        Test::new("commands::api-only-waits-for-the-api-server", &shape::API_ONLY, api_only),
    ]
}

pub fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

/// `nodenet cluster FLAGS`, as from a machine that can reach the API server.
pub fn cluster(lab: &Lab, flags: &str) -> Command {
    let mut command = lab.command(&["net", "cp", &Lab::binary(), "cluster"]);
    command.args(words(flags));
    command
}

fn check(lab: &Lab, node: &str, flags: &str) -> Command {
    let mut command = lab.command(&["on", node, &Lab::binary(), "check"]);
    command.args(words(flags));
    command
}

/// All that the command printed, if it exits with `code` and says each of `phrases`.
pub fn expect(mut command: Command, code: i32, phrases: &[&str]) -> Result<String> {
    let output = command.output()?;
    let text = String::from_utf8([output.stdout, output.stderr].concat())?;
    ensure!(output.status.code() == Some(code), "{}, not {code}:\n{text}", output.status);
    for phrase in phrases {
        ensure!(text.contains(phrase), "no {phrase:?} in:\n{text}");
    }
    Ok(text)
}

/// Starts the commands, mends the fault once each has said that it waits, and expects each to end well.
fn wait_out<const N: usize>(commands: [Command; N], mend: impl FnOnce()) -> Result<()> {
    let mut waiting = Vec::new();
    for mut command in commands {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let mut first_line = String::new();
        BufReader::new(child.stderr.as_mut().context("no stderr")?).read_line(&mut first_line)?;
        ensure!(first_line.contains("waiting: "), "it did not wait: {first_line}");
        waiting.push(child);
    }
    mend();
    for child in waiting {
        let ended = child.wait_with_output()?;
        ensure!(ended.status.success() && ended.stdout.starts_with(b"healthy: "), "{ended:?}");
    }
    Ok(())
}

fn flags_and_plugin(lab: &Lab) -> Result<()> {
    expect(cluster(lab, ""), 0, &["healthy: 3 nodes (3 healthy)"])?;
    expect(cluster(lab, "--node w1 -n nodenet -v"), 0, &["healthy: 1 node", "w1 healthy"])?;
    expect(cluster(lab, "-l kubernetes.io/hostname!=cp"), 0, &["healthy: 2 nodes"])?;
    let context = lab.kubectl(&["config", "current-context"])?;
    expect(cluster(lab, &format!("--context {context}")), 0, &["healthy: 3 nodes"])?;
    expect(cluster(lab, "--node w7"), 3, &["no Linux node named w7"])?;
    expect(cluster(lab, "-n default"), 3, &["no nodenet agent is in the namespace default"])?;
    expect(cluster(lab, "-l =="), 2, &["cannot list nodes"])?;

    let plugins = tempfile::tempdir()?;
    std::os::unix::fs::symlink(std::fs::canonicalize(Lab::binary())?, plugins.path().join("kubectl-nodenet"))?;
    let path = format!("{}:{}", std::env::var("PATH")?, plugins.path().display());
    let summary: Value =
        serde_json::from_str(&output(lab.command(&words("kubectl nodenet -o json")).env("PATH", path))?)?;
    ensure!(summary["verdict"] == "healthy" && summary["nodes"][2]["node"] == "w2", "{summary:#}");
    Ok(())
}

fn grouped_and_waited_out(lab: &Lab) -> Result<()> {
    let mend = lab.undo(|lab| lab.kubectl(&words("-n kube-system scale deployment/coredns --replicas=2")));
    lab.kubectl(&words("-n kube-system scale deployment/coredns --replicas=0"))?;
    let grouped = ["dns-no-endpoints: all 3 nodes", "Next:"];
    let text = eventually("the cause is grouped", PATIENCE, || expect(cluster(lab, ""), 1, &grouped))?;
    ensure!(text.matches("Next:").count() == 1, "{text}");
    expect(check(lab, "w1", "--wait 1s"), 1, &["failing: dns-no-endpoints on node w1", "gave up"])?;
    wait_out([cluster(lab, "--wait 2m --strict"), check(lab, "cp", "--wait 2m --strict")], || drop(mend))
}

fn missing_and_silent(lab: &Lab) -> Result<()> {
    let _remove = lab.undo(|lab| {
        lab.kubectl(&words("delete node no-kubelet windows"))?;
        lab.kubectl(&words("-n nodenet delete pods --force --field-selector spec.nodeName=no-kubelet"))
    });
    for (name, os) in [("no-kubelet", "linux"), ("windows", "windows")] {
        let metadata = json!({"name": name, "labels": {"kubernetes.io/os": os}});
        lab.apply(&json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata}).to_string())?;
    }
    let _thaw = lab.undo(|lab| signal(lab, "w1", "agent", "CONT"));
    signal(lab, "w1", "agent", "STOP")?;
    let listed =
        ["unknown: 4 nodes", "agent missing: 1 node (no-kubelet)", "agent silent: 1 node (w1)", "no answer in 3s"];
    eventually("both are listed", PATIENCE, || expect(cluster(lab, "--request-timeout 3s"), 3, &listed)).map(drop)
}

fn check_on_a_node(lab: &Lab) -> Result<()> {
    let text = expect(check(lab, "w1", ""), 0, &["healthy: node w1", "API server: https://10.96.0.1:443"])?;
    ensure!(!text.contains("single look"), "{text}");
    expect(check(lab, "w1", "-t 198.51.100.10:6443 -t [fd00:1::10]:6443"), 0, &["targets healthy"])?;
    expect(check(lab, "w1", "-t [fd00:1::10]:1"), 1, &["target-failing", "dns healthy"])?;

    // In the agent's pod it has the cluster's DNS and API, and must leave the agent and its canary alone.
    let in_pod = "kubectl -n nodenet exec daemonset/nodenet-agent -- /nodenet check";
    let targets = "-t kubernetes.default -t kubernetes.default.svc.cluster.local.:443 -t default/kubernetes:443";
    expect(lab.command(&words(&format!("{in_pod} {targets}"))), 0, &["healthy: node", "targets healthy"])?;
    expect(lab.command(&words(&format!("{in_pod} -t absent.default.svc.cluster.local."))), 1, &["NXDOMAIN"])?;
    expect(lab.command(&words(&format!("{in_pod} --port 9976"))), 0, &["single look", "dns healthy"])?;
    lab.check_healthy()
}

fn restricted(lab: &Lab) -> Result<()> {
    ensure!(lab.http("w2", "198.51.100.11:9977", "/status")?.0 == 403);
    expect(cluster(lab, ""), 0, &["healthy: 3 nodes"])?;
    let _mend = lab.undo(|lab| lab.sh("w1", "sysctl -w net.ipv4.ip_forward=1"));
    lab.sh("w1", "sysctl -w net.ipv4.ip_forward=0")?;
    let (proxy_only, _remove) = crate::fleet::account_with(lab, "pods/proxy")?;
    let named = ["critical ip-forwarding-off: 1 node (w1)", "evidence withheld"];
    eventually("the cause is named", PATIENCE, || expect(cluster(lab, &proxy_only), 1, &named))?;
    expect(cluster(lab, ""), 1, &["net.ipv4.ip_forward is 0"]).map(drop)
}

fn api_only(lab: &Lab) -> Result<()> {
    expect(cluster(lab, "--api-only"), 0, &["is ready and serves apps/v1"])?;
    let mend = lab.undo(|lab| lab.cluster(&["start", "cp", "apiserver"]));
    lab.cluster(&["stop", "cp", "apiserver"])?;
    expect(cluster(lab, "--api-only"), 1, &["refused"])?;
    wait_out([cluster(lab, "--api-only --wait 2m")], || drop(mend))?;
    lab.kubectl(&["get", "daemonsets"]).map(drop)
}
