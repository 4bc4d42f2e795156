//! What changes in the plan when a command looks from somewhere else than the agent does.

use std::net::SocketAddr;

use super::{Cadence, Plan, probe_of};
use crate::model::ProbeKind::*;
use crate::model::{Check, DNS_PORT, Mode, Place, ProbeId, Protocol, Vantage};
use crate::request::{ProbeAction, Question};

pub fn adjust(plan: &mut Plan) {
    let snapshot = plan.snapshot;
    match snapshot.mode() {
        Mode::OneShot(Some(Place::Pod)) => {
            let has_cluster_dns = !snapshot.is_pod_with_other_dns();
            let asks_dns = |id: &ProbeId| id.kind == DnsZone || id.kind.traits().check == Some(Check::Dns);
            plan.probes
                .retain(|planned| planned.id.vantage == Vantage::Pod && (has_cluster_dns || !asks_dns(&planned.id)));
        }
        Mode::OneShot(Some(Place::Node)) if snapshot.cluster.api.service.is_none() => without_the_api(plan),
        _ => {}
    }
}

/// A console has no variable that gives the API's Service, so only the addresses in the kubelet's files are known.
fn without_the_api(plan: &mut Plan) {
    let snapshot = plan.snapshot;
    for address in snapshot.cluster.api.servers.iter().copied() {
        let id = probe_of(ApiEndpoint, Vantage::Host, Protocol::Tcp, address, None);
        plan.add(id, ProbeAction::Connect { address }, Cadence::ALWAYS);
    }
    let Some(domain) = snapshot.pod_resolver().and_then(|resolver| resolver.cluster_domain()) else { return };
    let name = format!("kubernetes.default.svc.{domain}");
    for server in snapshot.nameservers().iter().map(|ip| SocketAddr::new(*ip, DNS_PORT)) {
        for protocol in [Protocol::Udp, Protocol::Tcp] {
            let id = ProbeId {
                name: name.as_str().into(),
                ..probe_of(DnsNameserver, Vantage::Host, protocol, server, None)
            };
            let action = ProbeAction::Dns { server, protocol, name: name.clone(), question: Question::Exists };
            plan.add(id, action, Cadence::ALWAYS);
        }
    }
}
