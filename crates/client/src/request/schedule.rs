//! How often, how fast and for how long one address is tried.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use crate::request::wire::Effort;

/// These miss a fault of one in ten less than once in a hundred runs.
const USUAL_TRIES: usize = 45;
const USUAL_SPAN: Duration = Duration::from_secs(10);
pub const LONGEST_SPAN: Duration = Duration::from_secs(3600);
const SHORTEST_GAP: Duration = Duration::from_millis(150);
/// Over all addresses: 40 tries a second.
const SHARED_GAP: Duration = Duration::from_millis(25);
/// One timeout alone does not tell a dead path from a lossy one.
const FEWEST_TRIES: usize = 2;
/// When so many have failed and none has passed, more would say nothing new.
const HOPELESS: usize = 10;

#[derive(Clone, Copy)]
pub struct Schedule {
    start: Instant,
    gap: Duration,
    fewest: usize,
    most: usize,
    pub span: Duration,
    /// The user named no count or span, so the tries may end early.
    pub is_free: bool,
}

impl Schedule {
    pub fn new(effort: Effort, addresses: usize) -> Self {
        let is_free = effort.count.is_none() && effort.span.is_none();
        Self {
            start: Instant::now(),
            gap: SHORTEST_GAP.max(SHARED_GAP * addresses as u32),
            fewest: if is_free { FEWEST_TRIES } else { 1 },
            most: effort.count.unwrap_or(if is_free { USUAL_TRIES } else { usize::MAX }),
            span: effort.span.unwrap_or(if is_free { USUAL_SPAN } else { LONGEST_SPAN }).min(LONGEST_SPAN),
            is_free,
        }
    }

    /// Each lookup is at least two queries, so half as many see as much.
    pub fn for_lookups(effort: Effort) -> Self {
        let tries = Self::new(effort, 1);
        Self { gap: tries.gap * 2, fewest: 1, most: tries.most.div_ceil(2), ..tries }
    }

    pub fn briefly(most: usize, addresses: usize) -> Self {
        Self { fewest: 1, most, span: USUAL_SPAN / 3, ..Self::new(Effort::default(), addresses) }
    }

    /// A span that the user gave includes the wait for the name's addresses.
    pub fn after(self, spent: Duration) -> Self {
        if self.is_free { self } else { Self { span: self.span.saturating_sub(spent), ..self } }
    }

    /// Spreads the addresses' tries, so that they do not come in bursts.
    pub fn in_turn(self, turn: usize) -> Self {
        Self { start: self.start + SHARED_GAP * turn as u32, ..self }
    }

    /// When the try with this number is due, if none waits for another.
    pub fn due(&self, number: u32) -> Instant {
        self.start + self.gap * number
    }

    /// Waits for the next try, if there is to be one. `last` is when the one before began.
    pub async fn next(&self, last: &mut Option<Instant>, tries: usize, failed: usize) -> bool {
        let due = last.map_or(self.start, |last| last + self.gap).max(Instant::now());
        let is_hopeless = self.is_free && failed == tries && tries >= HOPELESS;
        if tries >= self.most || is_hopeless || (tries >= self.fewest && due >= self.start + self.span) {
            return false;
        }
        sleep_until(due).await;
        *last = Some(Instant::now());
        true
    }
}
