//! This node has no usable route to another node's pods.

use super::prelude::*;
use super::shared::peers::{groups, machine_answers, node_named, on_nodes, peer_hosts, sole};
use crate::model::Aim;

pub static FINDING: Definition = Definition {
    checks: &[Check::Peers],
    explains: &[&peer_pods_unreachable::FINDING],
    reads: &[Source::Routes],
    raise,
    ..named!("pod-route-missing")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let mut suspicions = Vec::new();
    for family in Family::ALL {
        let pods = to_remote_pods(view, family);
        let telling = pods.of(&[Peer, DnsReplica]);
        let is_unrouted = |node: &&str| {
            let there = telling.on_node(node);
            let hosts = peer_hosts(view, family).on_node(node);
            let node_is_up = hosts.none() || machine_answers(&hosts) || !hosts.ever_passed();
            // Without a route of its own to lose, a mesh port that never answered may simply be filtered.
            let has_worked =
                there.ever_passed() || there.of(&[DnsReplica]).any() || view.history.had_pod_routes.contains(&family);
            let no_way = there.iter().any(|probe| matches!(view.route_of(probe), Some(RouteLookup::Unusable(_))));
            there.all_silent()
                && pods.on_node(node).of(&[CanaryPod]).reached().none()
                && node_is_up
                && (has_worked || no_way)
                && there.all(|probe| view.may_blame(probe) && route_fault(view, probe).is_some())
        };
        for nodes in groups(telling.nodes().into_iter().filter(is_unrouted).collect(), true) {
            let failing = on_nodes(&telling, &nodes);
            let is_same_family = |ip: &IpAddr| Family::of(*ip) == family;
            let by_hand = node_named(view, nodes[0]).and_then(|node| {
                let range = node.pod_cidrs.iter().find(|range| is_same_family(&range.ip()))?;
                Some(format!(
                    "; with direct routes: ip route replace {range} via {}",
                    node.addresses.iter().copied().find(is_same_family)?
                ))
            });
            let suspicion = Suspicion::critical(in_family(family, |ip| {
                format!("This node has no usable {ip} route to the pods on {}.", list(&nodes, 3))
            }))
            .family(family)
            .subject(sole(&nodes))
            .facts(nodes.iter().take(3).filter_map(|node| route_fault(view, failing.on_node(node).first()?)))
            .facts(view.quote(&failing))
            .next_step(format!(
                "restart the CNI's pod on this node, which writes the routes{}",
                by_hand.unwrap_or_default()
            ))
            .shown_by(failing)
            .breaks(on_nodes(&pods, &nodes).addresses().into_iter().map(|ip| Hop::Route(ip).drops(family)));
            suspicions.push(suspicion.hurts_peers());
        }
    }
    suspicions
}

/// What is wrong with the route that this probe takes, if anything.
fn route_fault(view: &View, probe: &ProbeResult) -> Option<String> {
    let (ip, family) = (probe.ip()?, probe.id.family?);
    let route = match view.route_of(probe)? {
        RouteLookup::Local => return Some(format!("{ip} is taken for one of this node's own addresses")),
        RouteLookup::Unusable(why) => return Some(format!("the route lookup for {ip} finds {why}")),
        RouteLookup::Found(route) => route,
    };
    let link = view.host.links.items().iter().find(|link| Some(link.index) == route.link);
    if route.destination.prefix() == 0 {
        // In a cloud the default route is the way to other nodes' pods.
        let had_own = view.history.had_pod_routes.contains(&family);
        let doubt = if had_own { "" } else { "; if the gateway is meant to route pods, the fault is there" };
        let is_usual = !had_own && view.history.default_route_carried_pods.contains(&family);
        return (!is_usual).then(|| format!("only the default route matches {ip}{doubt}"));
    }
    let owner = node_named(view, probe.id.node.as_deref()?)?;
    let is_direct = link.is_some_and(|link| view.uplinks().any(|uplink| uplink.index == link.index));
    let is_for_that_node = owner.pod_cidrs.contains(&route.destination)
        && owner.addresses.iter().any(|address| Family::of(*address) == family);
    let is_link_local = |gateway| matches!(gateway, IpAddr::V6(gateway) if gateway.is_unicast_link_local());
    let gateway = route.gateway.filter(|gateway| {
        is_direct && is_for_that_node && !owner.addresses.contains(gateway) && !is_link_local(*gateway)
    })?;
    Some(format!("{} is routed to {gateway}, which is not an address of {}", route.destination, owner.name))
}

/// The probes that end at another node's pods.
fn to_remote_pods<'a>(view: &View<'a>, family: Family) -> Probes<'a> {
    let is_to_a_pod = |probe: &ProbeResult| {
        matches!((probe.id.kind.traits().aim, probe.id.vantage), (Aim::Pod, _) | (Aim::Peer, Vantage::Pod))
    };
    view.remote().family(family).filter(is_to_a_pod)
}
