//! Whether an agent's finding lies on the flow's path.

#[cfg(test)]
mod tests;

use nodenet_core::analysis::policy::Transport;
use nodenet_core::model::{Check, Family, Finding, Flows, HopKind, HopState, PathHop, Protocol, Vantage};

use crate::why::flow::{Flow, Leg};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Relevance {
    /// The flow crosses some of the hops that are suspected.
    Possible,
    Certain,
}

/// `node` is the one whose agent reports the finding.
pub fn relevance(flow: &Flow, node: &str, finding: &Finding) -> Option<Relevance> {
    let is_client = flow.clients.iter().any(|client| client.node.as_deref() == Some(node));
    // These say nothing of a hop, whatever path they show.
    if ["check-blind", "target-failing"].contains(&finding.id.as_str()) {
        return None;
    }
    if finding.id.starts_with("dns-") {
        let is_outside = flow.lookup.as_ref().is_some_and(|lookup| lookup.outside);
        let only_outside =
            ["dns-upstream-failing", "dns-search-hijacked", "dns-search-failing"].contains(&finding.id.as_str());
        return (is_client && flow.asks_cluster_dns() && (is_outside || !only_outside)).then_some(Relevance::Certain);
    }
    if finding.id.starts_with("apiserver-") {
        let is_api = flow.service.as_ref().is_some_and(|service| service.key() == "default/kubernetes");
        return (is_client && is_api).then_some(Relevance::Certain);
    }
    let (hops, most) =
        if finding.path.is_empty() { guessed_hops(node, finding) } else { (finding.path.clone(), Relevance::Certain) };
    let in_family = |leg: &&Leg| {
        finding.family.is_empty() || leg.address.is_none_or(|address| Family::of(address).label() == finding.family)
    };
    if finding.id == "pod-egress-failing" {
        let leaves = |leg: &Leg| {
            leg.to.pod.is_none() && leg.to.node.is_none() && flow.clients[leg.client].on_pod_network().is_some()
        };
        return (is_client && flow.legs.iter().filter(in_family).any(leaves)).then_some(Relevance::Possible);
    }
    let of_leg = |leg: &Leg| {
        let met = |hop: &PathHop| meets(flow, leg, hop, node, finding).min(is_among(flow, leg, hop.flows));
        let marked = |state| hops.iter().filter(move |hop| hop.state == state).map(met);
        // The fault is at one of the suspects, so it is certain to be met only if all of them are.
        let any_suspect = marked(HopState::Suspect).max().flatten().map(|_| Relevance::Possible);
        marked(HopState::Broken).max().flatten().max(marked(HopState::Suspect).min().flatten()).max(any_suspect)
    };
    // Rules can be stale for one Service and right for another.
    let is_ours = |hop: &PathHop| flow.fronts.iter().any(|front| hop.address == Some(front.ip()));
    let most =
        if finding.id == "service-rules-stale" && !hops.iter().any(is_ours) { Relevance::Possible } else { most };
    let direct =
        flow.legs.iter().filter(|_| !flow.idle).filter(in_family).filter_map(of_leg).max().map(|found| found.min(most));
    // A fault that fails DNS probes breaks the lookup, wherever the backend is.
    let breaks_lookup =
        is_client && flow.asks_cluster_dns() && finding.checks.contains(&Check::Dns) && finding.id != "canary-missing";
    direct.max(breaks_lookup.then_some(Relevance::Possible))
}

/// Whether the leg's packets are among those that a hop stops.
fn is_among(flow: &Flow, leg: &Leg, flows: Option<Flows>) -> Option<Relevance> {
    let Flows { transport, vantage, port, .. } = flows.unwrap_or_default();
    let is_transport =
        |lost| matches!((lost, flow.transport), (Protocol::Tcp, Transport::Tcp) | (Protocol::Udp, Transport::Udp));
    let ends = [&flow.clients[leg.client], &leg.to];
    let is_sender = |lost| ends.iter().any(|end| end.on_pod_network().is_some() == (lost == Vantage::Pod));
    // A firewall that is seen to stop one port may stop others that no probe tries.
    let relevance = if port.is_none_or(|port| port == leg.port) { Relevance::Certain } else { Relevance::Possible };
    (transport.is_none_or(is_transport) && vantage.is_none_or(is_sender)).then_some(relevance)
}

fn meets(flow: &Flow, leg: &Leg, hop: &PathHop, reporter: &str, finding: &Finding) -> Option<Relevance> {
    if crosses(flow, leg, hop, hop.node.as_deref().unwrap_or(reporter), reporter, finding) {
        return Some(Relevance::Certain);
    }
    // A finding about several nodes shows the path to only one of them.
    let leads_away = matches!(hop.hop, HopKind::Route | HopKind::Tunnel | HopKind::Network);
    let is_about_several = finding.subject.is_empty() && finding.checks.contains(&Check::Peers);
    (leads_away && is_about_several && crosses(flow, leg, hop, reporter, reporter, finding))
        .then_some(Relevance::Possible)
}

