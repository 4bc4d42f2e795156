//! Each probe's latest result, and from those, which probes to run and how hard.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::diagnose::LOSS_WINDOW;
use crate::engine::plan::{Cadence, Planned};
use crate::model::ProbeKind::*;
use crate::model::{Attempt, Failure, ProbeId, ProbeResult, Protocol, Reason, Tally, Uptime, Vantage};
use crate::probes::BURST;

/// A failure older than this has been named; going on with bursts would only add to an outage's load.
const FRESH: Duration = Duration::from_secs(20);
const MOST_TALLIES: usize = 32;

/// How hard to look at a group of probes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effort {
    /// Those whose turn it is.
    #[default]
    Routine,
    /// All of them at once, so that any two can be compared.
    Everything,
    /// All of them, in bursts that tell none, some and all lost apart.
    Bursts,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Efforts {
    /// DNS and the service network.
    pub core: Effort,
    pub mesh: Effort,
    pub mtu: Effort,
}

impl Efforts {
    pub const THOROUGH: Self = Self { core: Effort::Bursts, mesh: Effort::Bursts, mtu: Effort::Routine };

    pub fn max(self, other: Self) -> Self {
        Self { core: self.core.max(other.core), mesh: self.mesh.max(other.mesh), mtu: self.mtu.max(other.mtu) }
    }

    fn of(self, id: &ProbeId) -> Effort {
        match id.kind {
            // Handshakes are what an API server in trouble can least afford.
            ApiService if id.protocol == Protocol::Https => Effort::Routine,
            PeerMtu => self.mtu,
            Peer => self.mesh,
            CanaryPod => self.mesh.max(self.core),
            Target | TargetEndpoint | DnsWildcard => Effort::Routine,
            _ => self.core,
        }
    }
}

#[derive(Default)]
pub struct Ledger {
    results: BTreeMap<ProbeId, ProbeResult>,
}

impl Ledger {
    pub fn results(&self) -> Vec<ProbeResult> {
        self.results.values().cloned().collect()
    }

    /// Forgets what is no longer planned, and what served only to tell causes apart once the trouble is over.
    pub fn follow(&mut self, plan: &[Planned], now: Uptime) {
        let efforts = self.efforts(now);
        let wanted =
            |planned: &&Planned| planned.cadence != Cadence::InTrouble || efforts.of(&planned.id) != Effort::Routine;
        let wanted: BTreeSet<&ProbeId> = plan.iter().filter(wanted).map(|planned| &planned.id).collect();
        self.results.retain(|id, _| wanted.contains(id));
    }

    /// How hard the present failures call for looking.
    pub fn efforts(&self, now: Uptime) -> Efforts {
        let failing = self.results.values().filter(|result| !result.passed() && result.reason() != Some(Reason::Local));
        let called_for = |result: &ProbeResult| {
            let is_fresh = result.failing_since.is_some_and(|since| now.since(since) < FRESH);
            let own = if is_fresh { Effort::Bursts } else { Effort::Everything };
            let beside = if is_fresh { Effort::Everything } else { Effort::Routine };
            match result.id.kind {
                // The server was reached and said what is wrong, so the network needs no closer look.
                _ if matches!(result.reason(), Some(Reason::Status | Reason::Certificate)) => Efforts::default(),
                kind if kind.is_essential() => Efforts {
                    core: own,
                    mesh: own,
                    mtu: if result.reason() == Some(Reason::Tls) { beside } else { Effort::Routine },
                },
                Peer => Efforts { core: beside, mesh: own, mtu: Effort::Routine },
                PeerMtu => Efforts {
                    core: Effort::Routine,
                    mesh: beside,
                    mtu: if result.learnt.is_some() { Effort::Everything } else { Effort::Routine },
                },
                Target | TargetEndpoint | DnsUpstream if result.ever_passed => {
                    Efforts { core: beside, mesh: beside, mtu: Effort::Routine }
                }
                _ => Efforts::default(),
            }
        };
        failing.map(called_for).fold(Efforts::default(), Efforts::max)
    }

