//! The Node condition, and the policy that confines the right to set it.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::harness::{Lab, PATIENCE, eventually, throughout};

pub const VALUES: &str = "nodeConditions: {enabled: true, after: 10s}";
/// Long enough for a condition that was going to be set.
const TWICE_THE_WAIT: Duration = Duration::from_secs(30);
const NODES: [&str; 3] = ["cp", "w1", "w2"];
const API: &str = "https://198.51.100.10:6443";
const DROP_CPS_PODS: &str = "nft add table bridge pods
nft add chain bridge pods forward '{ type filter hook forward priority 0; }'
nft add rule bridge pods forward ip saddr 10.244.10.0/24 drop";
const FINE: &str = "False NoProblem";
const SHARED: &str = "False SharedWithOtherNodes";

/// The status and reason on cp, w1 and w2.
fn conditions(lab: &Lab) -> Result<Vec<String>> {
    let ours = r#".status.conditions[?(@.type=="NodenetNetworkProblem")]"#;
    let path = format!(r#"jsonpath={{range .items[*]}}{{{ours}.status}} {{{ours}.reason}},{{end}}"#);
    Ok(lab.kubectl(&["get", "nodes", "-o", &path])?.split_terminator(',').map(|one| one.trim().into()).collect())
}

fn wait_for(lab: &Lab, wanted: [&str; 3]) -> Result<()> {
    eventually(&format!("the conditions are {wanted:?}"), PATIENCE, || {
        let now = conditions(lab)?;
        ensure!(now == wanted, "{now:?}");
        Ok(())
    })
}

/// No condition is True on the way there, or afterwards.
fn workers_share(lab: &Lab) -> Result<()> {
    let mut was_true = false;
    let mut is_shared = || {
        let now = conditions(lab)?;
        was_true |= now.iter().any(|one| one.starts_with("True"));
        ensure!(!was_true && now[1..] == [SHARED; 2], "{now:?}; one has been True: {was_true}");
        Ok(())
    };
    eventually("w1 and w2 hold back", PATIENCE, &mut is_shared)?;
    throughout("w1 and w2 hold back", TWICE_THE_WAIT, is_shared)
}

fn set_forwarding(lab: &Lab, nodes: &[&str], value: u8) -> Result<String> {
    nodes.iter().map(|node| lab.sh(node, &format!("sysctl -w net.ipv4.ip_forward={value}"))).collect()
}

fn leases(lab: &Lab) -> Result<String> {
    lab.kubectl(&["-n", "nodenet", "get", "leases", "-o", "name"])
}

pub fn only_when_alone(lab: &Lab) -> Result<()> {
    wait_for(lab, [FINE; 3])?;
    let mend = lab.undo(|lab| set_forwarding(lab, &NODES, 1));
    set_forwarding(lab, &["w1"], 0)?;
    eventually("w1 alone is marked", PATIENCE, || {
        let now = conditions(lab)?;
        ensure!(
            now[1] == "True IpForwardingOff" && now[0].starts_with("False") && now[2].starts_with("False"),
            "{now:?}"
        );
        Ok(())
    })?;
    set_forwarding(lab, &["cp", "w2"], 0)?;
    wait_for(lab, [SHARED; 3])?;
    drop(mend);
    wait_for(lab, [FINE; 3])?;
    ensure!(leases(lab)?.is_empty());
    check_policy(lab)
}

/// Each write is a dry run in the name of w1's agent.
fn check_policy(lab: &Lab) -> Result<()> {
    let pod = agent_on(lab, "w1")?;
    let bound = ["--bound-object-kind=Pod", "--bound-object-name", pod.trim_start_matches("pod/")];
    let token = lab.kubectl(&[&["-n", "nodenet", "create", "token", "nodenet"], &bound[..]].concat())?;
    let of_no_node = lab.kubectl(&["-n", "nodenet", "create", "token", "nodenet"])?;
    // kubectl would first read the subresource, which the agent may not.
    let write = |token: &str, request: &str| {
        let login = format!("--cacert {}/pki/ca.crt --oauth2-bearer {token}", lab.state.display());
        lab.sh("cp", &format!("curl -sS --noproxy '*' --max-time 30 {login} {request}?dryRun=All"))
    };
    let patch = |node: &str, json: &str| {
        let kind = "content-type: application/strategic-merge-patch+json";
        format!("-X PATCH -H '{kind}' -d '{json}' {API}/api/v1/nodes/{node}/status")
    };
    let condition =
        |name: &str| format!(r#"{{"status": {{"conditions": [{{"type": "{name}", "status": "Unknown"}}]}}}}"#);
    let lease = |name: &str| {
        let json = format!(r#"{{"metadata": {{"name": "{name}"}}}}"#);
        format!("--json '{json}' {API}/apis/coordination.k8s.io/v1/namespaces/nodenet/leases")
    };
    let ours = condition("NodenetNetworkProblem");
    for request in [patch("w1", &ours), lease("w1")] {
        let answer = write(&token, &request)?;
        ensure!(answer.contains(r#""name": "w1""#) && !answer.contains(r#""Failure""#), "{request}: {answer}");
    }
    for (token, request) in [
        (&token, patch("w2", &ours)),
        (&of_no_node, patch("w1", &ours)),
        (&token, lease("w2")),
        (&token, patch("w1", &condition("Ready"))),
        (&token, patch("w1", &condition("Other"))),
        (&token, patch("w1", r#"{"status": {"allocatable": {"pods": "1"}}}"#)),
        (&token, patch("w1", r#"{"status": {"addresses": null}}"#)),
        (&token, patch("w1", r#"{"metadata": {"labels": {"a": "b"}}}"#)),
    ] {
        let answer = write(token, &request)?;
        ensure!(answer.contains("nodenet's agent may"), "{request}: {answer}");
    }
    Ok(())
}

fn agent_on(lab: &Lab, node: &str) -> Result<String> {
    let on_node = format!("--field-selector=spec.nodeName={node}");
    lab.kubectl(&["-n", "nodenet", "get", "pods", "-l", "app.kubernetes.io/component=agent", &on_node, "-o", "name"])
}

pub fn not_for_outages(lab: &Lab) -> Result<()> {
    let scale_dns = |lab: &Lab, replicas| lab.kubectl(&["-n", "kube-system", "scale", "deployment/coredns", replicas]);
    let mend = lab.undo(|lab| scale_dns(lab, "--replicas=2"));
    scale_dns(lab, "--replicas=0")?;
    wait_for(lab, ["False CauseMayBeElsewhere"; 3])?;
    drop(mend);
    lab.wait_healthy()?;

    // From each node, a firewall rule on all of them is a fault of its own.
    let firewall = |lab: &Lab, nodes: &[&str], verb: &str| -> Result<String> {
        nodes.iter().map(|node| lab.sh(node, &format!("iptables {verb} FORWARD -j DROP"))).collect()
    };
    let mend = lab.undo(|lab| firewall(lab, &NODES, "-D"));
    firewall(lab, &NODES, "-I")?;
    workers_share(lab)?;
    drop(mend);
    lab.wait_healthy()?;

    // The probes take a network that drops cp's pods for cp's firewall. Only the latter is cp's own.
    let mend = lab.undo(|lab| lab.sh("switch", "nft delete table bridge pods"));
    lab.sh("switch", DROP_CPS_PODS)?;
    wait_for(lab, ["False CauseMayBeElsewhere", FINE, FINE])?;
    throughout("cp is not marked", TWICE_THE_WAIT, || {
        let now = conditions(lab)?;
        ensure!(now[0] == "False CauseMayBeElsewhere", "{now:?}");
        Ok(())
    })?;
    drop(mend);
    lab.wait_healthy()?;
    let mend = lab.undo(|lab| firewall(lab, &["cp"], "-D"));
    firewall(lab, &["cp"], "-I")?;
    wait_for(lab, ["True ForwardBlocked", FINE, FINE])?;
    drop(mend);
    wait_for(lab, [FINE; 3])?;
    lab.wait_healthy()?;

    // Two different causes, on most of the cluster, with a sound node for a witness.
    let _mend = lab.undo(|lab| Ok(firewall(lab, &["w2"], "-D")? + &set_forwarding(lab, &["w1"], 1)?));
    firewall(lab, &["w2"], "-I")?;
    set_forwarding(lab, &["w1"], 0)?;
    workers_share(lab)
}

pub fn life(lab: &Lab) -> Result<()> {
    let is_marked = || {
        let now = conditions(lab)?;
        ensure!(now[0] == "True IpForwardingOff", "{now:?}");
        Ok(())
    };
    let _mend = lab.undo(|lab| set_forwarding(lab, &["cp"], 1));
    set_forwarding(lab, &["cp"], 0)?;
    eventually("cp is marked", PATIENCE, is_marked)?;
    lab.kubectl(&["-n", "nodenet", "delete", &agent_on(lab, "cp")?])?;
    throughout("cp stays marked", TWICE_THE_WAIT, is_marked)?;

    lab.forget_values();
    lab.cluster(&["helm", "uninstall", "nodenet", "-n", "nodenet", "--wait"])?;
    // An agent that outlives its canary no longer feels the fault, and withdraws the mark.
    ensure!(conditions(lab)?.iter().all(|left| !left.is_empty()), "an uninstall clears them, against the docs");
    let docs = include_str!("../../../docs/reference/node-conditions.md");
    lab.sh("cp", docs.rsplit("```sh\n").next().and_then(|block| block.split("```").next()).context("no commands")?)?;
    wait_for(lab, [""; 3])?;
    ensure!(leases(lab)?.is_empty());
    lab.kubectl(&["wait", "--for=condition=Ready", "--timeout=5s", "nodes", "--all"]).map(drop)
}