/// `place` is the node that the hop is on, or leads to.
fn crosses(flow: &Flow, leg: &Leg, hop: &PathHop, place: &str, reporter: &str, finding: &Finding) -> bool {
    let client = &flow.clients[leg.client];
    let nodes: Vec<Option<&str>> =
        [Some(client.node.as_deref()), flow.entry_node.as_deref().map(Some), Some(leg.to.node.as_deref())]
            .into_iter()
            .flatten()
            .collect();
    let mut links = nodes.windows(2).filter(|pair| pair[0] != pair[1]);
    let ends_here = [client, &leg.to].into_iter().filter(|end| end.node.as_deref() == Some(place));
    let on_pod_network = ends_here.clone().any(|end| end.on_pod_network().is_some());
    let leaves = links.clone().any(|pair| pair.contains(&Some(place)));
    let pods_here = ends_here.clone().filter(|end| end.on_pod_network().is_some()).count();
    // The kind of hop alone would claim too many flows for these.
    match finding.id.as_str() {
        "hairpin-off" => return flow.is_proxied() && client.is_same_pod(&leg.to) && on_pod_network,
        "bridge-netfilter-off" => return flow.is_proxied() && pods_here == 2 && !client.is_same_pod(&leg.to),
        "service-route-missing" => {
            return flow.is_proxied() && client.on_pod_network().is_none() && client.node.as_deref() == Some(reporter);
        }
        _ => {}
    }
    let is_input = place == reporter && finding.path.first().is_some_and(|first| first.hop == HopKind::Pod);
    match hop.hop {
        HopKind::Host if is_input => client.on_pod_network().is_some() && pods_here == 1 && ends_here.count() == 2,
        HopKind::Host => ends_here.clone().any(|end| end.on_pod_network().is_none()),
        HopKind::Bridge | HopKind::Firewall => on_pod_network,
        HopKind::ServiceNat => {
            flow.is_proxied() && flow.entry_node.as_deref().or(client.node.as_deref()) == Some(place)
        }
        HopKind::Forwarding => on_pod_network && leaves,
        HopKind::Uplink => leaves,
        // These lead to `place`. Routes and tunnels carry pods' traffic, and the network carries all.
        HopKind::Route | HopKind::Tunnel | HopKind::Network => {
            let is_for_pods = hop.hop != HopKind::Network;
            let carried = !is_for_pods || client.on_pod_network().is_some() || leg.to.on_pod_network().is_some();
            carried && links.any(|pair| pair.contains(&Some(place)) && pair.contains(&Some(reporter)))
        }
        HopKind::Backend => {
            hop.address.is_some_and(|address| leg.to.addresses.contains(&address) && leg.to.on_pod_network().is_some())
        }
        HopKind::Pod | HopKind::Upstream => false,
    }
}

/// For a finding that gives no path: the hops that its id, checks and subject imply, and how far to trust them.
fn guessed_hops(node: &str, finding: &Finding) -> (Vec<PathHop>, Relevance) {
    use HopKind::*;
    let names_peer = !finding.subject.is_empty();
    let (kinds, relevance): (&[HopKind], _) = match finding.id.as_str() {
        "ip-forwarding-off" | "forward-blocked" => (&[Forwarding], Relevance::Certain),
        "kube-proxy-down"
        | "service-route-missing"
        | "service-rules-stale"
        | "hairpin-off"
        | "bridge-netfilter-off" => (&[ServiceNat], Relevance::Certain),
        "node-isolated" => (&[Uplink], Relevance::Certain),
        "conntrack-full" | "neighbour-table-full" | "ipv6-disabled" => (&[Bridge, Host], Relevance::Certain),
        "pod-address-duplicate" | "pool-cidr-mismatch" => (&[Bridge], Relevance::Possible),
        "pod-route-missing" | "peer-pods-unreachable" if names_peer => (&[Route], Relevance::Certain),
        "peer-node-unreachable" | "mtu-blackhole" | "packet-loss" if names_peer => (&[Network], Relevance::Certain),
        "proxy-captures-cluster" | "canary-missing" | "host-port-failing" => (&[], Relevance::Possible),
        _ if finding.checks.contains(&Check::Peers) => (&[Uplink], Relevance::Possible),
        _ if finding.checks.contains(&Check::Service) => (&[ServiceNat], Relevance::Possible),
        _ => (&[], Relevance::Possible),
    };
    let hop = |&hop: &HopKind| {
        let node = if matches!(hop, Route | Network) { &finding.subject } else { node };
        PathHop {
            hop,
            name: Default::default(),
            state: HopState::Broken,
            node: Some(node.into()),
            address: None,
            flows: None,
        }
    };
    (kinds.iter().map(hop).collect(), relevance)
}
