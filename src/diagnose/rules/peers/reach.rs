//! Nodes and pods that do not answer at all.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{groups, machine_answers, on_nodes, peer_hosts, sole, to_remote_pods};
use crate::diagnose::case::Case;
use crate::diagnose::rule::{FAMILIES, Rule, Suspicion};
use crate::diagnose::selection::Probes;
use crate::diagnose::words::list;
use crate::model::ProbeKind::*;
use crate::model::{Check, Family, ProbeResult, Protocol, Reason, Vantage};

pub static NODE_ISOLATED: Rule = Rule {
    id: "node-isolated",
    checks: &[Check::Service],
    explains: &[
        "service-route-missing",
        "forward-blocked",
        "mtu-blackhole",
        "apiserver-unreachable",
        "pod-route-missing",
    ],
    causes: &["ipv6-default-route-lost"],
    suspect: node_isolated,
    ..Rule::USUAL
};

fn node_isolated<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let dead_uplink = case.uplinks().find(|link| !link.up || !link.carrier);
    let suspicion = |family: Family| {
        let remote = case
            .remote()
            .family(family)
            .filter(|probe| probe.id.protocol != Protocol::Https && probe.id.kind != PeerMtu);
        let machines = remote.of(&[Peer, ApiEndpoint]).from(Vantage::Host);
        let known = machines.nodes().len().max(remote.nodes().len())
            + machines.filter(|probe| probe.id.node.is_none()).addresses().len();
        // One silent machine may be the one that is down, and a mesh port that never answered may be filtered.
        let several = known > 1 && (machines.ever_passed() || machines.of(&[ApiEndpoint]).any());
        let all_refuse =
            machines.all(|probe| probe.reason() == Some(Reason::Refused)) && remote.without(&machines).none();
        if !(remote.all_silent() && machines.any() && !all_refuse && (several || dead_uplink.is_some())) {
            return None;
        }
        let link = dead_uplink.or(case.uplinks().next()).map_or("UPLINK", |link| &link.name);
        let suspicion = Suspicion::critical(format!("This node is cut off: no other machine answers over {FAMILIES}."))
            .family(family)
            .facts(
                dead_uplink.map(|link| format!("{} {}", link.name, if link.up { "has no carrier" } else { "is down" })),
            )
            .facts(case.quote(&remote))
            .next_step(format!(
                "ip addr show {link}; ip neigh; then check the node's firewall, cable, switch port or security group"
            ))
            .shown_by(machines)
            .covers(case.path_failures(family));
        Some(suspicion.hurts_peers())
    };
    Family::ALL.into_iter().filter_map(suspicion).collect()
}

pub static PEER_NODE_UNREACHABLE: Rule = Rule {
    id: "peer-node-unreachable",
    checks: &[Check::Peers],
    // A node that is switched off stays Ready for up to 55 s.
    hold: Duration::from_secs(60),
    explains: &["peer-pods-unreachable"],
    suspect: peer_node_unreachable,
    ..Rule::USUAL
};

/// Whether the node's own address is silent, where silence cannot be put down to a filtered mesh port.
fn node_is_silent(case: &Case, family: Family, node: &str) -> bool {
    let hosts = peer_hosts(case, family);
    let there = hosts.on_node(node);
    there.any() && !machine_answers(&there) && hosts.ever_passed()
}

fn peer_node_unreachable<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let mut suspicions = Vec::new();
    for family in Family::ALL {
        let hosts = peer_hosts(case, family);
        for node in hosts.nodes().into_iter().filter(|node| node_is_silent(case, family, node)) {
            let failing = hosts.on_node(node);
            let there = case.probes.family(family).on_node(node);
            let others = hosts.without(&failing).filter(ProbeResult::passed);
            let suspicion = Suspicion::warning(format!(
                "{node} is Ready, but its own address does not answer this node over {FAMILIES}."
            ))
            .family(family)
            .subject(node)
            .facts(case.quote(&failing))
            .fact(match others.nodes() {
                nodes if nodes.is_empty() => {
                    "no other peer answers either, so the fault may be on this node's side".to_owned()
                }
                nodes => format!("other nodes answer: {}", list(nodes, 5)),
            })
            .facts(
                there
                    .any_passed()
                    .then(|| format!("other things on {node} answer, so a firewall rule for the mesh port fits too")),
            )
            .next_step(format!(
                "nodenet cluster --node {node}; then check the firewall and the network between the two nodes"
            ))
            .shown_by(failing)
            .covers(
                there.losing().filter(|probe| !probe.id.kind.is_essential() || !case.loses_dns_or_api(&there.losing())),
            );
            suspicions.push(suspicion);
        }
    }
    suspicions
}

