//! What the findings about other nodes share.

use crate::diagnose::findings::prelude::*;
use crate::model::Aim;

pub fn peer_hosts<'a>(view: &View<'a>, family: Family) -> Probes<'a> {
    view.probes.family(family).of(&[Peer]).from(Vantage::Host)
}

/// A refusal comes from the machine itself, whose agent may simply be restarting.
pub fn machine_answers(probes: &Probes) -> bool {
    probes.reached().any() || probes.because(&[Reason::Refused]).any()
}

pub fn node_named<'a>(view: &'a View, name: &str) -> Option<&'a Node> {
    let rechecked = view.cluster.rechecks.values().filter_map(|recheck| recheck.node.as_ref());
    rechecked.chain(view.cluster.peers.items().iter().map(|peer| &peer.node)).find(|node| node.name == name)
}

/// One group for all the nodes where they are all that we see, since the fault is then on our side; else one each.
pub fn groups(failing: BTreeSet<&str>, is_everyone: bool) -> Vec<Vec<&str>> {
    if is_everyone && failing.len() > 1 {
        vec![failing.into_iter().collect()]
    } else {
        failing.into_iter().map(|node| vec![node]).collect()
    }
}

pub fn on_nodes<'a>(probes: &Probes<'a>, nodes: &[&str]) -> Probes<'a> {
    probes.filter(|probe| probe.id.node.as_deref().is_some_and(|node| nodes.contains(&node)))
}

pub fn sole<'a>(nodes: &[&'a str]) -> &'a str {
    if let [node] = nodes { node } else { "" }
}

/// The hop that the ways to these nodes share: the uplink where they are all that we see.
pub fn way_to(nodes: &[&str], is_everyone: bool, effect: Effect, flows: Flows) -> Vec<Break> {
    let networks =
        nodes.iter().filter(|_| !is_everyone || nodes.len() == 1).map(|node| Hop::Network(Machine::node(node)));
    is_everyone.then_some(Hop::Uplink).into_iter().chain(networks).map(|hop| hop.has(effect, flows)).collect()
}

/// Whether finding other nodes' pods is the network's job, as in a VPC, so that this node needs no route for them.
pub fn network_routes_pods(view: &View, family: Family) -> bool {
    let history = &view.history;
    let is_beside_the_node = |probe: &ProbeResult| matches!(view.route_of(probe), Some(RouteLookup::Found(route)) if view.is_uplinks_subnet(route));
    (history.default_route_carried_pods.contains(&family) && !history.had_pod_routes.contains(&family))
        || to_remote_pods(view, family).filter(is_beside_the_node).any_passed()
}

/// What is wrong with the route that this probe takes, if anything.
pub fn route_fault(view: &View, probe: &ProbeResult) -> Option<String> {
    let (ip, family) = (probe.ip()?, probe.id.family?);
    let route = match view.route_of(probe)? {
        RouteLookup::Local => return Some(format!("{ip} is taken for one of this node's own addresses")),
        RouteLookup::Unusable(why) => return Some(format!("the route lookup for {ip} finds {why}")),
        RouteLookup::Found(route) => route,
    };
    if route.destination.prefix() > 0 && view.is_left_to_the_network(route) && network_routes_pods(view, family) {
        return None;
    }
    let link = view.host.links.items().iter().find(|link| Some(link.index) == route.link);
    if route.destination.prefix() == 0 {
        // In a cloud the default route is the way to other nodes' pods.
        let had_own = view.history.had_pod_routes.contains(&family);
        let doubt = if had_own { "" } else { "; if the gateway is meant to route pods, the fault is there" };
        return (!network_routes_pods(view, family)).then(|| format!("only the default route matches {ip}{doubt}"));
    }
    let owner = node_named(view, probe.id.node.as_deref()?)?;
    let is_direct = link.is_some_and(|link| view.uplinks().any(|uplink| uplink.index == link.index));
    let is_for_that_node = owner.pod_cidrs.contains(&route.destination)
        && owner.addresses.iter().any(|address| Family::of(*address) == family);
    let is_link_local = |gateway| matches!(gateway, IpAddr::V6(gateway) if gateway.is_unicast_link_local());
    // A routing daemon may well lead there by way of a router.
    let is_a_router = |gateway| route.learnt && view.node_with(gateway).is_none();
    let gateway = route.gateway.filter(|gateway| {
        let may_lead_there = owner.addresses.contains(gateway) || is_link_local(*gateway) || is_a_router(*gateway);
        is_direct && is_for_that_node && !may_lead_there
    })?;
    Some(format!("{} is routed to {gateway}, which is not an address of {}", route.destination, owner.name))
}

/// The probes that end at another node's pods.
pub fn to_remote_pods<'a>(view: &View<'a>, family: Family) -> Probes<'a> {
    let is_to_a_pod = |probe: &ProbeResult| {
        matches!((probe.id.kind.traits().aim, probe.id.vantage), (Aim::Pod, _) | (Aim::Peer, Vantage::Pod))
    };
    view.remote().family(family).filter(is_to_a_pod)
}

/// This node and its peers, each once.
pub fn known_nodes<'a>(view: &'a View) -> Vec<&'a Node> {
    let peers = view.cluster.peers.items().iter().map(|peer| &peer.node);
    view.own_node().into_iter().chain(peers.filter(|peer| peer.name != view.node)).collect()
}
