//! Another node does not answer at its own address.

use super::prelude::*;
use super::shared::peers::{machine_answers, peer_hosts};

pub static FINDING: Definition = Definition {
    rank: Rank::BetweenNodes,
    peers: PeerRole::Sees(Reachability::Lost),
    checks: &[Check::Peers],
    // A node that is switched off stays Ready for up to 55 s.
    hold: Duration::from_secs(60),
    explains: &[&peer_pods_unreachable::FINDING],
    traced: Some(SummaryEdit::Added),
    takes: Takes::ByHop(takes),
    raise,
    extent: Extent::Total,
    ..Definition::named("peer-node-unreachable")
};

/// Where workloads feel it, or the node is seen to be on, it waits only for the API to hear of a node that is shutting down.
const FELT_HOLD: Duration = Duration::from_secs(2);

fn takes(_: &View, stop: &Stop) -> bool {
    match stop.hop {
        Hop::Network(_) | Hop::FarHost(_) => stop.loses_peers_from(Vantage::Host),
        _ => stop.is_of_the_mesh_port() && !stop.loses_peers_from(Vantage::Pod),
    }
}

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let mut suspicions = Vec::new();
    for family in Family::ALL {
        for stop in view.stops(&FINDING, family) {
            let silent_agents = stop.probes.of(&[Peer]).from(Vantage::Host);
            suspicions.extend(silent_agents.nodes().into_iter().filter_map(|node| suspicion(view, stop, node)));
        }
    }
    suspicions.sort_by(|one, other| (one.family, &one.subject).cmp(&(other.family, &other.subject)));
    suspicions.dedup_by(|one, other| (one.family, &one.subject) == (other.family, &other.subject));
    suspicions
}

fn suspicion<'a>(view: &View<'a>, stop: &Stop<'a>, node: &str) -> Option<Suspicion<'a>> {
    let (family, lost) = (stop.family, stop.probes.on_node(node));
    let hosts = peer_hosts(view, family);
    let only_its_agent = lost.all(|probe| probe.id.kind == Peer && probe.id.vantage == Vantage::Host);
    // A network that lets only one transport through to the mesh's port harms nobody.
    if only_its_agent && machine_answers(&hosts.on_node(node)) {
        return None;
    }
    let is_felt = lost
        .iter()
        .any(|probe| (probe.id.kind.is_essential() || probe.id.kind == TargetEndpoint) && view.may_blame(probe));
    let began = lost.iter().filter_map(|probe| probe.failing_since).max();
    let is_on =
        !only_its_agent && view.probes.on_node(node).iter().any(|probe| probe.passed() && Some(probe.at) > began);
    let over = stop.over();
    let summary = in_family(family, |ip| match only_its_agent {
        true => format!("{node} is Ready, but its own address does not answer this node over {ip}."),
        false => format!("{node} is Ready, but neither it nor its pods answer this node's {ip} packets{over}."),
    });
    let others = hosts.filter(|probe| probe.passed() && probe.id.node.as_deref() != Some(node)).nodes();
    let suspicion = Suspicion::warning(summary)
        .critical_when(Escalation::DnsOrApiLost)
        .family(family)
        .subject(node)
        .facts(view.quote(&lost))
        .fact(match others.is_empty() {
            true => "no other peer answers either, so the fault may be on this node's side".to_owned(),
            false => format!("other nodes answer: {}", list(others, 5)),
        })
        .fact(
            match only_its_agent
                && view.probes.family(family).filter(|probe| !probe.id.kind.is_aside()).on_node(node).any_passed()
            {
                true => format!("other things on {node} answer, so a firewall rule for the mesh port fits too"),
                false => format!("a firewall on {node} fits, as does its being down or cut off"),
            },
        )
        .next_steps([steps::ask_node(node), step("Check the firewall and the network between the two nodes.")])
        .hold((is_felt || is_on).then_some(FELT_HOLD))
        .shown_by(lost)
        .lost_at([stop]);
    Some(suspicion)
}
