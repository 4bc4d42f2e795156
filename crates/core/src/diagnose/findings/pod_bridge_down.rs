//! The bridge that this node's pods are plugged into is down, or gone.

use super::prelude::*;
use crate::analysis::next_pod;

pub static FINDING: Definition = Definition {
    rank: Rank::Addressing,
    peers: PeerRole::Causes(Reachability::PodsLost),
    ownership: Ownership::ThisNodes,
    checks: &[Check::Service],
    explains: &[
        &node_isolated::FINDING,
        &route_diverted::FINDING,
        &ip_forwarding_off::FINDING,
        &pod_route_missing::FINDING,
    ],
    reads: &[Source::CniConfig, Source::Links],
    raise,
    ..Definition::named("pod-bridge-down")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let Some(name) = view.network().and_then(|network| network.bridge.as_deref()) else { return Vec::new() };
    let has_pods = view.live_pods().any(|pod| !pod.addresses.is_empty());
    let (state, fact) = match view.pod_bridge() {
        Some(bridge) if !bridge.up && bridge.ports > 0 => {
            ("down", format!("{name} is down, with {}", count(bridge.ports, "port", "ports")))
        }
        None if view.host.links.get().is_some() && has_pods && pods_have_lost_it(view) => {
            ("gone", format!("the CNI config names {name}, and the node has no such link"))
        }
        _ => return Vec::new(),
    };
    let suspicion = Suspicion::critical_if(has_pods, format!("Pods on this node reach nothing: {name} is {state}."))
        .critical_when(Escalation::Felt)
        .fact(Fact::about(Setting::Link(name.into()), fact))
        .next_steps([steps::list_bridges(), step("Bring it back as the runbook shows.").runbook(FINDING.id)])
        .breaks([Hop::Bridge.drops(Flows::ALL)]);
    vec![suspicion.hurts_peers()]
}

/// A bridge is also missing until the first pod starts with a config that names it.
fn pods_have_lost_it(view: &View) -> bool {
    let from_pods = view.probes.from(Vantage::Pod);
    from_pods.of(&[ApiService, DnsService]).over(Protocol::Tcp).silent().any()
        && from_pods.of(&[DnsService, DnsNameserver]).over(Protocol::Udp).reached().none()
        && next_pod::difference(view).is_none()
}
