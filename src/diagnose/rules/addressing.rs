//! IPv4 and IPv6 addressing: what the cluster declares against what the node has.

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnetwork::IpNetwork;

use crate::diagnose::case::Case;
use crate::diagnose::rule::{Rule, Suspicion};
use crate::diagnose::words::list;
use crate::model::{Check, Family, Ipam, Link, Observed, ProbeKind, RangeSet, RouteLookup, Vantage};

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

fn families(addresses: impl IntoIterator<Item = IpAddr>) -> BTreeSet<Family> {
    addresses.into_iter().map(Family::of).collect()
}

fn cidr_families(case: &Case) -> BTreeSet<Family> {
    families(case.pod_cidrs().iter().map(IpNetwork::ip))
}

fn ipam_ignores_pod_cidr(case: &Case) -> bool {
    case.network().is_some_and(|network| matches!(network.ipam, Ipam::Other(_)))
}

pub static POD_CIDR_FAMILY_MISSING: Rule = Rule {
    id: "pod-cidr-family-missing",
    checks: &[Check::Dualstack],
    causes: &["pod-address-family-missing"],
    suspect: pod_cidr_family_missing,
    ..Rule::USUAL
};

fn pod_cidr_family_missing<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let present = cidr_families(case);
    if present.is_empty() || ipam_ignores_pod_cidr(case) {
        return Vec::new();
    }
    let suspicion = |family: &Family| {
        Suspicion::warning(format!("The cluster has {family} Services, but this node has no {family} pod CIDR."))
            .family(*family)
            .fact(format!("the Node's pod CIDRs are {}", list(case.pod_cidrs(), 2)))
            .fact(format!("the cluster's Services use {}", list(case.service_families(), 2)))
            .next_step(format!("check --cluster-cidr on kube-controller-manager; pod CIDRs cannot change, so drain {0}, kubectl delete node {0}, and let it register again", case.node))
    };
    case.service_families().difference(&present).map(suspicion).collect()
}

pub static NODE_ADDRESS_FAMILY_MISSING: Rule = Rule {
    id: "node-address-family-missing",
    checks: &[Check::Dualstack],
    suspect: node_address_family_missing,
    ..Rule::USUAL
};

fn node_address_family_missing<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let wanted = cidr_families(case);
    let Some(node) = case.own_node().filter(|node| !node.addresses.is_empty() && wanted.len() == 2) else {
        return Vec::new();
    };
    let suspicion = |family: &Family| {
        Suspicion::warning(format!("This node has an {family} pod CIDR, but no {family} address of its own."))
            .family(*family)
            .fact(format!("the Node's addresses are {}", list(&node.addresses, 4)))
            .fact(format!("its pod CIDRs are {}", list(&node.pod_cidrs, 2)))
            .next_step("give kubelet both addresses, --node-ip=IPV4,IPV6, and restart it")
    };
    wanted.difference(&families(node.addresses.iter().copied())).map(suspicion).collect()
}

pub static POD_ADDRESS_FAMILY_MISSING: Rule = Rule {
    id: "pod-address-family-missing",
    checks: &[Check::Dualstack],
    suspect: pod_address_family_missing,
    ..Rule::USUAL
};

fn pod_address_family_missing<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let wanted = if ipam_ignores_pod_cidr(case) { case.service_families() } else { cidr_families(case) };
    let configured: BTreeSet<Family> = case.range_sets().iter().filter_map(RangeSet::family).collect();
    let suspicion = |family: &Family| {
        let lacks =
            |addresses: &[IpAddr]| !addresses.is_empty() && !families(addresses.iter().copied()).contains(family);
        let pods: Vec<&str> = case
            .live_pods()
            .filter(|pod| !pod.terminating && lacks(&pod.addresses))
            .map(|pod| pod.name.as_str())
            .collect();
        let config = case.network().filter(|_| !configured.is_empty() && !configured.contains(family));
        let canary = case.canary.pod().filter(|canary| lacks(&canary.addresses));
        let facts: Vec<String> = [
            config.map(|network| format!("{} has no {family} range", network.file)),
            (!pods.is_empty()).then(|| format!("pods with no {family} address: {}", list(&pods, 5))),
            canary.map(|canary| format!("the canary has only {}", list(&canary.addresses, 2))),
        ]
        .into_iter()
        .flatten()
        .collect();
        let step = match config {
            Some(network) => format!("add the {family} range to {}, then recreate the pods on this node", network.file),
            None => format!("check that the CNI hands out {family} addresses, then recreate those pods"),
        };
        (!facts.is_empty()).then(|| {
            Suspicion::warning(format!("This node is dual-stack, but pods here get no {family} address."))
                .family(*family)
                .facts(facts)
                .next_step(step)
        })
    };
    wanted.iter().filter(|_| wanted.len() == 2).filter_map(suspicion).collect()
}

