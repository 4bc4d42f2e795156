//! Another machine answers for a node's address, or two Nodes claim one address.

use super::prelude::*;
use super::shared::peers::known_nodes;
use crate::analysis::claims::Collision;
use crate::analysis::{claims, neighbours};

pub static FINDING: Definition = Definition {
    rank: Rank::Addressing,
    scope: Scope::Cluster,
    checks: &[Check::Peers],
    explains: &[&node_isolated::FINDING, &apiserver_cert_invalid::FINDING],
    reads: &[Source::Node, Source::Peers],
    raise,
    ..Definition::named("node-address-duplicate")
};

/// A Node that is switched off stays Ready for up to 55 s, while its successor may have its address already.
const STAYS_READY: Duration = Duration::from_secs(60);

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let mut collisions = claims::of_addresses(&known_nodes(view));
    collisions.sort_by_key(|collision| (collision.subject(), collision.family));
    collisions.dedup_by_key(|collision| (collision.subject(), collision.family));
    let mut suspicions: Vec<Suspicion> = collisions.iter().map(|collision| claimed_twice(view, collision)).collect();
    for peer in view.cluster.peers.items().iter().map(|peer| &peer.node) {
        if !collisions.iter().any(|collision| collision.involves(&peer.name)) {
            suspicions.extend(Family::ALL.into_iter().filter_map(|family| answered_by_another(view, peer, family)));
        }
    }
    suspicions
}

fn claimed_twice<'a>(view: &View<'a>, collision: &Collision) -> Suspicion<'a> {
    let family = collision.family;
    let hops = collision.nodes.map(|node| match node.name == view.node {
        true => Hop::Uplink.has(Effect::DropsAtTimes, family),
        false => Hop::Network(Machine::node(&node.name)).spoils(family),
    });
    let is_felt = view.hurts(&view.explained_by(&hops).dead());
    Suspicion::warning(collision.summary.as_str())
        .critical_when(Escalation::Felt)
        .family(family)
        .subject(collision.subject())
        .facts(collision.evidence.iter().map(String::as_str))
        .next_steps(collision.next_steps(FINDING.id))
        .hold((!is_felt).then_some(STAYS_READY))
        .breaks(hops)
}

fn answered_by_another<'a>(view: &View<'a>, peer: &Node, family: Family) -> Option<Suspicion<'a>> {
    let address = peer.addresses.iter().copied().find(|address| Family::of(*address) == family)?;
    let there = view.probes.family(family).on_node(&peer.name);
    let lost = there.of(&[Peer, DnsReplica, ApiEndpoint]).losing().filter(|probe| view.may_blame(probe));
    let began = lost.iter().filter_map(|probe| probe.failing_since).min()?;
    let agent: Vec<&ProbeResult> = there.of(&[Peer]).from(Vantage::Host).iter().collect();
    let signs = neighbours::signs_of_another_machine(view, peer, address, began, &agent);
    if signs.is_empty() {
        return None;
    }
    let name = &peer.name;
    let summary =
        in_family(family, |ip| format!("Another machine answers for {name}'s {ip} address, and takes its traffic."));
    let suspicion = Suspicion::critical(summary)
        .family(family)
        .subject(name)
        .facts(signs)
        .facts(view.quote(&lost))
        .next_steps([
            step("See which MAC this node has for the address.").command(format!("ip neighbour show {address}")),
            step(format!("On {name}, read its own MAC.")).command("ip link"),
            step("Find the other MAC's owner, such as a load balancer whose pool covers the nodes."),
        ])
        .breaks([Hop::Network(Machine::node(name)).spoils(family)])
        .shown_by(lost);
    Some(suspicion)
}
