//! The strict reverse path filter drops packets that arrive by another link than this node would answer on.

use super::prelude::*;
use super::shared::peers::{route_fault, to_remote_pods};
use crate::analysis::reverse_path;

pub static FINDING: Definition = Definition {
    rank: Rank::Routing,
    peers: PeerRole::Causes(Reachability::PodsLost),
    checks: &[Check::Peers],
    explains: &[&node_isolated::FINDING],
    reads: &[Source::Links, Source::Routes, Source::ReversePathDrops, Source::RecentPast],
    raise,
    extent: Extent::Total,
    ..Definition::named("rp-filter-drops")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    suspicion(view).into_iter().collect()
}

fn suspicion<'a>(view: &View<'a>) -> Option<Suspicion<'a>> {
    let rise = reverse_path::rise(view)?;
    let other_strict_links = |probe: &ProbeResult| -> Vec<&str> {
        let Some(out) = probe.ip().and_then(|ip| view.link_toward(ip)) else { return Vec::new() };
        let is_other = |name: &&Name| **name != out.name && view.pod_bridge().is_none_or(|it| it.name != **name);
        view.host.routing.strict_links.iter().filter(is_other).map(|name| name.as_str()).collect()
    };
    // Where the route back is itself wrong, the drops follow from that.
    let pods = to_remote_pods(view, Family::Ipv4);
    let is_routed = |probe: &ProbeResult| !pods.contains(probe) || route_fault(view, probe).is_none();
    let timed_out = view.remote().family(Family::Ipv4).dead().because(&[Reason::Timeout]);
    let caught = timed_out.filter(|probe| is_routed(probe) && !other_strict_links(probe).is_empty());
    let lost = caught.filter(|probe| !probe.id.kind.is_informational() && probe.id.kind != PeerMtu);
    let example = lost.first()?;
    let (address, strict) = (example.ip()?, other_strict_links(example));
    let route = |probe: &ProbeResult| {
        let flows = Flows { vantage: Some(probe.id.vantage), ..Family::Ipv4.into() };
        Some(Hop::Route(probe.ip()?).has(Effect::DropsAtTimes, flows))
    };
    let sender = example.id.node.as_deref().unwrap_or("the other machine");
    let suspicion = Suspicion::warning(format!(
        "This node's strict reverse path filter drops IPv4 packets, and the replies from {sender} do not arrive."
    ))
    .critical_when(Escalation::Felt)
    .family(Family::Ipv4)
    .fact(format!(
        "IPReversePathFilter rose by {} in {}, where {} a minute is usual",
        rise.drops,
        span(rise.within),
        rise.usual_per_minute
    ))
    .fact(format!(
        "the route to {address} leaves by {}, so what comes from there is dropped on {}, where rp_filter is 1",
        view.link_toward(address)?.name,
        list(strict, 4)
    ))
    .facts(view.quote(&lost))
    .next_steps([
        step(format!("Compare the way there with the way back on {sender}."))
            .command(format!("ip route get {address}")),
        step("Make the two use one link, or set rp_filter to 2 on the link where packets arrive."),
    ])
    .breaks(caught.iter().filter_map(route))
    .shown_by(lost);
    Some(suspicion.hurts_peers())
}
