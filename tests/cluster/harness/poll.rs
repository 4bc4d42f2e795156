//! Waiting on a cluster.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

/// A deadline that a busy machine meets too. How fast things really are is for the scoreboard to say.
pub const PATIENCE: Duration = Duration::from_secs(90);

const PAUSE: Duration = Duration::from_millis(250);

/// Tries until `attempt` succeeds, and fails with its last error at the deadline.
pub fn eventually<T>(what: &str, limit: Duration, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    loop {
        match attempt() {
            Ok(value) => return Ok(value),
            Err(error) if start.elapsed() > limit => return Err(error.context(format!("{what}: not within {limit:?}"))),
            Err(_) => sleep(PAUSE),
        }
    }
}

/// Fails as soon as `check` does, at any time in the span.
pub fn throughout(what: &str, span: Duration, mut check: impl FnMut() -> Result<()>) -> Result<()> {
    let start = Instant::now();
    loop {
        check().with_context(|| format!("{what}: no longer so after {:.1?}", start.elapsed()))?;
        if start.elapsed() > span {
            return Ok(());
        }
        sleep(PAUSE);
    }
}
