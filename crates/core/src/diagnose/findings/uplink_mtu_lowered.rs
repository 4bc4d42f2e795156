//! The node's uplink no longer takes packets as large as its pods' own.

use super::prelude::*;
use super::shared::addressing::REWRITE;

pub static FINDING: Definition = Definition {
    rank: Rank::BetweenNodes,
    peers: PeerRole::Causes(Reachability::LargeLost),
    checks: &[Check::Peers],
    // A CNI that follows the uplink rewrites its config meanwhile.
    hold: REWRITE,
    explains: &[&mtu_blackhole::FINDING],
    reads: &[Source::Links, Source::Node, Source::CniConfig, Source::Canary],
    raise,
    extent: Extent::Partial,
    ..Definition::named("uplink-mtu-lowered")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let (Some(uplink), Some(pods), Some(was)) = (view.widest_uplink(), view.pod_mtu(), view.history.fitting_uplink_mtu)
    else {
        return Vec::new();
    };
    let (name, now) = (&uplink.name, uplink.mtu);
    if now >= pods || was < pods {
        return Vec::new();
    }
    let broken = [Hop::Uplink.drops(Flows { only_large: true, ..Flows::ALL })];
    // Path MTU discovery often makes up for it.
    let is_lost_for_its_size = |probe: &ProbeResult| {
        matches!(probe.learnt, Some(Learnt::PathMtu { .. }))
            || matches!(probe.reason(), Some(Reason::Tls | Reason::NoReply))
    };
    let is_felt = view.explained_by(&broken).dead().filter(is_lost_for_its_size).any();
    let harm = if is_felt { "vanish" } else { "may be lost" };
    let summary =
        format!("The MTU of the uplink {name} has gone from {was} to {now}, so pods' full-size packets {harm}.");
    let suspicion = Suspicion::critical_if(is_felt, summary)
        .fact(Fact::about(Setting::Link(name.clone()), format!("the MTU of {name} is {now}, and pods' is {pods}")))
        .next_steps([
            step("Compare the uplink here and on a sound node.").command(format!("ip link show {}", shell_word(name))),
            step(format!("Set its MTU back to {was}, or lower the CNI's and recreate the pods.")),
        ])
        .breaks(broken.into_iter().filter(|_| is_felt));
    vec![suspicion.hurts_peers_if(is_felt)]
}
