//! How long round trips to other nodes take, and how long they usually do.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{ProbeResult, Uptime};

/// The least added delay that a workload would feel. Nothing quicker than this is ever slow.
pub const DELAY_FLOOR: Duration = Duration::from_millis(20);

/// A spell in which a probe of the mesh has had tries that took much longer than usual.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Delay {
    pub since: Uptime,
    /// When the latest run with a slow try began.
    pub last: Uptime,
    /// It has gone on for too long, and in too many tries, to be a spike.
    pub lasting: bool,
    /// The recent tries that were answered, how many of them were slow, and how many of those missed the timeout.
    pub answered: u32,
    pub slow: u32,
    pub late: u32,
    /// The median of the slow ones.
    pub micros: u64,
    pub usual_micros: u64,
    pub yardstick: Yardstick,
}

/// Where a usual time comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Yardstick {
    OwnPast,
    /// The other nodes in the same zone as the far end.
    SameZone,
}

impl ProbeResult {
    /// Its delay, if that is lasting.
    pub fn slowness(&self) -> Option<&Delay> {
        self.delay.as_ref().filter(|delay| delay.lasting)
    }

    /// Whether a delay on its way may be what it shows.
    pub fn took_long(&self) -> bool {
        self.delay.is_some()
            || self.recent.iter().any(|run| run.slow > 0)
            || self.micros.is_some_and(|micros| Duration::from_micros(micros) >= DELAY_FLOOR)
    }
}
