//! Compares what every Node claims with every other. An agent sees only its few peers.

use std::collections::BTreeMap;

use jiff::Timestamp;
use nodenet_core::analysis::claims;
use nodenet_core::analysis::claims::Collision;
use nodenet_core::diagnose::findings::{node_address_duplicate, pod_cidr_duplicate};
use nodenet_core::model::{Check, Finding, Node, Scope, Severity};
use nodenet_k8s::{self as k8s, Object, Resource};

use super::AgentReports;
use crate::Failure;
use crate::api::{Api, Query};

/// Whichever nodes were asked for, any other may collide with them.
pub async fn all_nodes(api: &Api) -> Result<Vec<Node>, Failure> {
    // A virtual node may give the address of the machine that its controller runs on.
    let keep = |node: k8s::Node| (!node.meta().is_virtual_node()).then(|| node.slim());
    let nodes = api.list_as(k8s::Node::KIND, Query::default(), keep).await;
    Ok(nodes.map_err(|error| error.about("nodes", api))?.into_iter().flatten().collect())
}

/// The findings for each node that was asked, unless its agent has already given or ignored them.
pub fn findings(nodes: &[Node], answers: &AgentReports) -> BTreeMap<String, Vec<Finding>> {
    let report_of = |node: &Node| Some(&answers.get(&*node.name)?.as_ref().ok()?.report);
    // Calico's, Cilium's and the clouds' own IPAMs ignore the pod CIDR.
    let ignores_pod_cidr =
        |node| report_of(node).is_some_and(|report| report.pools.iter().all(|pool| pool.source != "host-local"));
    let nodes: Vec<&Node> = nodes.iter().collect();
    let ranges = claims::of_pod_cidrs(&nodes).into_iter().map(|collision| {
        let hurts = collision.nodes.iter().all(|node| node.ready && !ignores_pod_cidr(node));
        (finding(pod_cidr_duplicate::FINDING.id, Check::Pool, hurts, &collision), collision)
    });
    let addresses = claims::of_addresses(&nodes).into_iter();
    let addresses = addresses.map(|it| (finding(node_address_duplicate::FINDING.id, Check::Peers, false, &it), it));

    let mut by_node: BTreeMap<String, Vec<Finding>> = BTreeMap::new();
    for (finding, collision) in ranges.chain(addresses) {
        let is_same = |other: &Finding| (&other.id, &other.subject) == (&finding.id, &finding.subject);
        for node in collision.nodes.iter().filter(|node| answers.contains_key(&*node.name)) {
            if report_of(node).is_some_and(|report| report.findings.iter().chain(&report.ignored).any(is_same)) {
                continue;
            }
            let known = by_node.entry(node.name.to_string()).or_default();
            match known.iter_mut().find(|other| is_same(other)) {
                Some(other) => {
                    other.evidence.extend(finding.evidence.iter().cloned());
                    if other.family != finding.family {
                        other.family.clear();
                    }
                }
                None => known.push(finding.clone()),
            }
        }
    }
    by_node
}

fn finding(id: &str, check: Check, hurts: bool, collision: &Collision) -> Finding {
    let severity = if hurts { Severity::Critical } else { Severity::Warning };
    let since = collision.nodes.iter().filter_map(|node| node.created).max().unwrap_or(Timestamp::UNIX_EPOCH);
    Finding {
        family: collision.family.label().into(),
        subject: collision.subject().into(),
        summary: collision.summary.clone(),
        evidence: collision.evidence.clone(),
        advice: collision.next_steps(id).into(),
        checks: vec![check],
        ..Finding::bare(id.into(), severity, Scope::Cluster, since)
    }
}
