//! Which DNS servers take longer over a cluster name than the way to them explains.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::time::Duration;

use crate::model::ProbeKind::*;
use crate::model::{DNS_WAIT_FLOOR, ProbeResult, Protocol, Reason, Reply, Snapshot, Uptime, Wait};

/// While a server was slow this recently, the agent asks DNS no more than it must.
const STRAINED_FOR: Duration = Duration::from_secs(12);
const NEXT_ROUND: Duration = Duration::from_secs(6);
const REMEMBERED: Duration = Duration::from_secs(35);
/// An answer that takes this long has stood in a queue. A busy node alone does not do that.
pub const BACKLOG: Duration = Duration::from_millis(500);

/// A replica in one family, or a cache on this node.
pub struct SlowServer<'a> {
    /// The query over UDP from where workloads are.
    pub query: &'a ProbeResult,
    /// What the way alone takes: a bare connection to a replica, or the replicas' answers to a cache.
    pub way: Duration,
    /// The runs of the query that the server kept waiting. Never empty.
    pub slow: Vec<&'a Wait>,
}

impl SlowServer<'_> {
    pub fn is_cache(&self) -> bool {
        self.query.id.kind != DnsReplica
    }

    pub fn is_slow_now(&self) -> bool {
        self.slow.last().is_some_and(|wait| wait.at == self.query.at)
    }
}

pub fn servers(snapshot: &Snapshot) -> Vec<SlowServer<'_>> {
    let is_query = |probe: &&ProbeResult| {
        !probe.waits.is_empty() && (probe.id.vantage, probe.id.protocol) == (snapshot.main_vantage(), Protocol::Udp)
    };
    snapshot.probes.iter().filter(is_query).filter_map(|query| server(snapshot, query)).collect()
}

/// Keeps one slow run for each look, the longest.
pub fn remember(snapshot: &mut Snapshot) {
    let replicas = servers(snapshot).into_iter().filter(|server| !server.is_cache());
    let mut waits: Vec<Wait> =
        replicas.flat_map(|server| server.slow).chain(&snapshot.history.slow_dns).copied().collect();
    waits.retain(|wait| snapshot.uptime.since(wait.at) <= REMEMBERED);
    waits.sort_by_key(|wait| (wait.at, Reverse(wait.millis)));
    waits.dedup_by_key(|wait| wait.at);
    snapshot.history.slow_dns = waits;
}

/// How many looks within this time had one of these runs.
pub fn looks<'w>(snapshot: &Snapshot, waits: impl IntoIterator<Item = &'w Wait>, within: Duration) -> usize {
    let times = waits.into_iter().map(|wait| wait.at).filter(|at| snapshot.uptime.since(*at) <= within);
    times.collect::<BTreeSet<_>>().len()
}

pub fn is_strained(snapshot: &Snapshot) -> bool {
    let waits = servers(snapshot).into_iter().flat_map(|server| server.slow).chain(&snapshot.history.slow_dns);
    !snapshot.mode().is_one_shot() && looks(snapshot, waits, STRAINED_FOR) >= 2
}

/// Whether the server at this address is reached, and leaves queries waiting.
pub fn is_stalled(snapshot: &Snapshot, address: Option<SocketAddr>) -> bool {
    let stalls = |probe: &ProbeResult| {
        probe.reason() == Some(Reason::NoReply)
            || probe.answered_late().is_some()
            || (probe.id.protocol == Protocol::Tcp && probe.last_wait_is(is_backlog))
    };
    cluster_queries(snapshot).any(|probe| probe.id.address == address && stalls(probe))
}

fn is_backlog(wait: &Wait) -> bool {
    wait.is_answer_after(BACKLOG)
}

fn cluster_queries(snapshot: &Snapshot) -> impl Iterator<Item = &ProbeResult> {
    snapshot.probes.iter().filter(|probe| matches!(probe.id.kind, DnsNameserver | DnsService | DnsReplica))
}

