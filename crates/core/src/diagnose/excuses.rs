//! Failures that say nothing of the network, and that findings therefore never see.

use super::findings::kube_proxy_down;
use super::selection::Probes;
use crate::model::ProbeKind::*;
use crate::model::{Family, KUBE_PROXY_METRICS_PORT, Learnt, ProbeResult, Protocol, Reason, Snapshot, Vantage};

pub fn is_excused(snapshot: &Snapshot, all: &Probes, probe: &ProbeResult) -> bool {
    let is_gone = || {
        probe.id.kind != ApiEndpoint
            && probe
                .ip()
                .and_then(|ip| snapshot.cluster.rechecks.get(&ip))
                .is_some_and(|recheck| !recheck.should_answer)
    };
    // The kernel still accepts connections for a frozen responder, which proves the path.
    let responder_is_frozen = || {
        matches!(probe.id.kind, Peer | PeerMtu | CanaryPod)
            && probe.ip().is_some_and(|ip| {
                let echoes = all.of(&[Peer]).filter(|echo| echo.id.node == probe.id.node);
                // Heavy loss, too, lets a connection open and then stall.
                let is_lossy =
                    |echo: &ProbeResult| echo.id.protocol == Protocol::Udp && echo.last_lost_at_random().is_some();
                echoes.to(ip).because(&[Reason::NoReply]).dead().any() && !echoes.iter().any(is_lossy)
            })
    };
    // Its answers to these tries are most likely still to come.
    let responder_stutters = || {
        let unanswered = if probe.id.protocol == Protocol::Udp { Reason::Timeout } else { Reason::NoReply };
        let is_alike =
            |other: &ProbeResult| (other.id.vantage, other.id.address) == (probe.id.vantage, probe.id.address);
        probe.reason() == Some(unanswered)
            && !matches!(probe.learnt, Some(Learnt::PathMtu { .. }))
            && all.iter().any(|other| other.responder_stalled.is_some() && is_alike(other))
    };
    // Workloads fall back on the other family when a name has no address, or no way, in one.
    let family_is_unused = || {
        let same_target = all.of(&[Target]).filter(|other| other.id.name == probe.id.name);
        let resolved = |other: &ProbeResult| !other.failure.as_ref().is_some_and(|failure| failure.resolving);
        let better = |other: &ProbeResult| other.ever_passed || (!resolved(probe) && resolved(other));
        probe.id.kind == Target && probe.id.address.is_none() && !probe.ever_passed && same_target.iter().any(better)
    };
    // It stands in for a health port that a pod has taken, and may be switched off.
    let is_unproven_stand_in = probe.id.kind == KubeProxy
        && probe.last_passed.is_none()
        && !snapshot
            .history
            .onsets
            .iter()
            .any(|onset| onset.id == kube_proxy_down::FINDING.id && onset.stage.is_ongoing())
        && probe.id.address.is_some_and(|address| address.port() == KUBE_PROXY_METRICS_PORT);
    probe.reason() == Some(Reason::Local)
        || is_unproven_stand_in
        || probe.shows_other_proxy()
        || is_gone()
        || responder_is_frozen()
        || responder_stutters()
        || family_is_unused()
        || is_filtered_udp(all, probe)
        || queues_at_a_cache(all, probe)
}

/// dnsmasq serves 20 connections at a time. While those wait for a silent upstream, it takes no more.
fn queues_at_a_cache(all: &Probes, probe: &ProbeResult) -> bool {
    let (DnsNameserver, Protocol::Tcp, Some(ip)) = (probe.id.kind, probe.id.protocol, probe.ip()) else { return false };
    let datagrams = all.to(ip).over(Protocol::Udp);
    datagrams.of(&[DnsNameserver]).all_passed() && datagrams.of(&[DnsUncached]).all(|it| it.ever_passed && !it.passed())
}

/// Whether it is a datagram to the mesh's port on another node, where those have never been answered and TCP is.
pub fn is_filtered_udp(all: &Probes, probe: &ProbeResult) -> bool {
    let is_mesh = matches!(probe.id.kind, Peer | PeerMtu | CanaryPod) && probe.id.protocol == Protocol::Udp;
    let (true, Some(ip), Some(node)) = (is_mesh, probe.ip(), &probe.id.node) else { return false };
    let echoes = all.of(&[Peer]).on_node(node).family(Family::of(ip));
    // A filter of the port would stop the machines' datagrams too. One that also stops a tunnel does harm.
    let is_alike = |udp: &ProbeResult| udp.ip() == Some(ip) || udp.id.vantage == Vantage::Host;
    echoes.over(Protocol::Udp).filter(is_alike).all(|udp| udp.silent() && !udp.ever_passed)
        && echoes.over(Protocol::Tcp).all(|tcp| tcp.ever_passed)
}
