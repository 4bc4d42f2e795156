//! The process's two clocks.

use std::sync::LazyLock;
use std::time::Instant;

use jiff::Timestamp;
use nodenet_core::model::Uptime;

static STARTED: LazyLock<Instant> = LazyLock::new(Instant::now);

pub fn uptime() -> Uptime {
    Uptime(u64::try_from(STARTED.elapsed().as_millis()).unwrap_or(u64::MAX))
}

/// The wall clock, in whole seconds.
pub fn now() -> Timestamp {
    let now = Timestamp::now();
    Timestamp::from_second(now.as_second()).unwrap_or(now)
}
