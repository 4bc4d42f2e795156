//! Outside names, asked as a C library asks: A and AAAA together. Routinely that adds 4 queries to 3 rounds.

use std::net::{IpAddr, SocketAddr};

use super::dns::made_up_label;
use super::egress::own_resolvers;
use super::{Cadence, Plan, Planned, probe_of};
use crate::analysis::outside_names::{cluster_names_resolve, is_in_doubt};
use crate::analysis::slow_dns;
use crate::model::ProbeKind::*;
use crate::model::{
    DNS_PORT, Learnt, ProbeId, ProbeResult, Protocol, ROOT_NAMESERVERS, Reply, Snapshot, Vantage, Wait,
};
use crate::request::{ProbeAction, Question};

const ROUTINE: usize = 3;
/// For comparison, in a site that seems closed.
const RARE: usize = 24;

/// Follows the other DNS probes into the plan, since it asks the servers that they ask.
pub fn plan(plan: &mut Plan) {
    let snapshot = plan.snapshot;
    let Some(usual) = plan.probes.iter().find(|planned| planned.id.kind == DnsUpstream) else { return };
    let usual = usual.id.clone();
    let in_doubt = snapshot.probes.iter().any(|probe| is_in_doubt(snapshot, probe));
    // A nameserver beside the Service has probes of its own, which leave less of the budget.
    let has_more_servers = plan.probes.iter().any(|planned| planned.id.kind == DnsNameserver);
    let (made_up_rounds, known_rounds) = if has_more_servers { (ROUTINE + 1, RARE / 2) } else { (ROUTINE, ROUTINE) };
    let is_strained = slow_dns::is_strained(snapshot);
    let cadence = |turn| if in_doubt && !is_strained { Cadence::ALWAYS } else { Cadence::every(made_up_rounds, turn) };

    let domain = domain(snapshot);
    let label = format!("nodenet-absent.{domain}");
    // Nodes share a name, so only the first to ask waits for the upstream. One that has had to takes its own.
    // An upstream that has stopped answering may be overloaded, and gets no name from each node on top of that.
    let has_stopped = |it: &ProbeResult| it.id.kind == DnsLookup && it.ever_passed && it.last_wait_is(Wait::is_failure);
    let name = match in_doubt && !snapshot.probes.iter().any(has_stopped) {
        true => format!("nodenet-absent-{}.{domain}", plan.context.round.wrapping_add(snapshot.uptime.0)),
        false => format!("{}.{domain}", made_up_label(snapshot)),
    };
    let made_up = ProbeId { kind: DnsLookup, name: label.into(), ..usual.clone() };
    let is_closed = |probe: &ProbeResult| probe.id == made_up && !probe.ever_passed;
    let is_closed = !in_doubt && snapshot.probes.iter().any(is_closed);
    ask(plan, made_up.clone(), &name, if is_closed { Cadence::every(RARE / 2, 1) } else { cadence(1) });
    if let Some(known) = known_name(snapshot) {
        let lacks_aaaa = |probe: &ProbeResult| probe.id.kind == DnsKnownLookup && is_in_doubt(snapshot, probe);
        let cadence = if snapshot.probes.iter().any(lacks_aaaa) { cadence(2) } else { Cadence::every(known_rounds, 2) };
        ask(plan, ProbeId { kind: DnsKnownLookup, name: known.into(), ..usual.clone() }, known, cadence);
    }

    if in_doubt {
        // A name of their own, since the Service may just have taken the other to the same replica's cache.
        let name = format!("replica-{name}");
        for replica in replicas(plan, &usual) {
            ask(plan, ProbeId { kind: DnsLookup, name: made_up.name.clone(), ..replica }, &name, cadence(0));
        }
    }
    if snapshot
        .probes
        .iter()
        .any(|probe| probe.id.kind == DnsLookup && probe.last_wait_is(|it| it.reply == Reply::OnlyA))
        && let Some(cluster_name) = cluster_name(plan)
    {
        let id = ProbeId { kind: DnsKnownLookup, name: cluster_name.as_str().into(), ..usual };
        ask(plan, id, &cluster_name, Cadence::every(2, 0));
    }
    let fails =
        |probe: &ProbeResult| probe.id == made_up && probe.all_failed() && cluster_names_resolve(snapshot, probe);
    // A stub on loopback may deny a made-up name without asking anyone.
    if (in_doubt || snapshot.probes.iter().any(fails))
        && let Some(resolver) = own_resolvers(snapshot).find(|ip| !ip.is_loopback())
    {
        let server = SocketAddr::new(resolver, DNS_PORT);
        let id = ProbeId { name: made_up.name, ..probe_of(NodeLookup, Vantage::Host, Protocol::Udp, server, None) };
        ask(plan, id, &format!("node-{name}"), Cadence::every(if in_doubt { 2 } else { RARE }, 1));
    }
}

fn ask(plan: &mut Plan, id: ProbeId, name: &str, cadence: Cadence) {
    let Some(server) = id.address else { return };
    let question = Question::BothTypes { is_uncached: id.kind != DnsKnownLookup };
    plan.add(id, ProbeAction::Dns { server, protocol: Protocol::Udp, name: name.into(), question }, cadence);
}

/// One that belongs to nobody. A site that has never resolved outside names may still know its own.
fn domain(snapshot: &Snapshot) -> &str {
    let mut outside = snapshot.probes.iter().filter(|probe| probe.id.kind == DnsUpstream).peekable();
    let is_closed = outside.peek().is_some() && outside.all(|probe| !probe.ever_passed);
    let own = snapshot.pod_resolver().and_then(|resolver| resolver.inherited_domains().next());
    // Unbound denies every name under `invalid` by itself.
    let nobodys = if snapshot.node_nameservers().next().is_some() { "example" } else { "invalid" };
    own.filter(|_| is_closed).unwrap_or(nobodys)
}

/// A name that exists, since some resolvers go wrong only for those: the user's, or else a root server's.
fn known_name(snapshot: &Snapshot) -> Option<&str> {
    let mut resolving = snapshot.probes.iter().filter(|probe| probe.id.kind == DnsUpstream && !probe.all_failed());
    resolving.find_map(|probe| match &probe.learnt {
        Some(Learnt::Name(root_server)) => Some(root_server.as_str()),
        _ => Some(probe.id.name.as_str()).filter(|name| *name != ROOT_NAMESERVERS),
    })
}

fn cluster_name(plan: &Plan) -> Option<String> {
    let query = plan.probes.iter().find(|planned| matches!(planned.id.kind, DnsNameserver | DnsService))?;
    Some(query.id.name.to_string())
}

/// The queries to the replicas in view behind the server. A cache on the node has upstreams of its own.
fn replicas(plan: &Plan, usual: &ProbeId) -> Vec<ProbeId> {
    let snapshot = plan.snapshot;
    let is_the_service = |ip: IpAddr| {
        snapshot.dns_service().is_some_and(|service| service.addresses.contains(&ip))
            && snapshot.node_nameservers().all(|cache| cache != ip)
    };
    let is_behind = |Planned { id, cadence, .. }: &&Planned| {
        (id.kind, id.vantage, id.family, id.protocol) == (DnsReplica, usual.vantage, usual.family, Protocol::Udp)
            && matches!(cadence, Cadence::Every { .. })
            && usual.address.is_some_and(|server| is_the_service(server.ip()))
    };
    plan.probes.iter().filter(is_behind).map(|planned| planned.id.clone()).collect()
}
