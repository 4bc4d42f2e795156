//! A policy rule takes the cluster's traffic away from the main routing table.

use super::prelude::*;
use crate::analysis::tunnels;
use crate::model::{Aim, Diversion, Route};

pub static FINDING: Definition = Definition {
    rank: Rank::Routing,
    peers: PeerRole::Causes(Reachability::PodsLost),
    ownership: Ownership::ThisNodes,
    checks: &[Check::Peers],
    explains: &[&node_isolated::FINDING, &rp_filter_drops::FINDING],
    reads: &[Source::Routes, Source::PolicyRules],
    raise,
    extent: Extent::Total,
    ..Definition::named("route-diverted")
};

/// The links that CNIs themselves reach by a rule, for encryption.
const CNIS_OWN: [&str; 3] = ["wireguard.cali", "wg-v6.cali", "cilium_wg0"];

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    Family::ALL.into_iter().filter_map(|family| suspicion(view, family)).collect()
}

fn suspicion<'a>(view: &View<'a>, family: Family) -> Option<Suspicion<'a>> {
    let mut by_rule: BTreeMap<(u32, &str), Vec<&Diversion>> = BTreeMap::new();
    for diversion in view.host.routing.diversions.items() {
        if Family::of(diversion.address) == family && !is_the_cnis(view, diversion) {
            by_rule.entry((diversion.priority, &diversion.rule)).or_default().push(diversion);
        }
    }
    let diversions: Vec<&Diversion> =
        by_rule.into_values().filter(|of_one_rule| leads_nowhere(&caught(view, of_one_rule))).flatten().collect();
    let lost = caught(view, &diversions).silent();
    let is_lost = |diversion: &&&Diversion| lost.from(diversion.vantage).to(diversion.address).any();
    let example = diversions.iter().find(is_lost)?;

    let (priority, address) = (example.priority, example.address);
    let (fate, found) = match (example.table, &example.taken) {
        (Some(table), Some(route)) => {
            (format!("sends it into {}", link_name(view, route)), format!("table {table} has {}", spell(view, route)))
        }
        (Some(table), None) => ("discards it".into(), format!("table {table} has a route that discards")),
        (None, _) => ("discards it".into(), "the rule itself discards".into()),
    };
    let summary = in_family(family, |ip| {
        format!("Cluster traffic over {ip} misses the main routing table: a policy rule {fate}.")
    });
    let ip = if family == Family::Ipv4 { "ip -4" } else { "ip -6" };
    let show_table = example.table.map(|table| format!("; {ip} route show table {table}")).unwrap_or_default();
    let route = |diversion: &&Diversion, effect| {
        Hop::Route(diversion.address).has(effect, Flows { vantage: Some(diversion.vantage), ..family.into() })
    };
    // A rule that catches this node's own pods takes their replies away, or what a Service sends back to them.
    let is_canary = |ip: IpAddr| view.canary.pod().is_some_and(|canary| canary.addresses.contains(&ip));
    let replies = diversions.iter().filter(|it| is_canary(it.address)).flat_map(|it| match it.vantage {
        Vantage::Host => [Hop::Forwarding, Hop::Input],
        Vantage::Pod => [Hop::Forwarding, Hop::Hairpin],
    });
    let suspicion = Suspicion::warning(summary)
        .critical_when(Escalation::Felt)
        .family(family)
        .fact(format!("rule {priority}, \"{}\", catches {address} before the main table, and {found}", example.rule))
        .fact(format!("the main table has {}", spell(view, &example.main)))
        .facts(view.quote(&lost))
        .next_steps([
            step("Read the policy rules, and where they lead.").command(format!("{ip} rule{show_table}")),
            step("Leave the main table alone, and have the rule's owner spare the cluster's ranges."),
        ])
        .breaks(diversions.iter().filter(is_lost).map(|diversion| route(diversion, Effect::Drops)))
        .extends_to(diversions.iter().map(|diversion| route(diversion, Effect::DropsAtTimes)))
        .extends_to(replies.map(|hop| hop.has(Effect::DropsAtTimes, family)))
        .shown_by(lost);
    Some(suspicion.hurts_peers())
}

/// Such a rule is the intended way, so what is lost along it is lost further on.
fn is_the_cnis(view: &View, diversion: &Diversion) -> bool {
    let is_pods_tunnel = |route: &Route| {
        let name = link_name(view, route);
        CNIS_OWN.contains(&name) || tunnels::for_pods(view, Family::of(diversion.address)) == Some(name)
    };
    diversion.for_one_pod || diversion.taken.as_ref().is_some_and(is_pods_tunnel)
}

/// The probes that are routed by these very addresses. A Service's are routed by its backend's, and a bridge
/// carries those between this node's pods.
fn caught<'a>(view: &View<'a>, diversions: &[&Diversion]) -> Probes<'a> {
    view.probes.filter(|probe| {
        let is_bridged = probe.id.vantage == Vantage::Pod
            && probe.id.node.as_ref() == Some(&view.node)
            && view.pod_bridge().is_some();
        matches!(probe.id.kind.traits().aim, Aim::Pod | Aim::Machine | Aim::Peer)
            && !is_bridged
            && diversions.iter().any(|it| it.vantage == probe.id.vantage && Some(it.address) == probe.ip())
    })
}

fn leads_nowhere(caught: &Probes) -> bool {
    let lost = caught.silent().filter(|probe| !probe.id.kind.is_informational());
    let Some(began) = lost.iter().filter_map(|probe| probe.failing_since).max() else { return false };
    caught.reached().iter().all(|probe| probe.at < began)
}

fn link_name<'a>(view: &'a View, route: &Route) -> &'a str {
    let link = view.host.links.items().iter().find(|link| Some(link.index) == route.link);
    link.map_or("another link", |link| &link.name)
}

fn spell(view: &View, route: &Route) -> String {
    let via = route.gateway.map(|gateway| format!(" via {gateway}")).unwrap_or_default();
    format!("{}{via} on {}", route.destination, link_name(view, route))
}
