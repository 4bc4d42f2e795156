//! A forwarding node has lost the default route that routers advertise.

use super::prelude::*;

pub static FINDING: Definition = Definition {
    rank: Rank::Routing,
    ownership: Ownership::ThisNodes,
    checks: &[Check::Dualstack],
    explains: &[&service_route_missing::FINDING, &pod_route_missing::FINDING],
    reads: &[Source::Links, Source::Routes],
    raise,
    ..Definition::named("ipv6-default-route-lost")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let lacks_route =
        view.host.default_routes.get().is_some_and(|routes| routes.iter().all(|route| route.destination.is_ipv4()));
    let forwards = view.sysctl("net.ipv6.conf.all.forwarding") == Some(1);
    let accept_ra = |link: &Link| format!("net.ipv6.conf.{}.accept_ra", link.name);
    let uplink = view
        .uplinks()
        .find(|link| link.addresses_in(Family::Ipv6).next().is_some() && view.sysctl(&accept_ra(link)) == Some(1));
    let Some(uplink) = uplink.filter(|_| lacks_route && forwards && view.expected_families().contains(&Family::Ipv6))
    else {
        return Vec::new();
    };
    let key = accept_ra(uplink);
    let suspicion = Suspicion::warning(
        "This node has no IPv6 default route, and ignores the router advertisements that would restore it.",
    )
    .family(Family::Ipv6)
    .facts([Fact::sysctl(&key, 1), Fact::sysctl("net.ipv6.conf.all.forwarding", 1)])
    .fact("a forwarding node needs accept_ra 2")
    .critical_when(Escalation::Felt)
    .next_steps([
        step("Confirm that there is no default route.").command("ip -6 route show default"),
        step("If there is none, accept router advertisements.").command(format!("sysctl -w {}=2", shell_word(&key))),
        step(format!("Or add a static default route on {}.", uplink.name)),
    ])
    .breaks(view.missing_routes(Family::Ipv6));
    vec![suspicion]
}
