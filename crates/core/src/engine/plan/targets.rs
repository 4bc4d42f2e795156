//! The probes of the user's own targets.

use std::net::SocketAddr;
use std::time::Duration;

use super::{Cadence, Plan, in_view, probe_of};
use crate::analysis::service::target::{Reach, families, reach};
use crate::model::{Canary, Family, ProbeId, ProbeKind, Protocol, Snapshot, Target, TargetHost, TargetKind, Vantage};
use crate::request::{ProbeAction, TargetRequest};

/// With more targets than this, they take turns.
const TARGETS_A_ROUND: usize = 10;
const ENDPOINTS_IN_VIEW: usize = 3;

pub fn plan(plan: &mut Plan) {
    let snapshot = plan.snapshot;
    let rounds = snapshot.own_targets().count().div_ceil(TARGETS_A_ROUND);
    for (turn, target) in snapshot.own_targets().enumerate() {
        let vantage = match (target.vantage, &snapshot.canary) {
            (Vantage::Pod, Canary::Connected { .. }) => Vantage::Pod,
            (Vantage::Pod, Canary::Absent { .. }) => continue,
            _ => snapshot.own_vantage(),
        };
        let was_slow = snapshot.probes.iter().any(|probe| probe.runs_too_slow() > 0 && probe.id.name == target.name);
        let cadence = if was_slow { Cadence::ALWAYS } else { Cadence::every(rounds, turn) };
        match &target.kind {
            TargetKind::Dns { name } => direct(plan, target, vantage, cadence, &TargetHost::Name(name.clone()), None),
            TargetKind::Tcp { host, port } | TargetKind::Http { host, port, .. } => {
                direct(plan, target, vantage, cadence, host, Some(*port))
            }
            TargetKind::Service { service, port } => through_service(plan, target, vantage, cadence, service, port),
        }
    }
}

pub fn max_latency(snapshot: &Snapshot, id: &ProbeId) -> Option<Duration> {
    matches!(id.kind, ProbeKind::Target | ProbeKind::TargetEndpoint).then_some(())?;
    snapshot.settings.targets.iter().find(|target| target.name == id.name)?.max_latency
}

fn direct(plan: &mut Plan, target: &Target, vantage: Vantage, cadence: Cadence, host: &TargetHost, port: Option<u16>) {
    let (families, address) = match host {
        TargetHost::Address(ip) => (vec![Family::of(*ip)], port.map(|port| SocketAddr::new(*ip, port))),
        TargetHost::Name(_) => (families(plan.snapshot, target), None),
    };
    let (protocol, path) = match &target.kind {
        TargetKind::Http { tls, path, .. } => (if *tls { Protocol::Https } else { Protocol::Http }, Some(path.clone())),
        TargetKind::Dns { .. } => (Protocol::Udp, None),
        _ => (Protocol::Tcp, None),
    };
    let resolver = plan.snapshot.pod_resolver().cloned().unwrap_or_default();
    for family in families {
        let id = ProbeId {
            kind: ProbeKind::Target,
            vantage,
            family: Some(family),
            protocol,
            address,
            name: target.name.clone(),
            node: None,
        };
        let tls = protocol == Protocol::Https;
        let request = TargetRequest {
            host: host.clone(),
            family,
            resolver: resolver.clone(),
            port,
            path: path.clone(),
            tls,
            expect_status: target.expect_status.clone(),
        };
        plan.add(id, ProbeAction::Target(request), cadence);
    }
}

fn through_service(plan: &mut Plan, target: &Target, vantage: Vantage, cadence: Cadence, service: &str, port: &str) {
    let Some(service) = plan.snapshot.cluster.target_services.get(service).and_then(|service| service.get()?.as_ref())
    else {
        return;
    };
    let (cluster_ips, endpoints) = match reach(plan.snapshot, target, service, port) {
        Reach::ByName { name, port } => {
            return direct(plan, target, vantage, cadence, &TargetHost::Name(name.into()), Some(port));
        }
        Reach::Direct { cluster_ips, endpoints, .. } => (cluster_ips, endpoints),
        Reach::PortNotExposed | Reach::NotTcp => return,
    };
    let mut probes: Vec<_> = cluster_ips.into_iter().map(|address| (ProbeKind::Target, address, None)).collect();
    for family in Family::ALL {
        let ready: Vec<_> = endpoints.iter().filter(|(address, _)| Family::of(address.ip()) == family).collect();
        let start = plan.context.round / 6 * ENDPOINTS_IN_VIEW as u64;
        let chosen = in_view(&ready, start, ENDPOINTS_IN_VIEW, |(address, _)| {
            plan.is_failing(ProbeKind::TargetEndpoint, address.ip())
        });
        probes
            .extend(chosen.into_iter().map(|(address, to)| (ProbeKind::TargetEndpoint, *address, to.node.as_deref())));
    }
    for (kind, address, node) in probes {
        let id = ProbeId { name: target.name.clone(), ..probe_of(kind, vantage, Protocol::Tcp, address, node) };
        plan.add(id, ProbeAction::Connect { address }, cadence);
    }
}
