//! The service network's probes: each ClusterIP beside what stands behind it.

use std::net::SocketAddr;

use super::{Cadence, Plan, probe_of};
use crate::model::ProbeKind::*;
use crate::model::{Family, ProbeResult, Protocol, Vantage};
use crate::request::ProbeAction;

/// Each vantage shakes hands once in this many rounds: three a minute together, at the default interval.
const HANDSHAKE_ROUNDS: usize = 8;
/// kube-proxy needs a moment to point the Service at a new canary.
const CANARY_SETTLING_SECONDS: u64 = 8;

pub fn plan(plan: &mut Plan) {
    api(plan);
    balancers(plan);
    canary(plan);
}

fn api(plan: &mut Plan) {
    let snapshot = plan.snapshot;
    let Some(address) = snapshot.cluster.api.service else { return };
    let servers = &snapshot.cluster.api.servers;
    let vantages = plan.vantages(Family::of(address.ip()));
    for (index, vantage) in vantages.iter().copied().enumerate() {
        plan.add(
            probe_of(ApiService, vantage, Protocol::Tcp, address, None),
            ProbeAction::Connect { address },
            Cadence::ALWAYS,
        );
        let handshake = ProbeAction::ApiHandshake { address, judge: servers.is_empty() };
        let cadence = Cadence::every(HANDSHAKE_ROUNDS, index * HANDSHAKE_ROUNDS / 2);
        plan.add(probe_of(ApiService, vantage, Protocol::Https, address, None), handshake, cadence);
    }
    for (turn, server) in servers.iter().copied().enumerate() {
        let node = snapshot.node_with(server.ip());
        let ready = ProbeAction::ApiReady { address: server, service: address.ip() };
        plan.add(
            probe_of(ApiEndpoint, Vantage::Host, Protocol::Https, server, node),
            ready,
            Cadence::every(servers.len(), turn),
        );
        // Until the API lists its servers, the one known may be this node's own way to it, which pods do not share.
        let serves_pods = !server.ip().is_loopback() && server.is_ipv4() == address.is_ipv4();
        for vantage in vantages.iter().copied().filter(|vantage| *vantage == Vantage::Host || serves_pods) {
            let cadence = Cadence::every(6 * servers.len(), 6 * turn + 1);
            plan.add(
                probe_of(ApiEndpoint, vantage, Protocol::Tcp, server, node),
                ProbeAction::Connect { address: server },
                cadence,
            );
        }
    }
}

fn balancers(plan: &mut Plan) {
    let api = &plan.snapshot.cluster.api;
    let Some(service) = api.service else { return };
    for address in api.balancers.iter().copied().filter(|address| !api.servers.contains(address)) {
        let id = |protocol| probe_of(ApiBalancer, Vantage::Host, protocol, address, None);
        plan.add(id(Protocol::Tcp), ProbeAction::Connect { address }, Cadence::ALWAYS);
        let has_stopped = |it: &ProbeResult| it.id == id(Protocol::Https) && it.ever_passed && !it.passed();
        let is_in_doubt = plan.snapshot.probes.iter().any(has_stopped);
        let cadence = if is_in_doubt { Cadence::ALWAYS } else { Cadence::every(HANDSHAKE_ROUNDS, 2) };
        plan.add(id(Protocol::Https), ProbeAction::ApiReady { address, service: service.ip() }, cadence);
    }
}

fn canary(plan: &mut Plan) {
    let snapshot = plan.snapshot;
    let (Some(canary), Some(service)) = (snapshot.canary.pod(), snapshot.canary_service()) else { return };
    let is_ready = snapshot.cluster.pods.get().is_none_or(|pods| {
        pods.iter().any(|pod| {
            pod.canary && pod.ready && !pod.terminating && pod.addresses.iter().any(|ip| canary.addresses.contains(ip))
        })
    });
    if !is_ready || canary.age_seconds < CANARY_SETTLING_SECONDS {
        return;
    }
    let port = plan.context.responder_port;
    for own in &canary.addresses {
        let Some(cluster_ip) = service.addresses.iter().find(|ip| Family::of(**ip) == Family::of(*own)) else {
            continue;
        };
        let (address, own) = (SocketAddr::new(*cluster_ip, port), SocketAddr::new(*own, port));
        let vantages = plan.vantages(Family::of(own.ip()));
        for vantage in vantages.iter().copied() {
            let echo = ProbeAction::Echo { address, protocol: Protocol::Udp };
            plan.add(probe_of(CanaryService, vantage, Protocol::Udp, address, None), echo, Cadence::ALWAYS);
        }
        if !vantages.is_empty() {
            let id = probe_of(CanaryPod, Vantage::Host, Protocol::Udp, own, Some(&snapshot.node));
            plan.add(id, ProbeAction::Echo { address: own, protocol: Protocol::Udp }, Cadence::InTrouble);
        }
    }
}
