//! Whether an agent's finding lies on the flow's path.

use crate::cli::why::flow::{Flow, Leg};
use crate::model::{Check, Family, Finding, HopKind, HopState, PathHop};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bearing {
    /// The flow crosses some of the hops that are suspected.
    Possible,
    Certain,
}

/// `node` is the one whose agent reports the finding.
pub fn bearing(flow: &Flow, node: &str, finding: &Finding) -> Option<Bearing> {
    let is_client = flow.clients.iter().any(|client| client.node.as_deref() == Some(node));
    if finding.id == "check-blind" {
        return None;
    }
    if finding.id.starts_with("dns-") {
        let is_outside = flow.lookup.as_ref().is_some_and(|lookup| lookup.outside);
        let only_outside =
            ["dns-upstream-failing", "dns-search-hijacked", "dns-search-failing"].contains(&finding.id.as_str());
        return (is_client && flow.asks_cluster_dns() && (is_outside || !only_outside)).then_some(Bearing::Certain);
    }
    if finding.id.starts_with("apiserver-") {
        let is_api = flow.service.as_ref().is_some_and(|service| service.key() == "default/kubernetes");
        return (is_client && is_api).then_some(Bearing::Certain);
    }
    let (hops, most) =
        if finding.path.is_empty() { guessed_hops(node, finding) } else { (finding.path.clone(), Bearing::Certain) };
    let in_family = |leg: &&Leg| {
        finding.family.is_empty() || leg.address.is_none_or(|address| Family::of(address).label() == finding.family)
    };
    if finding.id == "pod-egress-failing" {
        let leaves = |leg: &Leg| {
            leg.to.pod.is_none() && leg.to.node.is_none() && flow.clients[leg.client].on_pod_network().is_some()
        };
        return (is_client && flow.legs.iter().filter(in_family).any(leaves)).then_some(Bearing::Possible);
    }
    let of_leg = |leg: &Leg| {
        let crossed = |hop: &&PathHop| crosses(flow, leg, hop, node, finding);
        let marked = |state| hops.iter().filter(move |hop| hop.state == state);
        if marked(HopState::Broken).any(|hop| crossed(&hop)) {
            return Some(Bearing::Certain);
        }
        match marked(HopState::Suspect).filter(crossed).count() {
            0 => None,
            count if count == marked(HopState::Suspect).count() => Some(Bearing::Certain),
            _ => Some(Bearing::Possible),
        }
    };
    // Rules can be stale for one Service and right for another.
    let is_ours = |hop: &PathHop| flow.fronts.iter().any(|front| hop.address == Some(front.ip()));
    let most = if finding.id == "service-rules-stale" && !hops.iter().any(is_ours) { Bearing::Possible } else { most };
    let direct =
        flow.legs.iter().filter(|_| !flow.idle).filter(in_family).filter_map(of_leg).max().map(|found| found.min(most));
    // A fault that fails DNS probes breaks the lookup, wherever the backend is.
    let breaks_lookup =
        is_client && flow.asks_cluster_dns() && finding.checks.contains(&Check::Dns) && finding.id != "canary-missing";
    direct.max(breaks_lookup.then_some(Bearing::Possible))
}

fn crosses(flow: &Flow, leg: &Leg, hop: &PathHop, reporter: &str, finding: &Finding) -> bool {
    let (client, place) = (&flow.clients[leg.client], hop.node.as_deref().unwrap_or(reporter));
    let nodes: Vec<Option<&str>> =
        [Some(client.node.as_deref()), flow.entry_node.as_deref().map(Some), Some(leg.to.node.as_deref())]
            .into_iter()
            .flatten()
            .collect();
    let mut links = nodes.windows(2).filter(|pair| pair[0] != pair[1]);
    let ends_here = [client, &leg.to].into_iter().filter(|party| party.node.as_deref() == Some(place));
    let on_pod_network = ends_here.clone().any(|party| party.on_pod_network().is_some());
    let leaves = links.clone().any(|pair| pair.contains(&Some(place)));
    if finding.id == "hairpin-off" {
        return flow.is_proxied() && client.is_same_pod(&leg.to) && on_pod_network;
    }
    match hop.hop {
        HopKind::Host => ends_here.clone().any(|party| party.on_pod_network().is_none()),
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
        HopKind::Pod | HopKind::Upstream | HopKind::Other => false,
    }
}

/// For a finding that gives no path: the hops that its id, checks and subject imply, and how far to trust them.
fn guessed_hops(node: &str, finding: &Finding) -> (Vec<PathHop>, Bearing) {
    use HopKind::*;
    let names_peer = !finding.subject.is_empty();
    let (kinds, bearing): (&[HopKind], _) = match finding.id.as_str() {
        "ip-forwarding-off" | "forward-blocked" => (&[Forwarding], Bearing::Certain),
        "kube-proxy-down" | "service-route-missing" | "service-rules-stale" | "hairpin-off" => {
            (&[ServiceNat], Bearing::Certain)
        }
        "node-isolated" => (&[Uplink], Bearing::Certain),
        "conntrack-full" | "neighbour-table-full" | "ipv6-disabled" => (&[Bridge, Host], Bearing::Certain),
        "pod-address-duplicate" | "pool-cidr-mismatch" => (&[Bridge], Bearing::Possible),
        "pod-route-missing" | "peer-pods-unreachable" if names_peer => (&[Route], Bearing::Certain),
        "peer-node-unreachable" | "mtu-blackhole" | "packet-loss" if names_peer => (&[Network], Bearing::Certain),
        "proxy-captures-cluster" | "canary-missing" | "target-failing" | "host-port-failing" => {
            (&[], Bearing::Possible)
        }
        _ if finding.checks.contains(&Check::Peers) => (&[Uplink], Bearing::Possible),
        _ if finding.checks.contains(&Check::Service) => (&[ServiceNat], Bearing::Possible),
        _ => (&[], Bearing::Possible),
    };
    let hop = |&hop: &HopKind| {
        let node = if matches!(hop, Route | Network) { &finding.subject } else { node };
        PathHop { hop, name: String::new(), state: HopState::Broken, node: Some(node.into()), address: None }
    };
    (kinds.iter().map(hop).collect(), bearing)
}
