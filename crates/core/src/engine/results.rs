//! Each probe's latest result, with what findings need of its past.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Duration;

use jiff::Timestamp;

use super::effort::{Effort, Efforts, is_fresh};
use super::late;
use super::outages::{self, Outages};
use super::plan::{Cadence, Planned};
use super::worked::WhatWorked;
use crate::diagnose::LOSS_WINDOW;
use crate::model::ProbeKind::*;
use crate::model::{Attempt, Failure, Group, ProbeId, ProbeResult, Protocol, Reason, Tally, Uptime};

/// One run a second fills the window.
const MOST_TALLIES: usize = 48;
const HOUR_MS: u64 = 3_600_000;

#[derive(Clone)]
pub struct Results {
    results: BTreeMap<ProbeId, ProbeResult>,
    pub worked: WhatWorked,
    pub outages: Outages,
    /// When some probe last lost a try that was no part of an outage. The others' clean runs then count too.
    last_loss: Option<Uptime>,
}

impl Results {
    pub fn new(worked: WhatWorked) -> Self {
        Self { results: BTreeMap::new(), worked, outages: Outages::default(), last_loss: None }
    }

    /// Adds what worked before a restart.
    pub fn recall(&mut self, earlier: WhatWorked) {
        self.worked.add(earlier);
        self.results.values_mut().for_each(|result| result.ever_passed |= self.worked.includes(&result.id));
    }

    pub fn all(&self) -> Vec<ProbeResult> {
        self.results.values().cloned().collect()
    }

    pub fn last(&self, id: &ProbeId) -> Option<&ProbeResult> {
        self.results.get(id)
    }

    pub fn last_mut(&mut self, id: &ProbeId) -> Option<&mut ProbeResult> {
        self.results.get_mut(id)
    }

    /// Forgets what is no longer planned, and what served only to tell causes apart once the trouble is over.
    pub fn follow(&mut self, plan: &[Planned], now: Uptime) {
        let efforts = self.efforts(now);
        let wanted =
            |planned: &&Planned| planned.cadence != Cadence::InTrouble || efforts.of(&planned.id) != Effort::Routine;
        let wanted: BTreeSet<&ProbeId> = plan.iter().filter(wanted).map(|planned| &planned.id).collect();
        self.results.retain(|id, _| wanted.contains(id));
        // One that passes may not run again for minutes, and would excuse every silence on its way meanwhile.
        for result in self.results.values_mut().filter(|result| result.passed()) {
            (result.late, result.responder_stalled) = late::still_recent(result, now);
        }
    }

    /// How hard the present failures call for looking.
    pub fn efforts(&self, now: Uptime) -> Efforts {
        // Some platforms never give the host DNS, which is no reason to ask every replica in every round.
        let is_usual = |result: &ProbeResult| {
            !is_fresh(result, now) && result.pods_twin(self.results.values()).is_some_and(ProbeResult::passed)
        };
        let failing = self.results.values().filter(|result| !result.passed() && !is_usual(result));
        failing.map(|result| Efforts::called_for_by(result, now)).fold(Efforts::default(), Efforts::max)
    }

    /// Every node loses the API at once, so what one spends on DNS meanwhile, all do.
    pub fn only_the_api_fails(&self) -> bool {
        let mut failing = self.results.values().filter(|result| !result.passed() && result.ever_passed).peekable();
        failing.peek().is_some()
            && failing.all(|result| result.id.kind.is_to_the_api() || result.id.kind == ApiBalancer)
    }

