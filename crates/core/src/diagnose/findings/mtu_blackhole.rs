//! Small packets reach a peer, and full-size ones vanish.

use super::prelude::*;
use super::shared::peers::{groups, on_nodes, sole, way_to};
use crate::analysis::tunnels;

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
        let tunnel = tunnel_at_fault(view, &on_nodes(&probes, &nodes));
        let breaks = match tunnel {
            Some(_) if is_everyone => vec![Hop::PodNetwork.drops(large)],
            Some(_) => nodes.iter().map(|node| Hop::FarPods(Machine::node(node)).drops(large)).collect(),
            None => way_to(&nodes, is_everyone, Effect::Drops, large),
        };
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
            .facts(tunnel.map(|link| blame(link, largest)))
            .next_steps(next_steps(tunnel, largest))
            .shown_by(failing)
            .suspects(breaks);
        Some(suspicion)
    };
    groups(vanishing.nodes(), is_everyone).into_iter().filter_map(suspicion).collect()
}

/// The tunnel that all vanishing packets enter, where the hosts' own full-size packets pass beneath it.
fn tunnel_at_fault<'a>(view: &'a View, probes: &Probes) -> Option<&'a Link> {
    let (hosts, pods) = (probes.from(Vantage::Host), probes.from(Vantage::Pod).dead());
    let tunnel_of = |probe: &ProbeResult| tunnels::toward(view, probe.ip()?);
    let is_beneath_clear = hosts.all_passed() && hosts.nodes().is_superset(&pods.nodes());
    tunnel_of(pods.first()?).filter(|_| is_beneath_clear && pods.all(|probe| tunnel_of(probe).is_some()))
}

fn blame(tunnel: &Link, largest: u32) -> String {
    let (described, mtu) = (tunnels::describe(tunnel), tunnel.mtu);
    let why = match mtu > largest {
        true => "leaves too little room for its headers, or is more than the other end takes",
        false => "is below pods', and no ICMP error tells them so",
    };
    format!("the hosts' own full-size packets pass; the MTU of {described} is {mtu}, which {why}")
}

fn next_steps(tunnel: Option<&Link>, largest: u32) -> Vec<NextStep> {
    let read = step("On both nodes, read the links' MTUs.").command("ip link");
    match tunnel {
        Some(link) if link.mtu > largest => vec![
            read,
            step(format!("On every node, have the MTU of {} and of pods set to {largest} or less.", link.name)),
            step("Recreate the pods, which keep the MTU that they started with."),
        ],
        Some(_) => vec![read, step(format!("Lower the CNI's MTU to {largest}, and recreate the pods."))],
        None => vec![
            read,
            step("Raise the MTU of the links and switch ports on the way."),
            step(format!("Or lower the CNI's MTU to {largest}, and recreate the pods.")),
        ],
    }
}
