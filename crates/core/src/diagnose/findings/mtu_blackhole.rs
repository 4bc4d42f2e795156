//! Small packets reach a peer, and full-size ones vanish.

use super::prelude::*;
use super::shared::peers::{groups, on_nodes, sole, way_to};

pub static FINDING: Definition = Definition {
    rank: Rank::BetweenNodes,
    peers: PeerRole::Sees(Reachability::LargeLost),
    checks: &[Check::Peers],
    explains: &[&apiserver_unreachable::FINDING],
    traced: Some(SummaryEdit::Added),
    raise,
    extent: Extent::Partial,
    ..Definition::named("mtu-blackhole")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let vanishing = view.probes.of(&[PeerMtu]).dead().filter(|probe| sizes(probe).is_some());
    // Size rarely depends on the family, so the two are judged apart only where they differ.
    if vanishing.family(Family::Ipv4).nodes() == vanishing.family(Family::Ipv6).nodes() {
        return raise_in(view, None);
    }
    Family::ALL.into_iter().flat_map(|family| raise_in(view, Some(family))).collect()
}

fn sizes(probe: &ProbeResult) -> Option<(u32, u32)> {
    match probe.learnt {
        Some(Learnt::PathMtu { tried, largest }) => Some((largest, tried)),
        _ => None,
    }
}

fn raise_in<'a>(view: &View<'a>, family: Option<Family>) -> Vec<Suspicion<'a>> {
    let probes = view.probes.of(&[PeerMtu]).filter(|probe| family.is_none() || probe.id.family == family);
    let vanishing = probes.dead().filter(|probe| sizes(probe).is_some());
    // A pass from before the fault would make this node's own fault look like one peer's.
    let began = vanishing.iter().filter_map(|probe| probe.failing_since).min();
    if probes.iter().any(|probe| Some(probe.at) < began) {
        return Vec::new();
    }
    let is_everyone = probes.filter(ProbeResult::passed).nodes().is_subset(&vanishing.nodes());
    let suspicion = |nodes: Vec<&str>| {
        let failing = on_nodes(&vanishing, &nodes);
        let (largest, _) = failing.iter().filter_map(sizes).min()?;
        let fact = |probe: &ProbeResult| {
            let (largest, tried) = sizes(probe)?;
            let from = if probe.id.vantage == Vantage::Pod { "a pod" } else { "the host" };
            Some(format!(
                "from {from} to {} on {}: {tried} bytes vanish, {largest} pass",
                probe.ip()?,
                probe.id.node.as_deref()?
            ))
        };
        let pod_mtu = view.canary.pod().and_then(|canary| canary.mtu).map(|mtu| format!("pods' MTU is {mtu}"));
        let uplinks = view.uplinks().take(2).map(|link| format!("the MTU of {} is {}", link.name, link.mtu));
        let large = Flows { only_large: true, ..family.into() };
        let breaks = way_to(&nodes, is_everyone, Effect::Drops, large);
        // A TLS handshake is the first thing to need a full-size packet.
        let stalled =
            view.explained_by(&breaks).of(&[ApiEndpoint, ApiService]).because(&[Reason::Tls, Reason::NoReply]);
        let summary = format!(
            "Packets larger than {largest} bytes vanish between this node and {}, so connections open and then hang.",
            list(&nodes, 3)
        );
        let suspicion = Suspicion::critical_if(is_everyone || stalled.any(), summary)
            .family(family)
            .subject(sole(&nodes))
            .facts(failing.iter().filter_map(fact).take(4).map(Fact::Probe))
            .facts(pod_mtu.into_iter().chain(uplinks))
            .next_steps([
                step("On both nodes, read the links' MTUs.").command("ip link"),
                step("Raise the MTU of the links and switch ports on the way."),
                step(format!("Or lower the CNI's MTU to {largest}, and recreate the pods.")),
            ])
            .shown_by(failing)
            .suspects(breaks);
        Some(suspicion)
    };
    groups(vanishing.nodes(), is_everyone).into_iter().filter_map(suspicion).collect()
}