    /// True if the probe went from passing to failing, or back, or had not run before.
    pub fn record(&mut self, id: ProbeId, at: Uptime, attempts: &[Attempt], slow: Duration, time: Timestamp) -> bool {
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
            scattered: attempts
                .windows(2)
                .filter(|pair| pair[0].failure.is_some() != pair[1].failure.is_some())
                .count()
                > 1,
        };
        let last = self.results.remove(&id);
        let waits = super::waits::record(&id, last.iter().flat_map(|last| last.waits.clone()).collect(), at, &attempts);
        let changed = last.as_ref().is_none_or(|last| last.passed() != (tally.failed == 0));
        // Only the same limit, measured again, confirms one.
        let limit = attempts.iter().find_map(|attempt| attempt.learnt.as_ref()).filter(|_| id.kind == PeerMtu);
        let has_new_limit = limit.is_some() && limit != last.as_ref().and_then(|last| last.learnt.as_ref());
        let some_passed = tally.failed < tally.sent;
        if some_passed && last.as_ref().is_none_or(|last| last.all_failed() || last.at.0 / HOUR_MS != at.0 / HOUR_MS) {
            self.worked.note(&id, time);
        }
        let ever_passed =
            some_passed || last.as_ref().map_or_else(|| self.worked.includes(&id), |last| last.ever_passed);
        let passed_before =
            last.as_ref().and_then(|last| if last.all_failed() { last.last_passed } else { Some(last.at) });
        let last_passed = if some_passed { Some(at) } else { passed_before };
        let too_slow = last.as_ref().map_or(0, |last| last.too_slow);
        let (late, responder_stalled) = last.as_ref().map(|last| late::still_recent(last, at)).unwrap_or_default();
        let was_out = last.as_ref().is_some_and(outages::is_out);
        let (failing_since, lost_before, mut recent) =
            last.map(|last| (last.failing_since, last.lost_in_a_row, last.recent)).unwrap_or_default();
        if !id.is_slow() && !id.kind.is_informational() && id.kind.traits().group != Group::Alone && !all_local {
            if tally.failed > 0 && (some_passed || lost_before == 0) {
                self.last_loss = Some(at);
            }
            recent.push(tally);
            let expired = recent
                .iter()
                .take_while(|run| at.since(run.at) > LOSS_WINDOW)
                .count()
                .max(recent.len().saturating_sub(MOST_TALLIES));
            recent.drain(..expired);
            let is_compared = self.last_loss.is_some_and(|lost| at.since(lost) <= LOSS_WINDOW);
            if !is_compared && recent.iter().all(|run| run.failed + run.slow == 0) {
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
            failing_since: (tally.failed > 0).then(|| failing_since.filter(|_| !has_new_limit).unwrap_or(at)),
            usual_micros: None,
            delay: None,
            ever_passed,
            last_passed: last_passed.filter(|_| tally.failed > 0),
            lost_in_a_row: if some_passed { 0 } else { lost_before.saturating_add(tally.sent) },
            too_slow,
            late,
            responder_stalled,
            recent,
            waits,
        };
        self.outages.note(was_out, &result);
        self.results.insert(id, result);
        changed
    }

    /// What a responder has not answered while it was stalled is no loss, whether or not the answers come in the end.
    pub fn forget_what_stalls_lost(&mut self, timeout: Duration) {
        let stall = |result: &ProbeResult| Some((result.id.vantage, result.id.address, late::stalled_since(result)?));
        // Heavy loss, too, lets a connection open and then stall. Only a held answer outweighs datagrams lost at random.
        let is_lossy = |result: &ProbeResult| {
            let mut alike =
                self.results.values().filter(|other| other.id.kind == Peer && other.id.node == result.id.node);
            alike.any(|other| other.id.protocol == Protocol::Udp && other.recent.iter().any(|run| run.scattered))
        };
        let is_sure = |result: &&ProbeResult| result.responder_stalled.is_some() || !is_lossy(result);
        let stalled = self.results.values().filter(|result| stall(result).is_some()).filter(is_sure);
        for (vantage, address, since) in Vec::from_iter(stalled.filter_map(stall)) {
            let is_its = |result: &&mut ProbeResult| (result.id.vantage, result.id.address) == (vantage, address);
            for result in self.results.values_mut().filter(is_its) {
                // The run that first meets a stall comes before the one that shows it to be one.
                result.recent.retain(|run| run.failed == 0 || since.since(run.at) > timeout * 2);
            }
        }
    }

    pub fn forget_address(&mut self, address: IpAddr) {
        self.results.retain(|_, result| result.ip() != Some(address));
    }

    pub fn forget_losses(&mut self, probes: &BTreeSet<ProbeId>) {
        self.results.values_mut().filter(|result| probes.contains(&result.id)).for_each(|result| result.recent.clear());
    }
}

/// An answer says more than a refusal, and since ICMP refusals are rate-limited, a refusal more than a timeout.
fn telling(failure: &Failure) -> (bool, bool) {
    (!failure.reason.is_silence(), failure.reason != Reason::Timeout)
}
