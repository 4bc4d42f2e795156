use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Milliseconds since the process started. Ages are measured in this, so a jump of the wall clock moves none.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Uptime(pub u64);

impl Uptime {
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }
}
