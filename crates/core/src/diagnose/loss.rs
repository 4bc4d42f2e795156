//! Telling lasting loss from a lost packet.

use std::collections::BTreeSet;
use std::time::Duration;

use super::selection::Probes;
use crate::model::{Tally, Uptime};

/// How far back runs count.
pub const LOSS_WINDOW: Duration = Duration::from_secs(45);
/// A rollout loses packets for a second or two; this is well beyond that.
const LEAST_SPAN: Duration = Duration::from_secs(12);
/// With this long since the last loss, it is over.
const QUIET: Duration = Duration::from_secs(12);
const LEAST_RUNS: usize = 4;
const LEAST_LOST_PERCENT: u64 = 3;
/// A busy node answers late now and then, so slowness must be far more common to count.
const LEAST_SLOW_PERCENT: u64 = 20;

/// A burst that is lost whole is an outage, which other findings name, and the runs on either side are its edges.
fn runs<'a>(probes: &'a Probes, now: Uptime) -> impl Iterator<Item = &'a Tally> {
    let is_outage = |run: &Tally| run.sent > 1 && run.failed == run.sent;
    let apart_from_outages = probes.iter().flat_map(move |probe| {
        let near = |index: usize| probe.recent.iter().take(index + 2).skip(index.saturating_sub(1));
        probe.recent.iter().enumerate().filter(move |(index, _)| !near(*index).any(is_outage)).map(|(_, run)| run)
    });
    apart_from_outages.filter(move |run| now.since(run.at) <= LOSS_WINDOW)
}

/// The seconds in which some run had such tries.
pub fn seconds_with(probes: &Probes, now: Uptime, bad: fn(&Tally) -> u32) -> BTreeSet<u64> {
    runs(probes, now).filter(|run| bad(run) > 0).map(|run| run.at.0 / 1000).collect()
}

pub struct Loss {
    pub sent: u64,
    pub lost: u64,
    pub slow: u64,
    pub over: Duration,
}

impl Loss {
    /// The loss of these probes together, if it is lasting.
    pub fn lasting(probes: &Probes, now: Uptime) -> Option<Self> {
        let sum = |field: fn(&Tally) -> u32| runs(probes, now).map(|run| u64::from(field(run))).sum::<u64>();
        let sent = sum(|run| run.sent);
        // Judged apart, so that one lost burst and a few late answers do not add up to something lasting.
        let began = |bad: fn(&Tally) -> u32, least_percent: u64| {
            let seconds = seconds_with(probes, now, bad);
            let (first, last) = (Uptime(seconds.first()? * 1000), Uptime(seconds.last()? * 1000));
            let lasting = seconds.len() >= LEAST_RUNS && last.since(first) >= LEAST_SPAN && now.since(last) <= QUIET;
            (lasting && sum(bad) * 100 >= sent * least_percent).then_some(first)
        };
        let began = began(|run| run.failed, LEAST_LOST_PERCENT).or(began(|run| run.slow, LEAST_SLOW_PERCENT))?;
        Some(Self { sent, lost: sum(|run| run.failed), slow: sum(|run| run.slow), over: now.since(began) })
    }

    pub fn percent(&self) -> u64 {
        (self.lost + self.slow) * 100 / self.sent.max(1)
    }
}
