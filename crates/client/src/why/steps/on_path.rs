//! Which of the flow's connections and lookups an agent's finding lies on.

use nodenet_core::analysis::path::{Connection, End};
use nodenet_core::analysis::policy::Transport;
use nodenet_core::impact::{Certainty, Impact, across};
use nodenet_core::model::{Family, Protocol};

use crate::why::flow::{Flow, FlowEnd, Leg};
use crate::why::report::Concerns;

/// How surely the flow meets a finding of this node, and which of its parts meet it that surely.
pub fn meeting(flow: &Flow, node: &str, impact: &Impact) -> Option<(Certainty, Concerns)> {
    let is_here = |client: &usize| flow.clients[*client].node.as_deref() == Some(node);
    let outside_name = flow.lookup.as_ref().and_then(|lookup| lookup.outside.as_deref());
    let askers = (0..flow.clients.len()).filter(|client| flow.asks_cluster_dns() && is_here(client));
    let lookups = askers.filter_map(|index| {
        let client = &flow.clients[index];
        Some((impact.on_lookup(end(client, client.address_towards(None)), outside_name)?, index, None))
    });
    let legs = flow.legs_through(node).filter_map(|(index, leg)| {
        let met = across(connections(flow, leg).iter().map(|connection| impact.on_connection(connection)))?;
        Some((met, leg.client, Some(index)))
    });
    let met: Vec<_> = lookups.chain(legs).collect();
    // The best connection to try goes from that very node to another, since one within a node crosses least.
    let leaves_its_node = |leg: usize| flow.legs[leg].to.node != flow.clients[flow.legs[leg].client].node;
    let rank = |(certainty, client, leg): &(Certainty, usize, Option<usize>)| {
        (*certainty, leg.is_some_and(leaves_its_node), is_here(client))
    };
    let best = met.iter().map(rank).max()?;
    let mut concerns = Concerns::default();
    for (_, client, leg) in met.iter().filter(|one| rank(one) == best) {
        concerns.clients.insert(*client);
        concerns.legs.extend(*leg);
    }
    Some((best.0, concerns))
}

fn end(end: &FlowEnd, address: Option<std::net::IpAddr>) -> End<'_> {
    End { node: end.node.as_deref(), address, on_pod_network: end.on_pod_network().is_some() || end.is_vacant }
}

/// Several where the family is not known, or where no probe uses the transport.
fn connections<'a>(flow: &'a Flow, leg: &'a Leg) -> Vec<Connection<'a>> {
    let client = &flow.clients[leg.client];
    let families = match leg.address {
        Some(address) => vec![Family::of(address)],
        None if client.addresses.is_empty() => Family::ALL.into(),
        None => client.families(),
    };
    let transports: &[Protocol] = match flow.transport {
        Transport::Tcp => &[Protocol::Tcp],
        Transport::Udp => &[Protocol::Udp],
        Transport::Sctp => &[Protocol::Tcp, Protocol::Udp],
    };
    let connection = |family: Family, transport: Protocol| {
        let in_family = |address: &std::net::IpAddr| Family::of(*address) == family;
        Connection {
            client: end(client, client.addresses.iter().copied().find(in_family)),
            backend: end(&leg.to, leg.address),
            family,
            transport,
            port: leg.port,
            front: flow.fronts.iter().map(|front| front.ip()).find(in_family).filter(|_| flow.is_proxied()),
            entry_node: flow.entry_node.as_deref(),
            is_to_itself: client.is_same_pod(&leg.to),
            is_to_the_api: flow.service.as_ref().is_some_and(|service| service.key() == "default/kubernetes"),
        }
    };
    families.into_iter().flat_map(|family| transports.iter().map(move |over| connection(family, *over))).collect()
}