pub static FAMILY_ORDER_MISMATCH: Rule =
    Rule { id: "family-order-mismatch", checks: &[Check::Dualstack], suspect: family_order_mismatch, ..Rule::USUAL };

fn family_order_mismatch<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let (Some(api), Some(node)) = (case.cluster.api.service, case.own_node()) else { return Vec::new() };
    let first = Family::of(api.ip());
    let disagrees = |addresses: &[IpAddr]| {
        families(addresses.iter().copied()).len() == 2 && addresses.first().is_some_and(|ip| Family::of(*ip) != first)
    };
    let mut dual_pods = case.live_pods().filter(|pod| pod.addresses.len() > 1).peekable();
    let example = dual_pods.peek().copied();
    // Kubelet reorders pods' addresses one by one, so a few in the old order mean nothing.
    let pod = example.filter(|_| dual_pods.all(|pod| disagrees(&pod.addresses)));
    if case.expected_families().len() < 2 || (!disagrees(&node.addresses) && pod.is_none()) {
        return Vec::new();
    }
    let suspicion = Suspicion::warning(format!("Services put {first} first, but this node or its pods do not."))
        .fact(format!("the kubernetes Service is {}", api.ip()))
        .fact(format!("the Node's addresses are {}", list(&node.addresses, 4)))
        .facts(pod.map(|pod| format!("pod {} has {}", pod.name, list(&pod.addresses, 2))))
        .next_step(format!("put the {first} address first in kubelet's --node-ip, and restart it"));
    vec![suspicion]
}

pub static CIDR_OVERLAP: Rule = Rule {
    id: "cidr-overlap",
    checks: &[Check::Dualstack],
    explains: &["dns-upstream-failing"],
    suspect: cidr_overlap,
    ..Rule::USUAL
};

fn cidr_overlap<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let pod_ranges = case.pod_cidrs().iter().filter(|_| !ipam_ignores_pod_cidr(case)).map(|range| ("pod", *range));
    let ranges = pod_ranges.chain(case.cluster.service_cidrs.items().iter().map(|range| ("Service", *range)));
    let networks = host_networks(case);
    let resolvers = case.host.node_resolver.get().map_or(&[][..], |resolver| &resolver.nameservers);
    // Pointing the node at cluster DNS, or at a cache on the node, is deliberate.
    let is_deliberate = |ip: IpAddr| {
        case.dns_service().is_some_and(|dns| dns.addresses.contains(&ip)) || case.link_holding(ip).is_some()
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
        let upstream = case.probes.of(&[ProbeKind::DnsUpstream]).filter(|probe| {
            !swallowed.is_empty() && probe.id.vantage == Vantage::Pod && case.policy.external_names.is_empty()
        });
        (!facts.is_empty()).then(|| {
            Suspicion::warning(format!(
                "The {what} range {range} overlaps this node's own network, so traffic for one goes to the other."
            ))
            .family(Family::of(range.ip()))
            .subject(range.to_string())
            .facts(facts)
            .next_step(format!("ip route show match {}; move the host network or the {what} range", range.ip()))
            .covers(upstream)
        })
    };
    ranges.filter_map(suspicion).collect()
}

/// The networks that the node is on, without the CNI's and kube-proxy's own devices.
fn host_networks<'a>(case: &'a Case) -> Vec<(&'a Link, IpNetwork)> {
    const TUNNELS: [&str; 5] = ["vxlan", "ipip", "geneve", "wireguard", "ip6tnl"];
    let is_uplink = |link: &Link| case.uplinks().any(|uplink| uplink.index == link.index);
    let is_pod_bridge = |link: &Link| case.pod_bridge().is_some_and(|bridge| bridge.index == link.index);
    let is_cnis = |link: &Link, address: IpNetwork| {
        let lone = address.prefix() == if address.is_ipv4() { 32 } else { 128 };
        let gateway =
            case.pod_cidrs().iter().any(|cidr| cidr.contains(address.ip()) && cidr.prefix() == address.prefix());
        let may_be_pod_bridge = link.kind == "bridge" && case.network().is_none();
        lone || gateway || may_be_pod_bridge || TUNNELS.contains(&link.kind.as_str())
    };
    let links = case.host.links.items().iter().filter(|link| link.up && link.carrier && !is_pod_bridge(link));
    let networks = links.flat_map(|link| link.addresses.iter().map(move |address| (link, address.cidr)));
    let is_idle = |link: &Link| link.kind == "bridge" && link.ports == 0;
    networks.filter(|(link, address)| is_uplink(link) || !(is_cnis(link, *address) || is_idle(link))).collect()
}
