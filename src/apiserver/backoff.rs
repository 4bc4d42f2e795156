//! How long to wait, so that thousands of agents never act in step.

use std::time::Duration;

use tokio::time::{Instant, sleep};

/// A random time between nothing and `most`.
pub fn up_to(most: Duration) -> Duration {
    most.mul_f64(fastrand::f64())
}

/// `period`, give or take a fifth.
pub fn about(period: Duration) -> Duration {
    period.mul_f64(0.8 + 0.4 * fastrand::f64())
}

/// The time over which `nodes` agents must spread one request each to stay at `per_second` together.
pub fn spread(nodes: usize, per_second: u32) -> Duration {
    Duration::from_secs(nodes as u64) / per_second
}

#[derive(Default)]
pub struct Backoff {
    failures: u32,
}

impl Backoff {
    const FIRST: Duration = Duration::from_millis(500);
    /// A restart of the API server takes under a minute or two, and its end should be seen soon.
    const SHORT_OUTAGE_CAP: Duration = Duration::from_secs(8);
    const SHORT_OUTAGE_TRIES: u32 = 20;
    const LONG_OUTAGE_CAP: Duration = Duration::from_secs(30);
    const FLEET_RETRIES_PER_SECOND: u32 = 250;

    /// The wait after one more failure, in a cluster of `nodes`.
    pub fn next(&mut self, nodes: usize) -> Duration {
        let cap = if self.failures < Self::SHORT_OUTAGE_TRIES { Self::SHORT_OUTAGE_CAP } else { Self::LONG_OUTAGE_CAP };
        let ceiling = (Self::FIRST * (1 << self.failures.min(8))).min(cap);
        self.failures = self.failures.saturating_add(1);
        ceiling / 2 + up_to((ceiling / 2).max(spread(nodes, Self::FLEET_RETRIES_PER_SECOND)))
    }

    pub fn reset(&mut self) {
        self.failures = 0;
    }
}

/// The pauses between re-reads of something that stays wrong: short at first, then longer.
pub fn slowing(repeats: u32, first: Duration, last: Duration) -> Duration {
    about((first * (1 << repeats.saturating_sub(1).min(8))).min(last))
}

/// A token bucket that can go into debt, because an answer's size is known only afterwards.
pub struct Budget {
    per_second: f64,
    burst: f64,
    /// When everything spent so far will have been earned back.
    repaid_at: Instant,
}

impl Budget {
    pub fn new(per_second: f64, burst: f64) -> Self {
        Self { per_second, burst, repaid_at: Instant::now() }
    }

    pub fn spend(&mut self, amount: usize) {
        self.repaid_at = self.repaid_at.max(Instant::now()) + Duration::from_secs_f64(amount as f64 / self.per_second);
    }

    /// The wait before routine work, which leaves the burst for urgent work.
    pub fn until_full(&self) -> Duration {
        self.repaid_at.saturating_duration_since(Instant::now())
    }

    /// The wait before urgent work.
    pub fn until_available(&self) -> Duration {
        self.until_full().saturating_sub(Duration::from_secs_f64(self.burst / self.per_second))
    }

    /// The wait before work that is wanted soon, and may take a sixth of the burst.
    pub fn until_ample(&self) -> Duration {
        self.until_full().saturating_sub(Duration::from_secs_f64(self.burst / self.per_second / 6.0))
    }

    pub async fn available(&self) {
        sleep(self.until_available()).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retries_slow_down_but_notice_the_end_of_a_short_outage() {
        let mut backoff = Backoff::default();
        let waits: Vec<_> = (0..40).map(|_| backoff.next(3).as_secs_f64()).collect();
        assert!((0.25..=0.5).contains(&waits[0]), "{waits:?}");
        assert!(waits[4..20].iter().all(|wait| (4.0..=8.0).contains(wait)), "{waits:?}");
        assert!(waits[20..].iter().all(|wait| (15.0..=30.0).contains(wait)), "{waits:?}");
        backoff.reset();
        assert!(backoff.next(3) <= Backoff::FIRST);
    }

    #[test]
    fn five_thousand_agents_do_not_come_back_in_the_same_second() {
        fastrand::seed(1);
        let mut per_second = [0; 21];
        for _ in 0..5000 {
            per_second[Backoff::default().next(5000).as_secs() as usize] += 1;
        }
        assert!(per_second.iter().all(|&count| count < 320), "{per_second:?}");
    }

    #[tokio::test(start_paused = true)]
    async fn a_budget_allows_its_burst_and_then_its_rate() {
        let started = Instant::now();
        let mut budget = Budget::new(100.0, 1000.0);
        for _ in 0..3 {
            budget.available().await;
            budget.spend(500);
        }
        assert_eq!(started.elapsed().as_secs(), 0);
        for _ in 0..10 {
            budget.available().await;
            budget.spend(500);
        }
        assert_eq!(started.elapsed().as_secs(), 50);
        assert_eq!(budget.until_full().as_secs_f64().round(), 15.0);
    }
}
