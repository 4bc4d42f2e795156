//! Another machine answers for a node's address, or two Nodes claim one address.

use super::prelude::*;
use super::shared::peers::known_nodes;
use crate::analysis::claims::Collision;
use crate::analysis::taken::Taken;
use crate::analysis::{claims, neighbours, taken};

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
    let taken = taken::from_others(view);
    for peer in view.cluster.peers.items().iter().map(|peer| &peer.node) {
        let in_family = |family: Family| {
            let is_this = |it: &&Taken| Family::of(it.address) == family && peer.addresses.contains(&it.address);
            match taken.iter().find(is_this) {
                Some(taken) => held_here(view, peer, taken),
                None => answered_by_another(view, peer, family),
            }
        };
        if !collisions.iter().any(|collision| collision.involves(&peer.name)) {
            suspicions.extend(Family::ALL.into_iter().filter_map(in_family));
        }
    }
    suspicions
}

fn pods_on<'a>(view: &View<'a>, node: &str) -> Probes<'a> {
    view.probes.of(&[Peer]).from(Vantage::Pod).on_node(node)
}

/// A Node that is Ready may have been switched off. One whose canary answers has not.
fn is_on(view: &View, node: &str) -> bool {
    node == view.node || pods_on(view, node).over(Protocol::Udp).any_passed()
}

fn claimed_twice<'a>(view: &View<'a>, collision: &Collision) -> Suspicion<'a> {
    let family = collision.family;
    let reached_there = |node: &&&Node| taken::main_addresses(node).any(|ip| Some(ip) == collision.address);
    let is_certain = collision.nodes.iter().filter(reached_there).filter(|node| is_on(view, &node.name)).count() > 1;
    let others = || collision.nodes.iter().filter(|node| node.name != view.node).map(|node| &node.name);
    // The routes to pods need not go by the Nodes' addresses.
    let spares_pods = is_certain && others().all(|node| pods_on(view, node).family(family).silent().none());
    let far = if spares_pods { Hop::FarHost } else { Hop::Network };
    let own = (collision.involves(&view.node) && !spares_pods).then(|| Hop::Uplink.has(Effect::DropsAtTimes, family));
    let hops: Vec<Break> = others().map(|node| far(Machine::node(node)).spoils(family)).chain(own).collect();
    let is_felt = is_certain || view.hurts(&view.explained_by(&hops).dead());
    let is_local = collision.address.filter(|address| view.routes_to_itself(*address));
    Suspicion::critical_if(is_certain, collision.summary.as_str())
        .critical_when(Escalation::Felt)
        .family(family)
        .subject(collision.subject())
        .facts(collision.evidence.iter().map(String::as_str))
        .facts(is_local.map(|address| format!("what this node sends to {address} never leaves it")))
        .next_steps(collision.next_steps(FINDING.id))
        .hold((!is_felt).then_some(STAYS_READY))
        .breaks(hops)
        .extends_to(is_local.map(|address| Hop::Backend(address).spoils(family)))
}

/// This node has the peer's address, though its Node does not say so.
fn held_here<'a>(view: &View<'a>, peer: &Node, taken: &Taken) -> Option<Suspicion<'a>> {
    if taken.is_a_services() {
        return None;
    }
    let (address, name, family) = (taken.address, &peer.name, Family::of(taken.address));
    let place = taken.link.map_or("a local route".into(), |link| link.name.to_string());
    let summary = in_family(family, |ip| {
        format!("This node has {name}'s {ip} address too, so its traffic for {name} stays here.")
    });
    let hops = [Hop::FarHost(Machine::node(name)).spoils(family)];
    let is_felt = is_on(view, name) || view.hurts(&view.explained_by(&hops).dead());
    let suspicion = Suspicion::critical(summary)
        .family(family)
        .subject(name)
        .fact(format!("{address} is local here, on {place}"))
        .next_steps([
            step("See where this node has the address.")
                .command(format!("ip address show to {address}; ip route get {address}")),
            step("Find what put it there, such as a floating address or a link that every machine has alike."),
        ])
        .hold((!is_felt).then_some(STAYS_READY))
        .breaks(hops)
        .extends_to([Hop::Network(Machine::node(name)).spoils(family)]);
    Some(suspicion)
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
