//! Finding one dead DNS replica among many, which the few that are in view would take minutes to come round to.

use std::net::SocketAddr;

use super::dns::{replica_port, scanned_way};
use super::{Cadence, Plan, Planned, probe_of};
use crate::model::ProbeKind::{DnsReplica, DnsService, ReplicaPod};
use crate::model::{Endpoint, Family, ProbeId, Protocol, Service, Snapshot};
use crate::request::ProbeAction;

/// Up to this many are all asked in routine rounds.
const IN_VIEW: usize = 2;
/// The scan comes round in this many rounds, with up to 52 replicas.
const SCAN_ROUNDS: usize = 4;
const MOST_SCANNED: usize = 13;
const MOST_SWEPT: usize = 128;

pub fn has_replicas_out_of_view(snapshot: &Snapshot) -> bool {
    let has_many =
        |service: &Service| Family::ALL.into_iter().any(|family| snapshot.backends(service, family).len() > IN_VIEW);
    snapshot.dns_service().is_some_and(has_many)
}

pub fn plan(plan: &mut Plan) {
    let Some(service) = plan.snapshot.dns_service().filter(|_| has_replicas_out_of_view(plan.snapshot)) else { return };
    scan(plan, service);
    if plan.context.sweep {
        Family::ALL.into_iter().for_each(|family| sweep(plan, service, family));
    }
}

/// `count` of this node's replicas, from where the round before left off.
fn replicas<'s>(
    plan: &Plan,
    service: &'s Service,
    family: Family,
    count: impl Fn(usize) -> usize,
) -> Vec<(SocketAddr, &'s Endpoint)> {
    let port = replica_port(service);
    let (ready, round) = (plan.snapshot.backends(service, family), plan.context.round);
    let count = count(ready.len()).min(ready.len());
    let start = usize::try_from(round.wrapping_mul(count as u64) % ready.len().max(1) as u64).unwrap_or_default();
    ready
        .iter()
        .cycle()
        .skip(start)
        .take(count)
        .map(|replica| (SocketAddr::new(replica.address, port), *replica))
        .collect()
}

/// Bare connections, which cost DNS no query. One that fails brings its replica into view.
fn scan(plan: &mut Plan, service: &Service) {
    let Some((vantage, family)) = scanned_way(plan.snapshot) else { return };
    let share = |all: usize| all.div_ceil(SCAN_ROUNDS).min(MOST_SCANNED);
    for (address, replica) in replicas(plan, service, family, share) {
        let id = probe_of(ReplicaPod, vantage, Protocol::Tcp, address, replica.node.as_deref());
        plan.add(id, ProbeAction::Connect { address }, Cadence::Once);
    }
}

/// The query that the Service lost, put to each replica.
fn sweep(plan: &mut Plan, service: &Service, family: Family) {
    let has_lost = |id: &ProbeId| plan.snapshot.probes.iter().any(|probe| probe.id == *id && !probe.passed());
    let is_lost_query = |planned: &&Planned| {
        (planned.id.kind, planned.id.protocol, planned.id.family) == (DnsService, Protocol::Udp, Some(family))
            && has_lost(&planned.id)
    };
    let Some(Planned { action: ProbeAction::Dns { name, question, .. }, .. }) =
        plan.probes.iter().find(is_lost_query).cloned()
    else {
        return;
    };
    for (server, replica) in replicas(plan, service, family, |_| MOST_SWEPT) {
        let id = probe_of(DnsReplica, plan.main_vantage(), Protocol::Udp, server, replica.node.as_deref());
        let id = ProbeId { name: name.as_str().into(), ..id };
        if !plan.probes.iter().any(|planned| planned.id == id) {
            let query =
                ProbeAction::Dns { server, protocol: Protocol::Udp, name: name.clone(), question: question.clone() };
            plan.add(id, query, Cadence::Once);
        }
    }
}
