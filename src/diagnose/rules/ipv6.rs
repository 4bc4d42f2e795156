//! IPv6 on the node itself.

use ipnetwork::IpNetwork;

use crate::diagnose::case::Case;
use crate::diagnose::rule::{Rule, Suspicion};
use crate::model::{Check, Family, Link, Observed, ProbeKind, RouteLookup};

pub static IPV6_DISABLED: Rule = Rule {
    id: "ipv6-disabled",
    checks: &[Check::Dualstack],
    explains: &["node-isolated"],
    causes: &[
        "pool-cidr-mismatch",
        "ipv6-default-route-lost",
        "node-address-family-missing",
        "pod-address-family-missing",
        "cni-not-ready",
        "canary-missing",
    ],
    suspect: ipv6_disabled,
    ..Rule::USUAL
};

fn ipv6_disabled<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    const ALL: &str = "net.ipv6.conf.all.disable_ipv6";
    if !case.expected_families().contains(&Family::Ipv6) {
        return Vec::new();
    }
    // A second uplink may well be IPv4-only.
    let node_has_ipv6 = case.uplinks().any(|link| link.addresses_in(Family::Ipv6).next().is_some());
    let links = case.uplinks().filter(|_| !node_has_ipv6).chain(case.pod_bridge());
    let per_link = links.map(|link| format!("net.ipv6.conf.{}.disable_ipv6", link.name));
    let keys: Vec<String> = (!node_has_ipv6)
        .then(|| ALL.to_owned())
        .into_iter()
        .chain(per_link)
        .filter(|key| case.sysctl(key) == Some(1))
        .collect();
    let suspicion = Suspicion::critical("The cluster uses IPv6, but it is disabled on this node.");
    let suspicion = match keys.first() {
        Some(key) => suspicion.facts(keys.iter().map(|key| format!("{key} is 1"))).next_step(format!(
            "sysctl -w {key}=0, restore the addresses and routes that it removed, then find what set it"
        )),
        None if matches!(case.host.sysctls.get(ALL), Some(Observed::NotApplicable(_))) => suspicion
            .fact("the kernel has no IPv6 settings")
            .next_step("remove ipv6.disable=1 from the kernel command line and reboot"),
        None => return Vec::new(),
    };
    let failures = case.path_failures(Family::Ipv6);
    vec![suspicion.family(Family::Ipv6).facts(case.quote(&failures)).covers(failures).hurts_peers()]
}

pub static IPV6_ADDRESS_DUPLICATE: Rule = Rule {
    id: "ipv6-address-duplicate",
    checks: &[Check::Dualstack],
    explains: &["node-isolated"],
    causes: &["node-address-family-missing"],
    suspect: ipv6_address_duplicate,
    ..Rule::USUAL
};

fn ipv6_address_duplicate<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let duplicates: Vec<(&Link, IpNetwork)> = case
        .uplinks()
        .chain(case.pod_bridge())
        .flat_map(|link| {
            link.addresses.iter().filter(|address| address.duplicate).map(move |address| (link, address.cidr))
        })
        .collect();
    let Some((link, address)) = duplicates.first() else { return Vec::new() };
    let failures = case.path_failures(Family::Ipv6);
    let suspicion = Suspicion::critical_if(
        case.hurts(&failures),
        format!("{} is in use on another machine, so this node cannot use it.", address.ip()),
    )
    .family(Family::Ipv6)
    .facts(
        duplicates
            .iter()
            .take(4)
            .map(|(link, address)| format!("{address} on {} failed duplicate address detection", link.name)),
    )
    .facts(case.quote(&failures))
    .next_step(format!(
        "ip -6 addr show dev {} dadfailed; take the address off the other machine, then remove and add it here",
        link.name
    ))
    .covers(failures);
    vec![suspicion.hurts_peers()]
}

pub static IPV6_DEFAULT_ROUTE_LOST: Rule = Rule {
    id: "ipv6-default-route-lost",
    checks: &[Check::Dualstack],
    explains: &["service-route-missing", "pod-route-missing"],
    suspect: ipv6_default_route_lost,
    ..Rule::USUAL
};

fn ipv6_default_route_lost<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let lacks_route =
        case.host.default_routes.get().is_some_and(|routes| routes.iter().all(|route| route.destination.is_ipv4()));
    let forwards = case.sysctl("net.ipv6.conf.all.forwarding") == Some(1);
    let accept_ra = |link: &Link| format!("net.ipv6.conf.{}.accept_ra", link.name);
    let uplink = case
        .uplinks()
        .find(|link| link.addresses_in(Family::Ipv6).next().is_some() && case.sysctl(&accept_ra(link)) == Some(1));
    let Some(uplink) = uplink.filter(|_| lacks_route && forwards && case.expected_families().contains(&Family::Ipv6))
    else {
        return Vec::new();
    };
    let unrouted = case.path_failures(Family::Ipv6).filter(|probe| {
        probe.id.kind == ProbeKind::DnsUpstream || matches!(case.route_of(probe), Some(RouteLookup::Unusable(_)))
    });
    let key = accept_ra(uplink);
    let suspicion = Suspicion::critical_if(
        case.hurts(&unrouted),
        "This node has no IPv6 default route, and ignores the router advertisements that would restore it.",
    )
    .family(Family::Ipv6)
    .fact(format!("{key} is 1 and net.ipv6.conf.all.forwarding is 1; a forwarding node needs accept_ra 2"))
    .facts(case.quote(&unrouted))
    .next_step(format!(
        "sysctl -w {key}=2, or add a static route: ip -6 route add default via GATEWAY dev {}",
        uplink.name
    ))
    .covers(unrouted);
    vec![suspicion]
}