fn server<'a>(snapshot: &'a Snapshot, query: &'a ProbeResult) -> Option<SlowServer<'a>> {
    let way = match query.id.kind {
        DnsReplica => way_to_replica(snapshot, query)?,
        DnsNameserver | DnsService if is_to_a_cache(snapshot, query) => way_behind_cache(snapshot)?,
        _ => return None,
    };
    // A query over TCP takes two round trips, and a queue on the way is seldom twice as long for one packet.
    let least = way * 2 + DNS_WAIT_FLOOR;
    let answers = query.waits.iter().filter(|wait| wait.reply == Reply::Answer);
    let (late, quick): (Vec<&Wait>, Vec<&Wait>) = answers.partition(|wait| wait.time() >= least);
    // Loss on the way stalls connections too, but lets some queries through at once.
    let keeps_up = quick.last().is_some_and(|wait| snapshot.uptime.since(wait.at) <= NEXT_ROUND);
    let stalled_since = stalled_since(snapshot, query, least).filter(|_| !keeps_up);
    // Lost queries are a busy server's doing only among slow answers. A frozen server or a firewall gives none.
    let is_backed_up = |lost: &Wait| {
        let is_among_late = match late[..] {
            [first, .., last] => {
                late.len() >= quick.len() && first.at <= lost.at && lost.at.since(last.at) <= NEXT_ROUND
            }
            _ => false,
        };
        is_among_late || stalled_since.is_some_and(|since| since <= lost.at)
    };
    let is_slow = |wait: &&Wait| wait.is_answer_after(least) || (wait.reply == Reply::Silence && is_backed_up(wait));
    let slow: Vec<&Wait> = query.waits.iter().filter(is_slow).collect();
    (!slow.is_empty()).then_some(SlowServer { query, way, slow })
}

/// A long backlog leaves hardly an answer over UDP, so for a server that stalls those of every probe count.
fn stalled_since(snapshot: &Snapshot, query: &ProbeResult, least: Duration) -> Option<Uptime> {
    let answers = cluster_queries(snapshot).flat_map(|probe| &probe.waits).filter(|wait| wait.reply == Reply::Answer);
    let backlog = answers.chain(&snapshot.history.slow_dns).filter(|wait| wait.time() >= least.max(BACKLOG));
    backlog.map(|wait| wait.at).min().filter(|_| is_stalled(snapshot, query.id.address))
}

fn is_to_a_cache(snapshot: &Snapshot, query: &ProbeResult) -> bool {
    snapshot.node_nameservers().any(|cache| query.ip() == Some(cache))
}

/// The replica's kernel accepts a connection however busy the server is. `None` if the way is lossy or unknown.
fn way_to_replica(snapshot: &Snapshot, query: &ProbeResult) -> Option<Duration> {
    let wanted = (ReplicaPod, query.id.vantage, query.id.address);
    let connect = snapshot.probes.iter().find(|probe| (probe.id.kind, probe.id.vantage, probe.id.address) == wanted)?;
    let (lost, answered): (Vec<&Wait>, Vec<&Wait>) = connect.waits.iter().partition(|wait| wait.is_failure());
    let slowest = answered.iter().map(|wait| wait.time()).chain(connect.micros.map(Duration::from_micros)).max();
    slowest.filter(|_| lost.len() <= 1)
}

/// `None` while what the cache asks fails, since it then waits through no fault of its own.
fn way_behind_cache(snapshot: &Snapshot) -> Option<Duration> {
    let is_behind = |probe: &&ProbeResult| {
        matches!(probe.id.kind, DnsReplica | DnsService) && probe.ever_passed && !is_to_a_cache(snapshot, probe)
    };
    let waits = || snapshot.probes.iter().filter(is_behind).flat_map(|probe| &probe.waits);
    let mut times: Vec<Duration> = waits().filter(|wait| !wait.is_failure()).map(Wait::time).collect();
    times.sort_unstable();
    // The slowest quarter may be chance. Answers below the floor are not kept, so the mesh speaks for those.
    let answer = times.get(times.len() * 3 / 4).copied().unwrap_or_default();
    let farthest = snapshot.probes.iter().filter(is_behind).filter_map(|probe| probe.usual_micros).max();
    let way = answer.max(Duration::from_micros(farthest.unwrap_or(0)));
    (waits().filter(|wait| wait.is_failure()).count() <= 1).then_some(way)
}
