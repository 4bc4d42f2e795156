//! A Service has a node's address, which the Service proxy makes local on every node.

use super::prelude::*;
use crate::analysis::taken::{self, Taken};
use crate::model::TenantName;

pub static FINDING: Definition = Definition {
    rank: Rank::Addressing,
    scope: Scope::Cluster,
    checks: &[Check::Peers],
    explains: &[&node_address_duplicate::FINDING],
    reads: &[Source::Links],
    raise,
    ..Definition::named("service-takes-node-address")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let others = taken::from_others(view).into_iter().filter(Taken::is_a_services).map(|it| of_another(&it));
    let mut suspicions: Vec<Suspicion> = others.collect();
    suspicions.extend(taken::own_in_doubt(view).into_iter().filter_map(|address| of_this_node(view, address)));
    suspicions.dedup_by(|one, other| (one.family, &one.subject) == (other.family, &other.subject));
    suspicions
}

fn of_another<'a>(taken: &Taken) -> Suspicion<'a> {
    let Taken { address, node, link, service, .. } = *taken;
    let (family, name) = (Family::of(address), node.map(|node| node.name.as_str()));
    let machine = name.map_or(Machine::At(address), Machine::node);
    let place = link.map_or("a local route".into(), |link| link.name.to_string());
    let is_down = node.filter(|node| !node.ready).map(|node| {
        format!("{} is not Ready, which follows from this; if it is gone for good, delete its Node", node.name)
    });
    about(name, address, service)
        .fact(format!("{address} is local here, on {place}, so what is sent to it never leaves this node"))
        .facts(is_down)
        .breaks([Hop::FarHost(machine.clone()), Hop::Backend(address)].map(|hop| hop.spoils(family)))
        // This node also ignores its ARP requests and its tunnel's packets, which come from that address.
        .extends_to([Hop::Network(machine).spoils(family)])
}

/// Newer proxies leave a node's own address off their link, so then only the Service shows it.
fn of_this_node<'a>(view: &View<'a>, address: IpAddr) -> Option<Suspicion<'a>> {
    let (family, service) = (Family::of(address), view.cluster.owners.services.get(&address));
    let link = view.ipvs_link()?;
    let sign = match taken::proxy_holds(view, address) {
        true => format!("this node's own address is also on {}", link.name),
        false => service.map(|_| format!("the proxy keeps Services' addresses on {}", link.name))?,
    };
    let lost = view.remote().family(family).from(Vantage::Host).of(&[Peer, ApiEndpoint]).silent();
    let suspicion = about(Some(&view.node), address, service)
        .fact(format!("{sign}, so every other node takes {address} for its own and cannot answer"))
        .facts(view.quote(&lost))
        .breaks([Hop::Uplink.has(Effect::DropsAtTimes, family)])
        .shown_by(lost);
    Some(suspicion.hurts_peers())
}

fn about<'a>(node: Option<&str>, address: IpAddr, service: Option<&TenantName>) -> Suspicion<'a> {
    let family = Family::of(address);
    let who = service.map_or("A Service".into(), |name| format!("The Service {name}"));
    let whom = node.unwrap_or("an API server");
    let summary =
        in_family(family, |ip| format!("{who} has taken {whom}'s {ip} address, so other nodes cannot reach it there."));
    Suspicion::critical(summary).family(family).subject(node.unwrap_or_default()).next_steps([
        step("Find the Service that has the address as its external IP.")
            .command(format!("kubectl get services -A | grep -wF {address}")),
        step("Take the address out of its externalIPs, or out of its load balancer's pool.").runbook(FINDING.id),
    ])
}
