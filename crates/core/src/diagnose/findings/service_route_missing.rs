//! The host has no route that covers the Service range.

use super::prelude::*;
use super::shared::cluster_ips::CLUSTER_IPS;

pub static FINDING: Definition = Definition {
    rank: Rank::Routing,
    ownership: Ownership::ThisNodes,
    checks: &[Check::Service],
    explains: &[&kube_proxy_down::FINDING, &service_rules_stale::FINDING],
    reads: &[Source::Routes],
    raise,
    ..Definition::named("service-route-missing")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let suspicion = |family: Family| {
        let is_unrouted = |probe: &ProbeResult| matches!(view.route_of(probe), Some(RouteLookup::Unusable(_)));
        let services = view.probes.family(family).from(Vantage::Host).of(&CLUSTER_IPS).silent().filter(is_unrouted);
        let probe = services.first()?;
        let (ip, RouteLookup::Unusable(why)) = (probe.ip()?, view.route_of(probe)?) else { return None };
        let range = view.cluster.service_cidrs.items().iter().find(|range| range.contains(ip));
        let add_route = step("Or route the Service range by the uplink.");
        let add_route = match range.zip(view.uplinks().next()) {
            Some((range, uplink)) => {
                add_route.command(format!("ip route add {range} dev {}", shell_word(&uplink.name)))
            }
            None => add_route,
        };
        let suspicion = Suspicion::critical(in_family(family, |ip| {
            format!("The host has no {ip} route for Services, so host-network pods cannot reach them.")
        }))
        .family(family)
        .fact(format!("the route lookup for {ip} finds {why}; the kernel needs one before kube-proxy's rules apply"))
        .facts(view.quote(&services))
        .next_steps([
            step("Look for a route to the Service.").command(format!("ip route get {ip}")),
            step("If there is none, restore the default route."),
            add_route,
        ])
        .shown_by(services)
        // A missing route to some node's pods is a fault of its own.
        .breaks(view.missing_routes(family).into_iter().filter(|broken| !leads_to_a_pod(view, &broken.hop)));
        Some(suspicion)
    };
    Family::ALL.into_iter().filter_map(suspicion).collect()
}

fn leads_to_a_pod(view: &View, route: &Hop) -> bool {
    view.probes.iter().any(|probe| probe.id.node.is_some() && probe.ip().is_some_and(|ip| Hop::Route(ip) == *route))
}
