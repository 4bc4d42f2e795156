//! Counts of lost tries, and what they say of a rate.

use std::iter::Sum;

use serde::{Deserialize, Serialize};

use super::{ProbeResult, Uptime};

/// One run of a probe.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub at: Uptime,
    pub sent: u32,
    pub failed: u32,
    /// Tries that passed, but late.
    pub slow: u32,
    /// Tries were lost and answered by turns. An outage that begins or ends in mid-burst cannot do that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub scattered: bool,
}

impl Tally {
    /// Some tries were lost, and some were not.
    pub fn is_partial(&self) -> bool {
        0 < self.failed && self.failed < self.sent
    }
}

impl ProbeResult {
    /// Whether some recent try was lost.
    pub fn has_lost(&self) -> bool {
        self.recent.iter().any(|run| run.failed > 0)
    }

    /// Whether some recent try was lost or slow.
    pub fn has_suffered(&self) -> bool {
        self.recent.iter().any(|run| run.failed + run.slow > 0)
    }

    /// When the last run began that shows loss at random, as opposed to an outage.
    pub fn last_lost_at_random(&self) -> Option<Uptime> {
        let is_random = |(index, run): &(usize, &Tally)| {
            run.is_partial() && (run.scattered || self.recent[..*index].last().is_some_and(Tally::is_partial))
        };
        self.recent.iter().enumerate().rfind(is_random).map(|(_, run)| run.at)
    }
}

/// The tries of any number of runs.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct LossCount {
    pub sent: u32,
    pub lost: u32,
}

impl LossCount {
    pub fn rate(self) -> f64 {
        f64::from(self.lost) / f64::from(self.sent.max(1))
    }

    /// The true rate is lower than this about once in a thousand times.
    pub fn least_rate(self) -> f64 {
        self.bound(-1.0)
    }

    /// The true rate is higher than this about once in a thousand times.
    pub fn most_rate(self) -> f64 {
        self.bound(1.0)
    }

    /// Wilson's score interval, which holds for few tries and for rates near 0 and 1.
    fn bound(self, side: f64) -> f64 {
        const DEVIATIONS: f64 = 3.0;
        let (sent, rate, squared) = (f64::from(self.sent), self.rate(), DEVIATIONS * DEVIATIONS);
        let spread = DEVIATIONS * (sent * rate * (1.0 - rate) + squared / 4.0).sqrt();
        ((sent * rate + squared / 2.0 + side * spread) / (sent + squared)).clamp(0.0, 1.0)
    }
}

impl<'a> Sum<&'a Tally> for LossCount {
    fn sum<I: Iterator<Item = &'a Tally>>(runs: I) -> Self {
        runs.map(|run| Self { sent: run.sent, lost: run.failed.min(run.sent) }).sum()
    }
}

impl Sum for LossCount {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.fold(Self::default(), |all, one| Self {
            sent: all.sent.saturating_add(one.sent),
            lost: all.lost.saturating_add(one.lost),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bounds_hold_the_rate_and_narrow_with_more_tries() {
        let bounds = |lost, sent| {
            let count = LossCount { sent, lost };
            [count.least_rate(), count.most_rate()].map(|rate| (rate * 1000.0).round())
        };
        assert_eq!(bounds(0, 0), [0.0, 1000.0]);
        assert_eq!(bounds(2, 100), [3.0, 116.0]);
        assert_eq!(bounds(200, 10_000), [16.0, 25.0]);
        assert_eq!(bounds(8, 8), [471.0, 1000.0]);
    }
}
