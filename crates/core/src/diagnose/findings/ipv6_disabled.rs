//! IPv6 is switched off on a node that needs it.

use super::prelude::*;

pub static FINDING: Definition = Definition {
    rank: Rank::Kernel,
    peers: PeerRole::Causes(Reachability::Lost),
    ownership: Ownership::ThisNodes,
    checks: &[Check::Dualstack],
    explains: &[&node_isolated::FINDING],
    causes: &[
        &pool_cidr_mismatch::FINDING,
        &ipv6_default_route_lost::FINDING,
        &node_address_family_missing::FINDING,
        &pod_address_family_missing::FINDING,
        &cni_not_ready::FINDING,
        &canary_missing::FINDING,
    ],
    reads: &[Source::Links, Source::Node],
    raise,
    ..Definition::named("ipv6-disabled")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    const ALL: &str = "net.ipv6.conf.all.disable_ipv6";
    if !view.expected_families().contains(&Family::Ipv6) {
        return Vec::new();
    }
    // A second uplink may well be IPv4-only.
    let node_has_ipv6 = view.uplinks().any(|link| link.addresses_in(Family::Ipv6).next().is_some());
    let links = view.uplinks().filter(|_| !node_has_ipv6).chain(view.pod_bridge());
    let per_link = links.map(|link| format!("net.ipv6.conf.{}.disable_ipv6", link.name));
    let keys: Vec<String> = (!node_has_ipv6)
        .then(|| ALL.to_owned())
        .into_iter()
        .chain(per_link)
        .filter(|key| view.sysctl(key) == Some(1))
        .collect();
    let suspicion = Suspicion::critical("The cluster uses IPv6, but it is disabled on this node.");
    let suspicion = match keys.first() {
        Some(key) => suspicion.facts(keys.iter().map(|key| Fact::sysctl(key, 1))).next_steps([
            steps::read_sysctl(key),
            steps::set_sysctl(key, 1, 0),
            step("Restore the addresses and routes that it removed, and find what set it."),
        ]),
        None if matches!(view.host.sysctls.get(ALL), Some(Observed::NotApplicable(_))) => {
            suspicion.fact("the kernel has no IPv6 settings").next_steps([
                step("Read the kernel's command line.").command("cat /proc/cmdline"),
                step("If it has ipv6.disable=1, take that out. Then drain the node and reboot it."),
            ])
        }
        None => return Vec::new(),
    };
    let hops = if node_has_ipv6 { vec![Hop::Bridge] } else { vec![Hop::Uplink] };
    // The addresses and routes that it removed are missed wherever a packet starts.
    let senders = [Hop::Host, Hop::Pod].into_iter().filter(|_| !node_has_ipv6);
    let suspicion = (suspicion.family(Family::Ipv6).breaks(hops.into_iter().map(|hop| hop.drops(Family::Ipv6))))
        .extends_to(senders.map(|hop| hop.drops(Family::Ipv6)).chain(view.missing_routes(Family::Ipv6)));
    vec![suspicion.hurts_peers()]
}
