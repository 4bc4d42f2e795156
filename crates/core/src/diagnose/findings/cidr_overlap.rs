//! A cluster range collides with the node's own network.

use super::prelude::*;
use super::shared::peers::to_remote_pods;
use crate::analysis::tunnels;
use crate::model::Encapsulation;

pub static FINDING: Definition = Definition {
    rank: Rank::Outside,
    checks: &[Check::Dualstack],
    explains: &[&dns_upstream_failing::FINDING],
    reads: &[Source::Links, Source::Node, Source::ServiceRanges, Source::NodeResolver],
    raise,
    ..Definition::named("cidr-overlap")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let pod_ranges = view.pod_cidrs().iter().filter(|_| !view.ipam_ignores_pod_cidr()).map(|range| ("pod", *range));
    let ranges = pod_ranges.chain(view.cluster.service_cidrs.items().iter().map(|range| ("Service", *range)));
    let networks = host_networks(view);
    let resolvers = view.host.node_resolver.get().map_or(&[][..], |resolver| &resolver.nameservers);
    // Pointing the node at cluster DNS, or at a cache on the node, is deliberate.
    let is_deliberate = |ip: IpAddr| {
        view.dns_service().is_some_and(|dns| dns.addresses.contains(&ip)) || view.link_holding(ip).is_some()
    };
    let suspicion = |(what, range): (&str, IpNetwork)| {
        let overlapping =
            networks.iter().filter(|(_, network)| range.contains(network.ip()) || network.contains(range.ip()));
        let swallowed: Vec<&IpAddr> =
            resolvers.iter().filter(|ip| range.contains(**ip) && !is_deliberate(**ip)).collect();
        let facts: Vec<String> = overlapping
            .map(|(link, network)| format!("{} has {network}", link.name))
            .chain(swallowed.iter().map(|ip| format!("the node's resolver is {ip}")))
            .take(4)
            .collect();
        let upstream = (!swallowed.is_empty()).then(|| Hop::Upstream.drops(Flows::ALL));
        (!facts.is_empty()).then(|| {
            Suspicion::warning(format!(
                "The {what} range {range} overlaps this node's own network, so traffic for one goes to the other."
            ))
            .family(Family::of(range.ip()))
            .subject(range.to_string())
            .facts(facts)
            .next_steps(separate(range.ip(), what))
            .breaks(upstream)
        })
    };
    let by_cluster_ips = Family::ALL.into_iter().filter_map(|family| around_cluster_ips(view, &networks, family));
    ranges.filter_map(suspicion).chain(by_cluster_ips).collect()
}

/// Where the API does not tell the Service range, the ClusterIPs that are known stand in for it.
fn around_cluster_ips<'a>(view: &View<'a>, networks: &[(&Link, IpNetwork)], family: Family) -> Option<Suspicion<'a>> {
    if !matches!(view.cluster.service_cidrs, Observed::NotApplicable(_)) {
        return None;
    }
    let services = [view.dns_service(), view.canary_service()].into_iter().flatten();
    let cluster_ips = view.cluster.api.service.map(|api| api.ip()).into_iter();
    let mut cluster_ips = cluster_ips.chain(services.flat_map(|service| service.addresses.iter().copied()));
    let (ip, link, network) = cluster_ips.find_map(|ip| {
        // A cache or a proxy may hold the ClusterIP itself.
        let around = |(_, network): &&(&Link, IpNetwork)| network.contains(ip) && network.ip() != ip;
        networks.iter().find(around).filter(|_| Family::of(ip) == family).map(|(link, network)| (ip, link, network))
    })?;
    let summary = "The Service range overlaps this node's own network, so traffic for one goes to the other.";
    let suspicion = Suspicion::warning(summary)
        .family(family)
        .fact(format!("{} has {network}, which holds the ClusterIP {ip}", link.name))
        .next_steps(separate(ip, "Service"));
    Some(suspicion)
}

/// The networks that the node is on, without the CNI's and kube-proxy's own devices.
fn host_networks<'a>(view: &'a View) -> Vec<(&'a Link, IpNetwork)> {
    let is_uplink = |link: &Link| view.uplinks().any(|uplink| uplink.index == link.index);
    let is_pod_bridge = |link: &Link| view.pod_bridge().is_some_and(|bridge| bridge.index == link.index);
    let is_cnis = |link: &Link, address: IpNetwork| {
        let lone = address.prefix() == if address.is_ipv4() { 32 } else { 128 };
        let gateway =
            view.pod_cidrs().iter().any(|cidr| cidr.contains(address.ip()) && cidr.prefix() == address.prefix());
        let may_be_pod_bridge = link.kind == "bridge" && view.network().is_none();
        lone || gateway || may_be_pod_bridge || is_cnis_tunnel(view, link, address)
    };
    let links = view.host.links.items().iter().filter(|link| link.up && link.carrier && !is_pod_bridge(link));
    let networks = links.flat_map(|link| link.addresses.iter().map(move |address| (link, address.cidr)));
    let is_idle = |link: &Link| link.kind == "bridge" && link.ports == 0;
    networks.filter(|(link, address)| is_uplink(link) || !(is_cnis(link, *address) || is_idle(link))).collect()
}

/// A program's tunnel may as well be a VPN.
fn is_cnis_tunnel(view: &View, link: &Link, address: IpNetwork) -> bool {
    if link.encapsulation() != Some(Encapsulation::ByProgram) {
        return link.is_tunnel();
    }
    let family = Family::of(address.ip());
    let answers_by_it = |probe: &ProbeResult| probe.ip().and_then(|ip| view.link_toward(ip)) == Some(link);
    tunnels::for_pods(view, family) == Some(&link.name)
        || to_remote_pods(view, family).filter(answers_by_it).any_passed()
}

fn separate(ip: IpAddr, range: &str) -> [NextStep; 2] {
    [
        step("List the routes that cover it.").command(format!("ip route show match {ip}")),
        step(format!("Move the host network or the {range} range.")),
    ]
}
