//! One of the node's IPv6 addresses failed duplicate address detection.

use super::prelude::*;

pub static FINDING: Definition = Definition {
    rank: Rank::Kernel,
    peers: PeerRole::Causes(Reachability::Lost),
    checks: &[Check::Dualstack],
    explains: &[&node_isolated::FINDING],
    causes: &[&node_address_family_missing::FINDING],
    reads: &[Source::Links],
    raise,
    ..Definition::named("ipv6-address-duplicate")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let duplicates: Vec<(&Link, IpNetwork)> = view
        .uplinks()
        .chain(view.pod_bridge())
        .flat_map(|link| {
            link.addresses.iter().filter(|address| address.duplicate).map(move |address| (link, address.cidr))
        })
        .collect();
    let Some((link, address)) = duplicates.first() else { return Vec::new() };
    let hop = |link: &Link| if view.pod_bridge() == Some(link) { Hop::Bridge } else { Hop::Uplink };
    let suspicion =
        Suspicion::warning(format!("{} is in use on another machine, so this node cannot use it.", address.ip()))
            .critical_when(Escalation::Felt)
            .family(Family::Ipv6)
            .facts(duplicates.iter().take(4).map(|(link, address)| {
                Fact::about(
                    Setting::Address(*address),
                    format!("{address} on {} failed duplicate address detection", link.name),
                )
            }))
            .next_steps([
                step("List the addresses that failed.")
                    .command(format!("ip -6 addr show dev {} dadfailed", shell_word(&link.name))),
                step("Take the address off the other machine. Then remove it here, and add it again."),
            ])
            .breaks(duplicates.iter().map(|(link, _)| hop(link).drops(Family::Ipv6)))
            .extends_to(view.missing_routes(Family::Ipv6));
    vec![suspicion.hurts_peers()]
}
