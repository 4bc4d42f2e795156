//! Paths that work, but not for every packet.

use super::{groups, on_nodes, sole};
use crate::diagnose::case::Case;
use crate::diagnose::loss::{Loss, seconds_with};
use crate::diagnose::rule::{Rule, Suspicion};
use crate::diagnose::words::{list, span};
use crate::model::ProbeKind::*;
use crate::model::{Check, Learnt, ProbeResult, Protocol, Reason, Vantage};

pub static MTU_BLACKHOLE: Rule = Rule {
    id: "mtu-blackhole",
    checks: &[Check::Peers],
    explains: &["apiserver-unreachable"],
    suspect: mtu_blackhole,
    ..Rule::USUAL
};

fn mtu_blackhole<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let sizes = |probe: &ProbeResult| match probe.learnt {
        Some(Learnt::PathMtu { tried, largest }) => Some((largest, tried)),
        _ => None,
    };
    let probes = case.probes.of(&[PeerMtu]);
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
        let pod_mtu = case.canary.pod().and_then(|canary| canary.mtu).map(|mtu| format!("pods' MTU is {mtu}"));
        let uplinks = case.uplinks().take(2).map(|link| format!("the MTU of {} is {}", link.name, link.mtu));
        // A TLS handshake is the first thing to need a full-size packet.
        let remote_api = case
            .remote()
            .of(&[ApiEndpoint])
            .filter(|probe| is_everyone || on_nodes(&case.probes, &nodes).contains(probe));
        let api = remote_api.and(&case.probes.of(&[ApiService]).filter(|_| remote_api.any()));
        let stalled = api.because(&[Reason::Tls, Reason::NoReply]);
        let summary = format!(
            "Packets larger than {largest} bytes vanish between this node and {}, so connections open and then hang.",
            list(&nodes, 3)
        );
        let suspicion = Suspicion::critical_if(is_everyone || stalled.any(), summary)
            .family(failing.sole_family())
            .subject(sole(&nodes))
            .facts(failing.iter().filter_map(fact).take(4))
            .facts(pod_mtu.into_iter().chain(uplinks))
            .next_step(format!("raise the MTU of the links and switch ports on the way, or lower the CNI's MTU to {largest} and recreate the pods"))
            .shown_by(failing)
            .covers(stalled);
        Some(suspicion)
    };
    groups(vanishing.nodes(), is_everyone).into_iter().filter_map(suspicion).collect()
}

pub static PACKET_LOSS: Rule = Rule {
    id: "packet-loss",
    checks: &[Check::Peers],
    explains: &["dns-lossy"],
    is_rate: true,
    suspect: packet_loss,
    ..Rule::USUAL
};

fn packet_loss<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let peers = case.probes.of(&[Peer]).over(Protocol::Udp);
    let lossy = peers.filter(|probe| !probe.all_failed() && probe.recent.iter().any(|run| run.failed > 0));
    // A stray loss to a second peer does not make one peer's fault this node's own.
    let how_often = |node: &str| seconds_with(&lossy.on_node(node), case.uptime, |run| run.failed).len();
    let worst = lossy.nodes().into_iter().map(how_often).max().unwrap_or_default();
    // Once it is known to be, a peer's lucky spell does not undo that.
    let is_known_as_ours =
        case.history.onsets.iter().any(|onset| onset.id == PACKET_LOSS.id && onset.open && onset.subject.is_empty());
    let least = if is_known_as_ours { 0 } else { worst / 2 };
    let alike = lossy.nodes().into_iter().filter(|node| how_often(node) > least).count();
    let is_everyone = alike * 2 > peers.nodes().len();
    let suspicion = |nodes: Vec<&str>| {
        let probes = on_nodes(&lossy, &nodes);
        let loss = Loss::lasting(&probes, case.uptime)?;
        let through_them = is_everyone || on_nodes(&case.probes.of(&[DnsReplica]), &nodes).any();
        let dns = case
            .probes
            .of(&[DnsService, DnsNameserver, DnsReplica])
            .filter(|probe| through_them && !probe.all_failed());
        let mut suspicion = Suspicion::warning(format!(
            "About {}% of round trips between this node and {} are lost.",
            loss.percent(),
            list(&nodes, 3)
        ))
        .family(probes.sole_family())
        .subject(sole(&nodes))
        .fact(format!("of {} probes in the last {}, {} were lost", loss.sent, span(loss.over), loss.lost))
        .next_step("ip -s link on both nodes, for errors and drops; then check the switch ports between them")
        .shown_by(probes);
        // Loss comes and goes from round to round, so it also accounts for lookups that passed just now.
        suspicion.covers = suspicion.covers.and(&dns);
        Some(suspicion)
    };
    groups(lossy.nodes(), is_everyone).into_iter().filter_map(suspicion).collect()
}
