//! What the lookups of outside names show. The plan and the findings about the upstream both go by this.

use std::time::Duration;

use crate::model::ProbeKind::*;
use crate::model::{ProbeResult, Protocol, Reply, Snapshot, Wait};

/// More than a resolver needs to ask a root server on another continent.
pub const SLOW_UPSTREAM: Duration = Duration::from_millis(250);
/// A server with nobody to ask says so sooner than this. CoreDNS waits 2 s for an upstream.
const ASKED_SOMEONE: Duration = Duration::from_secs(1);
/// A server that has lost this many queries in a row has more wrong with it than its upstream.
const DOWN_AFTER: u32 = 4;

/// Whether the server that this probe asks still knows the cluster's names.
pub fn cluster_names_resolve(snapshot: &Snapshot, probe: &ProbeResult) -> bool {
    cluster_queries(snapshot, probe).any(|query| query.ever_passed && query.lost_in_a_row < DOWN_AFTER)
}

fn cluster_queries<'a>(snapshot: &'a Snapshot, probe: &ProbeResult) -> impl Iterator<Item = &'a ProbeResult> {
    let wanted = (probe.id.vantage, probe.id.address, Protocol::Udp);
    snapshot.probes.iter().filter(move |query| {
        matches!(query.id.kind, DnsNameserver | DnsService | DnsReplica)
            && (query.id.vantage, query.id.address, query.id.protocol) == wanted
    })
}

/// Whether it failed as it does when the server has asked an upstream in vain.
pub fn was_kept_waiting(probe: &ProbeResult) -> bool {
    let waited = |wait: &Wait| wait.reply == Reply::Silence || (wait.is_failure() && wait.time() >= ASKED_SOMEONE);
    probe.waits.iter().any(waited)
}

/// The runs of a lookup that took much longer than the same server takes over a cluster name.
pub fn slow_runs<'a>(snapshot: &Snapshot, lookup: &'a ProbeResult) -> Vec<&'a Wait> {
    let answers = cluster_queries(snapshot, lookup).flat_map(|query| &query.waits);
    let mut times: Vec<Duration> = answers.filter(|wait| wait.reply == Reply::Answer).map(Wait::time).collect();
    times.sort_unstable();
    // The very slowest may be chance.
    let own_share = times.iter().rev().nth(1).copied().unwrap_or_default();
    lookup.waits.iter().filter(|wait| wait.is_answer_after(own_share * 2 + SLOW_UPSTREAM)).collect()
}

/// A probe of the node's own resolver that shows it to answer what cluster DNS has since failed to.
pub fn witness<'a>(snapshot: &'a Snapshot, failing: &ProbeResult) -> Option<&'a ProbeResult> {
    let is_same_question = |probe: &ProbeResult| match failing.id.kind {
        // A stub may answer for the root by itself, and then names no server.
        DnsUpstream => {
            probe.id.kind == NodeResolver
                && (failing.ever_passed || probe.learnt.is_some() || !probe.ip().is_some_and(|ip| ip.is_loopback()))
        }
        _ => probe.id.kind == NodeLookup && probe.id.name == failing.id.name,
    };
    let since = failing.failing_since?;
    snapshot.probes.iter().find(|probe| is_same_question(probe) && !probe.all_failed() && probe.at >= since)
}

/// Whether this probe's latest run calls for a closer look at the upstream. In a closed site none does.
pub fn is_in_doubt(snapshot: &Snapshot, probe: &ProbeResult) -> bool {
    let Some(last) = probe.waits.last().filter(|_| matches!(probe.id.kind, DnsUpstream | DnsLookup | DnsKnownLookup))
    else {
        return false;
    };
    let is_odd = match last.reply {
        Reply::OnlyA => true,
        Reply::Answer => probe.id.kind == DnsLookup && slow_runs(snapshot, probe).last() == Some(&last),
        _ if probe.id.kind == DnsKnownLookup => false,
        _ => probe.ever_passed || (was_kept_waiting(probe) && witness(snapshot, probe).is_some()),
    };
    is_odd && cluster_names_resolve(snapshot, probe)
}

/// Whether the node's own resolver answers what cluster DNS, or one of its replicas, does not.
pub fn fail_in_the_cluster_alone(snapshot: &Snapshot) -> bool {
    let is_outside = |probe: &&ProbeResult| matches!(probe.id.kind, DnsUpstream | DnsLookup);
    snapshot
        .probes
        .iter()
        .filter(is_outside)
        .any(|probe| probe.lost_in_a_row >= 2 && witness(snapshot, probe).is_some())
}
