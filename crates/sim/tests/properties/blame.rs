//! The hops that a report blames, in the model's terms.

use nodenet_core::model::{Family, Finding, Flows, HopKind, HopState, PathHop};

use super::cluster::ModelCluster;
use super::layout::{node_name, owner};
use super::network::{Destination, HERE, Part, ServiceName};

/// One hop that a finding's path marks as broken or suspect.
#[derive(Debug)]
pub struct Blame {
    /// The parts that the hop is or holds. A packet has crossed the hop if it has crossed the first.
    pub parts: Vec<Part>,
    pub flows: Flows,
    /// The report calls it broken, and not only suspect.
    pub is_certain: bool,
}

pub fn is_marked(hop: &PathHop) -> bool {
    matches!(hop.state, HopState::Broken | HopState::Suspect)
}

pub fn blames(cluster: &ModelCluster, finding: &Finding) -> Vec<Blame> {
    if finding.path.is_empty() {
        return Vec::from_iter(without_a_path(cluster, finding));
    }
    let family = family_of_its_path(finding);
    let blame = |hop: &PathHop| {
        let (parts, mut flows) = (parts(cluster, hop), hop.flows.unwrap_or_default());
        flows.family = flows.family.or(family);
        // The kernel accepts connections for a frozen server too, so only a handshake clears one.
        flows.only_large |= parts == [Part::ApiServer];
        Blame { parts, flows, is_certain: hop.state == HopState::Broken }
    };
    finding.path.iter().filter(|hop| is_marked(hop)).map(blame).collect()
}

pub fn family_of_its_path(finding: &Finding) -> Option<Family> {
    let of_hop = |hop: &PathHop| hop.address.map(Family::of).or(hop.flows.and_then(|flows| flows.family));
    let named = || Family::ALL.into_iter().find(|family| family.label() == finding.family);
    finding.path.iter().find_map(of_hop).or_else(named)
}

/// The node's own state shows these before any probe has failed, and so before there is a path.
fn without_a_path(cluster: &ModelCluster, finding: &Finding) -> Option<Blame> {
    let is_meant = |node: &u8| finding.subject.is_empty() || finding.subject == node_name(*node);
    let parts = match finding.id.as_str() {
        "ip-forwarding-off" => vec![Part::ForwardingSwitch(HERE)],
        "pod-route-missing" => cluster.shape.peers().filter(is_meant).map(Part::RouteTo).collect(),
        _ => return None,
    };
    Some(Blame { parts, flows: Flows::ALL, is_certain: true })
}

/// A finding about several Services or nodes shows the path to only one of them. These are the others' parts.
pub fn beside_its_path(cluster: &ModelCluster, finding: &Finding) -> Option<Blame> {
    let parts = match finding.id.as_str() {
        _ if !finding.subject.is_empty() => return None,
        "service-rules-stale" => vec![Part::ServiceRules(ServiceName::Dns), Part::ServiceRules(ServiceName::Api)],
        "pod-route-missing" => cluster.shape.peers().map(Part::RouteTo).collect(),
        "peer-pods-unreachable" => cluster.shape.peers().flat_map(way_to_pods_on).collect(),
        _ => return None,
    };
    Some(Blame { parts, flows: Flows::ALL, is_certain: false })
}

fn way_to_pods_on(node: u8) -> Vec<Part> {
    vec![Part::ForwardChain(node), Part::ForwardingSwitch(node), Part::RouteBackFrom(node), Part::TunnelEnd(node)]
}

fn parts(cluster: &ModelCluster, hop: &PathHop) -> Vec<Part> {
    use Part::*;
    let node = (0..cluster.shape.nodes).find(|node| hop.node.as_deref() == Some(&node_name(*node)));
    match (hop.hop, node) {
        (HopKind::Pod, _) => vec![CanaryLink],
        (HopKind::Host, _) if hop.name == "host" => vec![HostStack],
        (HopKind::Host, Some(node)) => vec![InputChain(node)],
        (HopKind::Bridge, _) if hop.name == "hairpin" => vec![Hairpin],
        (HopKind::Bridge, _) => vec![Bridge],
        (HopKind::Firewall, _) => vec![ForwardChain(HERE)],
        (HopKind::ServiceNat, _) => Vec::from_iter(hop.address.and_then(|ip| cluster.service_at(ip)).map(ServiceRules)),
        (HopKind::Forwarding, Some(HERE)) => vec![ForwardingSwitch(HERE)],
        (HopKind::Forwarding, Some(node)) => way_to_pods_on(node),
        (HopKind::Route, Some(node)) => vec![RouteTo(node)],
        // The tunnel's packets arrive through the firewall.
        (HopKind::Tunnel, _) if cluster.shape.has_tunnel => vec![PodNetwork, InputChain(HERE)],
        (HopKind::Tunnel, _) => vec![PodNetwork],
        (HopKind::Uplink, _) => vec![Nic(HERE)],
        (HopKind::Network, Some(node)) => vec![WireTo(node), Nic(node), InputChain(node)],
        (HopKind::Backend, _) => match hop.address.and_then(owner) {
            Some(Destination::Replica(node)) => vec![Replica(node)],
            Some(Destination::Canary(node)) => vec![Canary(node)],
            Some(_) => vec![ApiServer],
            None => Vec::new(),
        },
        (HopKind::Upstream, _) => vec![Upstream],
        _ => Vec::new(),
    }
}