    /// How many tries the probe gets now, if any. `round` is `None` between rounds, when only new probes run.
    pub fn tries(&self, planned: &Planned, efforts: Efforts, round: Option<u64>, now: Uptime) -> Option<u32> {
        let id = &planned.id;
        let effort = efforts.of(id);
        let last = self.results.get(id);
        // On some healthy clusters these never pass, and are then not worth asking out of turn.
        let may_never_pass = id.kind.is_informational() || id.kind == DnsUpstream;
        let failing = last.filter(|last| !last.passed() && (last.ever_passed || !may_never_pass));
        let lossy = last
            .is_some_and(|last| last.recent.iter().any(|run| run.failed + run.slow > 0 && now.since(run.at) < FRESH));
        // Replicas and paths come and go by rotation, and wait for their turn.
        let is_new =
            last.is_none() && planned.cadence != Cadence::InTrouble && !matches!(id.kind, DnsReplica | PeerMtu);
        let is_due = round.is_some_and(|round| planned.cadence.is_due(round) || failing.is_some() || lossy);
        if !(is_new || is_due || effort != Effort::Routine) {
            return None;
        }
        let is_cheap = matches!(id.protocol, Protocol::Udp | Protocol::Tcp) && !is_slow(id) && id.kind != DnsZone;
        let picks_a_backend = matches!(id.kind, DnsService | DnsNameserver | ApiService | Target);
        let long_dead =
            |last: &ProbeResult| last.all_failed() && last.failing_since.is_some_and(|since| now.since(since) >= FRESH);
        Some(match failing {
            Some(_) if id.kind == DnsUpstream => BURST / 2,
            _ if !is_cheap => 1,
            Some(last) if id.kind.is_informational() || (long_dead(last) && !picks_a_backend) => 2,
            Some(last) if long_dead(last) => BURST / 2,
            Some(_) => BURST,
            None if lossy => BURST,
            None if effort == Effort::Bursts
                && (picks_a_backend || (id.kind, id.protocol) == (Peer, Protocol::Udp)) =>
            {
                BURST
            }
            None if effort == Effort::Bursts => 2,
            None => 1,
        })
    }

    /// True if the probe went from passing to failing, or back, or had not run before.
    pub fn record(&mut self, id: ProbeId, at: Uptime, attempts: &[Attempt], slow: Duration) -> bool {
        // A try that never left this process says nothing beside those that did.
        let is_local =
            |attempt: &Attempt| attempt.failure.as_ref().is_some_and(|failure| failure.reason == Reason::Local);
        let all_local = attempts.iter().all(is_local);
        let attempts: Vec<&Attempt> = attempts.iter().filter(|attempt| all_local || !is_local(attempt)).collect();
        if attempts.is_empty() {
            return false;
        }
        let count = |holds: &dyn Fn(&Attempt) -> bool| {
            attempts.iter().filter(|attempt| holds(attempt)).fold(0, |count, _| count + 1)
        };
        let tally = Tally {
            at,
            sent: count(&|_| true),
            failed: count(&|attempt| attempt.failure.is_some()),
            // A peer's late echo shows a busy CPU rather than a bad network.
            slow: count(&|attempt| {
                id.kind != Peer && attempt.failure.is_none() && u128::from(attempt.micros) > slow.as_micros()
            }),
        };
        let last = self.results.remove(&id);
        let changed = last.as_ref().is_none_or(|last| last.passed() != (tally.failed == 0));
        let (failing_since, ever_passed, mut recent) =
            last.map(|last| (last.failing_since, last.ever_passed, last.recent)).unwrap_or_default();
        if id.protocol == Protocol::Udp && matches!(id.kind, DnsService | DnsNameserver | Peer) && !all_local {
            recent.push(tally);
            let expired = recent
                .iter()
                .take_while(|run| at.since(run.at) > LOSS_WINDOW)
                .count()
                .max(recent.len().saturating_sub(MOST_TALLIES));
            recent.drain(..expired);
            if recent.iter().all(|run| run.failed + run.slow == 0) {
                recent = Vec::new();
            }
        }
        let result = ProbeResult {
            id: id.clone(),
            at,
            sent: tally.sent,
            failed: tally.failed,
            failure: attempts
                .iter()
                .filter_map(|attempt| attempt.failure.as_ref())
                .max_by_key(|failure| telling(failure))
                .cloned(),
            learnt: attempts.iter().find_map(|attempt| attempt.learnt.clone()),
            micros: attempts.iter().filter(|attempt| attempt.failure.is_none()).map(|attempt| attempt.micros).min(),
            failing_since: (tally.failed > 0).then(|| failing_since.unwrap_or(at)),
            ever_passed: ever_passed || tally.failed < tally.sent,
            recent,
        };
        self.results.insert(id, result);
        changed
    }

    /// Takes back the slow answers of the runs that began then.
    pub fn forget_slowness(&mut self, vantage: Vantage, at: Uptime) {
        let results = self.results.values_mut().filter(|result| result.id.vantage == vantage);
        results.filter_map(|result| result.recent.last_mut()).filter(|run| run.at == at).for_each(|run| run.slow = 0);
    }

    pub fn forget_losses(&mut self, probes: &BTreeSet<ProbeId>) {
        self.results.values_mut().filter(|result| probes.contains(&result.id)).for_each(|result| result.recent.clear());
    }
}

/// Whether it may take several seconds, so that a round does not wait for it.
pub fn is_slow(id: &ProbeId) -> bool {
    id.protocol == Protocol::Https
        || matches!(id.kind, DnsSearch | DnsUpstream | DnsWildcard | PeerMtu)
        || (id.kind == Target && (id.address.is_none() || id.protocol == Protocol::Http))
}

/// An answer says more than a refusal, and since ICMP refusals are rate-limited, a refusal more than a timeout.
fn telling(failure: &Failure) -> (bool, bool) {
    (!failure.reason.is_silence(), failure.reason != Reason::Timeout)
}
