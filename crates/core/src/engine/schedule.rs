//! When to look next: a round at each interval, and sooner for a reason, within a budget.

use std::time::Duration;

use crate::model::Uptime;

/// Between looks at news from the API or the canary, which come in floods while pods churn.
const NEWS_GAP: Duration = Duration::from_millis(500);
/// Lets a change of several steps, such as an address and its routes, finish.
const SETTLE: Duration = Duration::from_millis(100);
/// Between the starts of two looks that probe out of turn.
const EXTRA_GAP: Duration = Duration::from_secs(1);
/// How long after new trouble the node is watched for it to come back.
const WATCH: Duration = Duration::from_secs(15);

/// Ordered by how much each does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Look {
    /// Read the sources again, and run only new probes.
    News,
    /// A burst of each echo, to measure a loss that is known.
    Follow,
    /// The same, to tell whether a lost packet was a stray one.
    Measure,
    /// A few cheap probes, since a fault that flaps would slip between the rounds. Only granted after new trouble.
    Watch,
    /// The kernel's state changed: bring the next round forward.
    Sooner,
    /// Run everything, to confirm a suspicion.
    Confirm,
}

/// A token bucket: allows a burst, then one in each period.
#[derive(Clone)]
struct Allowance {
    period: Duration,
    burst: u32,
    /// When it will be whole again.
    whole_at: Uptime,
}

impl Allowance {
    fn take(&mut self, now: Uptime) -> bool {
        let granted = self.whole_at.since(now) < self.period * self.burst;
        if granted {
            self.whole_at = self.whole_at.max(now) + self.period;
        }
        granted
    }
}

#[derive(Clone)]
pub struct Schedule {
    interval: Duration,
    random: fastrand::Rng,
    looks: u64,
    next_round: Uptime,
    last_look: Uptime,
    last_probing: Uptime,
    watch_until: Uptime,
    early: Option<(Uptime, Look)>,
    advances: Allowance,
    confirmations: Allowance,
    watches: Allowance,
    measurements: Allowance,
}

impl Schedule {
    pub fn new(now: Uptime, interval: Duration, random: fastrand::Rng) -> Self {
        Self {
            interval,
            random,
            looks: 0,
            next_round: now,
            last_look: now,
            last_probing: now,
            watch_until: now,
            early: None,
            // Whatever the kernel does, a healthy node stays near its budget of queries.
            advances: Allowance { period: interval * 8, burst: 10, whole_at: now },
            confirmations: Allowance { period: interval, burst: 12, whole_at: now },
            watches: Allowance { period: interval, burst: 30, whole_at: now },
            measurements: Allowance { period: interval * 2, burst: 60, whole_at: now },
        }
    }

    pub fn due(&self) -> Uptime {
        self.early.map_or(self.next_round, |(at, _)| at.min(self.next_round))
    }

    pub fn is_first_look(&self) -> bool {
        self.looks == 1
    }

    pub fn watch(&mut self, now: Uptime) {
        self.watch_until = now + WATCH;
    }

    pub fn ask(&mut self, now: Uptime, look: Look) {
        if self.early.is_some_and(|(_, asked)| asked >= look) {
            return;
        }
        let out_of_turn = self.last_probing + EXTRA_GAP;
        self.early = Some(match look {
            Look::Confirm if self.confirmations.take(now) => (out_of_turn, look),
            Look::Sooner if self.advances.take(now) => (out_of_turn.max(now + SETTLE), look),
            Look::Watch if now < self.watch_until && self.watches.take(now) => (out_of_turn, look),
            Look::Measure if self.measurements.take(now) => (out_of_turn, look),
            Look::Follow => (out_of_turn, look),
            Look::Watch | Look::Measure => return,
            _ => self.early.unwrap_or(((self.last_look + NEWS_GAP).max(now + SETTLE), Look::News)),
        });
    }

    pub fn ask_at_once(&mut self, now: Uptime, look: Look) {
        self.early = Some((now, look));
    }

    /// Starts the look that is due: whether it is a new round, and what was asked for beside.
    pub fn begin(&mut self, now: Uptime) -> (bool, Option<Look>) {
        let asked = self.early.take().map(|(_, look)| look);
        let is_round = now >= self.next_round || asked == Some(Look::Sooner);
        if is_round {
            // The jitter keeps nodes that started together from probing together.
            self.next_round = now + self.interval.mul_f64(0.9 + self.random.f64() * 0.2);
        }
        if is_round || asked > Some(Look::News) {
            self.last_probing = now;
        }
        (self.last_look, self.looks) = (now, self.looks + 1);
        (is_round, asked)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The looks in ten minutes of being asked for this one without pause.
    fn looks_under_a_storm_of(look: Look) -> Vec<(bool, Option<Look>)> {
        let mut now = Uptime(0);
        let mut schedule = Schedule::new(now, Duration::from_secs(5), fastrand::Rng::with_seed(1));
        let mut looks = Vec::new();
        while now < Uptime(600_000) {
            schedule.watch(now);
            schedule.ask(now, look);
            now = now.max(schedule.due());
            looks.push(schedule.begin(now));
        }
        looks
    }

    #[test]
    fn a_storm_of_kernel_events_adds_few_rounds_and_loses_none() {
        let looks = looks_under_a_storm_of(Look::Sooner);
        assert!((120..=150).contains(&looks.iter().filter(|(is_round, _)| *is_round).count()));
        assert!((20..=25).contains(&looks.iter().filter(|(_, look)| *look == Some(Look::Sooner)).count()));
    }

    #[test]
    fn trouble_that_never_settles_adds_one_look_of_each_sort_to_a_round() {
        for look in [Look::Confirm, Look::Watch] {
            let granted = looks_under_a_storm_of(look).iter().filter(|(_, asked)| *asked == Some(look)).count();
            assert!((100..=151).contains(&granted), "{look:?}: {granted}");
        }
    }
}