pub static PEER_PODS_UNREACHABLE: Rule = Rule {
    id: "peer-pods-unreachable",
    checks: &[Check::Peers],
    // A canary that is stopping is silent for a moment before the API knows of it.
    hold: Duration::from_secs(2),
    explains: &["dns-port-blocked", "dns-replica-failing", "packet-loss"],
    suspect: peer_pods_unreachable,
    ..Rule::USUAL
};

fn peer_pods_unreachable<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let mut suspicions = Vec::new();
    for family in Family::ALL {
        let canaries = case.probes.family(family).of(&[Peer]).from(Vantage::Pod);
        let silent = canaries.silent().filter(|probe| case.may_blame(probe));
        let failing: BTreeSet<&str> =
            silent.nodes().into_iter().filter(|node| !node_is_silent(case, family, node)).collect();
        let is_everyone =
            canaries.nodes() == canaries.silent().nodes() && !failing.iter().all(|node| case.admits_fault(node));
        // Waiting for the API's word on the rest avoids blaming them one by one first.
        if is_everyone && silent.nodes() != canaries.nodes() {
            continue;
        }
        for nodes in groups(failing, is_everyone) {
            suspicions.push(pods_unreachable(case, family, &nodes, on_nodes(&silent, &nodes), is_everyone));
        }
    }
    suspicions
}

fn pods_unreachable<'a>(
    case: &Case<'a>,
    family: Family,
    nodes: &[&str],
    silent: Probes<'a>,
    is_everyone: bool,
) -> Suspicion<'a> {
    let there = on_nodes(&case.probes.family(family), nodes);
    // Pods' requests to that node's own address fail too when it has no way back to them.
    let lost = on_nodes(&to_remote_pods(case, family), nodes).and(&there.from(Vantage::Pod)).losing();
    let workloads = there.of(&[DnsReplica, TargetEndpoint]).from(Vantage::Pod);
    let only_our_port = workloads.all_passed() || (!silent.ever_passed() && workloads.silent().none());
    let lost = if only_our_port { lost.of(&[Peer, PeerMtu, CanaryPod]) } else { lost };
    // A lone peer gets two rounds in which to own up, before this node calls itself failing.
    let is_ours =
        is_everyone && (nodes.len() > 1 || silent.all(|probe| case.failing_for(probe) >= Duration::from_secs(10)));
    let critical = case.loses_dns_or_api(&lost) || (is_ours && !only_our_port);
    let port = case.policy.mesh_port.unwrap_or_default();
    let whom = list(nodes, 3);
    let (summary, step) = if only_our_port {
        let summary = format!(
            "The canaries on {whom} do not answer this node's pods over {FAMILIES}; port {port} is possibly filtered."
        );
        (
            summary,
            format!(
                "allow port {port}, UDP and TCP, between pods, or set mesh.enabled=false; if it is allowed, check the overlay's port"
            ),
        )
    } else if nodes.len() > 1 {
        let summary = format!("This node's pods cannot reach any other node's pods over {FAMILIES}.");
        (summary, "check that the overlay's port is open to and from this node (VXLAN: UDP 8472 or 4789), and read the log of its CNI pod".to_owned())
    } else {
        let summary = format!("This node's pods cannot reach the pods on {whom} over {FAMILIES}.");
        (
            summary,
            format!(
                "nodenet cluster --node {whom}; if it is healthy, check the overlay's port and the firewall between the two nodes"
            ),
        )
    };
    let others =
        case.probes.family(family).of(&[Peer]).from(Vantage::Pod).without(&there).filter(ProbeResult::passed).nodes();
    let side = if nodes.iter().all(|node| case.admits_fault(node)) {
        Some(format!("the agent on {whom} has found a fault on its own node; this node only suffers from it"))
    } else if others.is_empty() {
        (nodes.len() == 1)
            .then(|| "there is no other peer to compare with, so the fault may be on either node".to_owned())
    } else {
        Some(format!("pods on other nodes answer: {}", list(others, 5)))
    };
    // A refusal is also what a canary's pod gives while its container restarts.
    let refused = silent.all(|probe| probe.reason() == Some(Reason::Refused));
    Suspicion::critical_if(critical, summary)
        .family(family)
        .subject(sole(nodes))
        .facts(case.quote(&silent.and(&workloads.silent())))
        .facts(case.quote(&there.of(&[Peer]).from(Vantage::Host)).into_iter().take(1))
        .facts(side)
        .next_step(step)
        .hold((refused && workloads.silent().none()).then_some(Duration::from_secs(6)))
        .shown_by(silent)
        .covers(lost)
}
