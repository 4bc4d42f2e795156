//! A cache on the node may serve expired answers for hours. Only one that reaches cluster DNS can deny a new name.

use std::net::SocketAddr;

use super::dns::{cluster_domain, made_up_label};
use super::{Cadence, Plan, probe_of};
use crate::model::ProbeKind::*;
use crate::model::{DNS_PORT, Family, Group, ProbeResult, Protocol};
use crate::request::{ProbeAction, Question};

const ROUTINE: usize = 4;

pub fn plan(plan: &mut Plan) {
    let snapshot = plan.snapshot;
    let (Some(cache), Some(service)) = (snapshot.node_nameservers().next(), snapshot.dns_service()) else { return };
    let Some(api) = snapshot.cluster.api.service else { return };
    let is_trouble = |probe: &ProbeResult| {
        let is_dns = matches!(probe.id.kind, DnsUncached | DnsLookup | DnsWildcard)
            || probe.id.kind.traits().group == Group::Dns;
        is_dns && probe.ever_passed && !probe.passed()
    };
    // In trouble, not even the name of a few seconds ago will do.
    let (label, cadence) = match service.is_unserved() || snapshot.probes.iter().any(is_trouble) {
        true => (format!("{}-{}", made_up_label(snapshot), plan.context.round % 100), Cadence::ALWAYS),
        false => (made_up_label(snapshot), Cadence::every(ROUTINE, 0)),
    };
    let name = format!("{label}.default.svc.{}", cluster_domain(plan));

    let (vantage, family) = (plan.main_vantage(), Some(Family::of(cache)));
    let mut queries = plan.probes.iter().map(|planned| &planned.id);
    let replica = queries.find(|id| (id.kind, id.family) == (DnsReplica, family)).and_then(|id| id.address);
    let for_comparison = replica.filter(|_| plan.is_failing(DnsUncached, cache));
    for server in [SocketAddr::new(cache, DNS_PORT)].into_iter().chain(for_comparison) {
        let question = Question::IsAbsent(Family::of(api.ip()));
        let action = ProbeAction::Dns { server, protocol: Protocol::Udp, name: name.clone(), question };
        plan.add(probe_of(DnsUncached, vantage, Protocol::Udp, server, None), action, cadence);
    }
}
