//! What the findings about other nodes share.

use crate::diagnose::findings::prelude::*;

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
