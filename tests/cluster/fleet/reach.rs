//! The ways to the agents.

use anyhow::{Result, ensure};
use serde_json::json;

use super::{account_with, firewall};
use crate::commands::{cluster, expect, words};
use crate::harness::{Lab, PATIENCE, eventually};

/// As a security group does to the control plane.
pub fn shut_out_the_proxy(lab: &Lab) -> Result<impl Sized> {
    firewall(lab, "switch", "forward", "tcp dport 9977 drop")
}

pub fn past_a_firewall(lab: &Lab) -> Result<()> {
    let _open = shut_out_the_proxy(lab)?;
    expect(cluster(lab, ""), 0, &["healthy: 3 nodes"])?;
    let mut why = lab.command(&["net", "cp", &Lab::binary(), "why"]);
    why.args(words("nodenet/ds/nodenet-canary kube-system/svc/kube-dns:53"));
    expect(why, 0, &["report nothing on this path"])?;

    for (resource, phrases) in [
        ("pods/proxy", ["agent silent: 2 nodes (w1, w2)", "you may not get and create pods/portforward"]),
        ("pods/log", ["missing right: all 3 nodes", "  - you may not get pods/proxy in the namespace nodenet"]),
    ] {
        let (account, _remove) = account_with(lab, resource)?;
        let flags = format!("{account} --request-timeout 2s");
        eventually(resource, PATIENCE, || expect(cluster(lab, &flags), 3, &phrases))?;
    }
    Ok(())
}

pub fn helm_test_past_a_firewall(lab: &Lab) -> Result<()> {
    let _open = shut_out_the_proxy(lab)?;
    lab.sh("cp", "helm test nodenet --namespace nodenet --timeout 150s")?;
    let left = lab.kubectl(&words("get roles,clusterroles -A -o name"))?;
    ensure!(!left.contains("nodenet-test"), "the test's rights outlive it: {left}");
    Ok(())
}

pub fn crashing_agent(lab: &Lab) -> Result<()> {
    let agent = "-n nodenet daemonset/nodenet-agent";
    let _mend = lab.undo(|lab| {
        lab.kubectl(&words(&format!("set env {agent} NODENET_INTERVAL-")))?;
        lab.wait_for_rollout("agent").map(|()| String::new())
    });
    lab.kubectl(&words(&format!("set env {agent} NODENET_INTERVAL=soon")))?;
    let quoted = ["agent missing", "exit code 2, and its last log line is: ", "soon"];
    eventually("the log is quoted", PATIENCE, || expect(cluster(lab, ""), 3, &quoted)).map(drop)
}

pub fn without_the_api(lab: &Lab) -> Result<()> {
    let agents = "--agents 198.51.100.10,fd00:1::11,[fd00:1::12]:9977";
    expect(cluster(lab, &format!("{agents} -v")), 0, &["healthy: 3 nodes", "w2 healthy"])?;
    let _mend = lab.undo(|lab| lab.cluster(&["start", "cp", "apiserver"]));
    lab.cluster(&["stop", "cp", "apiserver"])?;
    expect(cluster(lab, ""), 3, &["--agents HOST,..."])?;
    let named = ["critical apiserver-unreachable: all 3 nodes"];
    eventually("the cause is named", PATIENCE, || expect(cluster(lab, agents), 1, &named)).map(drop)
}

pub fn virtual_nodes(lab: &Lab) -> Result<()> {
    let nodes = [("fargate", "eks.amazonaws.com/compute-type", "fargate"), ("virtual", "type", "virtual-kubelet")];
    let _remove = lab.undo(|lab| {
        lab.kubectl(&words("delete node fargate virtual"))?;
        lab.kubectl(&words("delete pods -A --force --field-selector spec.nodeName=fargate"))?;
        lab.kubectl(&words("delete pods -A --force --field-selector spec.nodeName=virtual"))
    });
    for (name, label, value) in nodes {
        let metadata = json!({"name": name, "labels": {"kubernetes.io/os": "linux", label: value}});
        lab.apply(&json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata}).to_string())?;
    }
    expect(cluster(lab, "--wait 2m --strict"), 0, &["healthy: 3 nodes"])?;
    expect(cluster(lab, "--min-nodes 4"), 1, &["--min-nodes is 4"])?;
    expect(cluster(lab, "--node fargate"), 3, &["fargate runs no DaemonSets"]).map(drop)
}

pub fn past_a_namesake(lab: &Lab) -> Result<()> {
    let _remove = lab.undo(|lab| lab.kubectl(&words("delete pod namesake --grace-period 1")));
    let labels = "app.kubernetes.io/name=nodenet,app.kubernetes.io/component=agent";
    lab.kubectl(&words(&format!("run namesake --image localhost/busybox:lab --image-pull-policy Never -l {labels}")))?;
    lab.kubectl(&words("wait --for condition=Ready pod/namesake --timeout 60s"))?;
    expect(cluster(lab, ""), 0, &["healthy: 3 nodes"])?;
    expect(cluster(lab, "-n default"), 3, &["no nodenet agent is in the namespace default"]).map(drop)
}
