//! A clock that stands still while this process does not get to run, so that a busy machine is no slow network.

use std::cell::Cell;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use crate::request::wire::Micros;

const TICK: Duration = Duration::from_millis(20);
/// Windows's timers are this coarse.
const SLACK: Duration = Duration::from_millis(20);

pub struct Clock {
    start: Instant,
    next_tick: Cell<Instant>,
    paused: Cell<Duration>,
}

impl Clock {
    pub fn new() -> Self {
        let start = Instant::now();
        Self { start, next_tick: Cell::new(start + TICK), paused: Cell::default() }
    }

    /// Must be polled beside whatever is timed.
    pub async fn watch<Never>(&self) -> Never {
        loop {
            sleep_until(self.next_tick.get()).await;
            let now = Instant::now();
            self.paused.set(self.paused_by(now));
            self.next_tick.set(now + TICK);
        }
    }

    /// After a pause, the work may be polled before the watch is.
    fn paused_by(&self, now: Instant) -> Duration {
        self.paused.get() + now.saturating_duration_since(self.next_tick.get() + SLACK)
    }

    pub fn now(&self) -> Micros {
        let now = Instant::now();
        micros((now - self.start).saturating_sub(self.paused_by(now)))
    }

    pub fn since(&self, earlier: Micros) -> Micros {
        self.now().saturating_sub(earlier)
    }

    /// `None` if the work takes longer by this clock.
    pub async fn within<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
        let end = self.now() + micros(limit);
        let expiry = async {
            while let left @ 1.. = end.saturating_sub(self.now()) {
                sleep(Duration::from_micros(left)).await;
            }
        };
        tokio::select! {
            biased;
            done = work => Some(done),
            () = expiry => None,
        }
    }
}

pub fn micros(span: Duration) -> Micros {
    u64::try_from(span.as_micros()).unwrap_or(u64::MAX)
}
