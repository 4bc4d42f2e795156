//! The way between this node and others.

mod quality;
mod reach;
mod routes;

use std::collections::BTreeSet;

use crate::diagnose::case::Case;
use crate::diagnose::selection::Probes;
use crate::model::ProbeKind::*;
use crate::model::{Family, Node, Reason, Vantage};
pub use quality::{MTU_BLACKHOLE, PACKET_LOSS};
pub use reach::{NODE_ISOLATED, PEER_NODE_UNREACHABLE, PEER_PODS_UNREACHABLE};
pub use routes::POD_ROUTE_MISSING;

/// The probes that end at another node's pods.
fn to_remote_pods<'a>(case: &Case<'a>, family: Family) -> Probes<'a> {
    case.remote().family(family).filter(|probe| match probe.id.kind {
        Peer | PeerMtu => probe.id.vantage == Vantage::Pod,
        kind => matches!(kind, DnsReplica | ReplicaPod | CanaryPod | TargetEndpoint),
    })
}

fn peer_hosts<'a>(case: &Case<'a>, family: Family) -> Probes<'a> {
    case.probes.family(family).of(&[Peer]).from(Vantage::Host)
}

/// A refusal comes from the machine itself, whose agent may simply be restarting.
fn machine_answers(probes: &Probes) -> bool {
    probes.reached().any() || probes.because(&[Reason::Refused]).any()
}

fn node_named<'a>(case: &'a Case, name: &str) -> Option<&'a Node> {
    let rechecked = case.cluster.rechecks.values().filter_map(|recheck| recheck.node.as_ref());
    rechecked.chain(case.cluster.peers.items().iter().map(|peer| &peer.node)).find(|node| node.name == name)
}

/// One group for all the nodes where they are all that we see, since the fault is then on our side; else one each.
fn groups(failing: BTreeSet<&str>, is_everyone: bool) -> Vec<Vec<&str>> {
    if is_everyone && failing.len() > 1 {
        vec![failing.into_iter().collect()]
    } else {
        failing.into_iter().map(|node| vec![node]).collect()
    }
}

fn on_nodes<'a>(probes: &Probes<'a>, nodes: &[&str]) -> Probes<'a> {
    probes.filter(|probe| probe.id.node.as_deref().is_some_and(|node| nodes.contains(&node)))
}

fn sole<'a>(nodes: &[&'a str]) -> &'a str {
    if let [node] = nodes { node } else { "" }
}
