//! When to look next: on the beat, and sooner for a reason, within a budget.

use std::time::Duration;

use tokio::time::Instant;

/// Between looks at news from the API or the canary, which come in floods while pods churn.
const NEWS_GAP: Duration = Duration::from_millis(500);
/// Lets a change of several steps, such as an address and its routes, finish.
const SETTLE: Duration = Duration::from_millis(100);
/// Between the starts of two rounds that are not on the beat.
const EXTRA_GAP: Duration = Duration::from_secs(1);

/// Ordered by how much each does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Look {
    /// Read the sources again, and run only new probes.
    News,
    /// The kernel's state changed: bring the next round forward.
    Sooner,
    /// Run everything, to confirm a suspicion.
    Confirm,
}

/// Allows a burst, then one in each period.
struct Allowance {
    period: Duration,
    burst: u32,
    /// When it will be whole again.
    whole_at: Instant,
}

impl Allowance {
    fn take(&mut self, now: Instant) -> bool {
        let granted = self.whole_at.saturating_duration_since(now) < self.period * self.burst;
        if granted {
            self.whole_at = self.whole_at.max(now) + self.period;
        }
        granted
    }
}

pub struct Pace {
    interval: Duration,
    next_round: Instant,
    last_look: Instant,
    last_probing: Instant,
    early: Option<(Instant, Look)>,
    advances: Allowance,
    confirmations: Allowance,
}

impl Pace {
    pub fn new(interval: Duration) -> Self {
        let now = Instant::now();
        Self {
            interval,
            next_round: now,
            last_look: now,
            last_probing: now,
            early: None,
            // Whatever the kernel does, a healthy node stays near its budget of queries.
            advances: Allowance { period: interval * 8, burst: 10, whole_at: now },
            confirmations: Allowance { period: interval, burst: 12, whole_at: now },
        }
    }

    pub fn due(&self) -> Instant {
        self.early.map_or(self.next_round, |(at, _)| at.min(self.next_round))
    }

    pub fn ask(&mut self, look: Look) {
        if self.early.is_some_and(|(_, asked)| asked >= look) {
            return;
        }
        let now = Instant::now();
        self.early = Some(match look {
            Look::Confirm if self.confirmations.take(now) => (self.last_probing + EXTRA_GAP, look),
            Look::Sooner if self.advances.take(now) => ((self.last_probing + EXTRA_GAP).max(now + SETTLE), look),
            _ => (self.early.map_or((self.last_look + NEWS_GAP).max(now + SETTLE), |(at, _)| at), Look::News),
        });
    }

    /// Starts the look that is due: whether it is a round on the beat, and what was asked for beside.
    pub fn begin(&mut self) -> (bool, Option<Look>) {
        let now = Instant::now();
        let asked = self.early.take().map(|(_, look)| look);
        let on_the_beat = now >= self.next_round || asked == Some(Look::Sooner);
        if on_the_beat {
            // The jitter keeps nodes that started together from probing together.
            self.next_round = now + self.interval.mul_f64(0.9 + fastrand::f64() * 0.2);
        }
        if on_the_beat || asked > Some(Look::News) {
            self.last_probing = now;
        }
        self.last_look = now;
        (on_the_beat, asked)
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep_until;

    use super::*;

    /// The looks in ten minutes of being asked for this one without pause.
    async fn looks_under_a_storm_of(look: Look) -> Vec<(bool, Option<Look>)> {
        let mut pace = Pace::new(Duration::from_secs(5));
        let end = Instant::now() + Duration::from_secs(600);
        let mut looks = Vec::new();
        while Instant::now() < end {
            pace.ask(look);
            sleep_until(pace.due()).await;
            looks.push(pace.begin());
        }
        looks
    }

    #[tokio::test(start_paused = true)]
    async fn a_storm_of_kernel_events_adds_few_rounds_and_loses_none() {
        let looks = looks_under_a_storm_of(Look::Sooner).await;
        assert!((120..=150).contains(&looks.iter().filter(|(on_the_beat, _)| *on_the_beat).count()));
        assert!((20..=25).contains(&looks.iter().filter(|(_, look)| *look == Some(Look::Sooner)).count()));
    }

    #[tokio::test(start_paused = true)]
    async fn a_suspicion_that_never_settles_at_most_doubles_the_rounds() {
        let looks = looks_under_a_storm_of(Look::Confirm).await;
        assert!((100..=133).contains(&looks.iter().filter(|(_, look)| *look == Some(Look::Confirm)).count()));
    }
}
