//! How long a DNS server has kept its clients waiting of late.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{ProbeResult, Uptime};

/// A name server on a busy node takes some milliseconds, and one that its CPU limit throttles up to 100.
pub const DNS_WAIT_FLOOR: Duration = Duration::from_millis(50);

/// One run of a probe, by its slowest answer. It counts as failed only if no try was answered.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    pub at: Uptime,
    pub millis: u64,
    pub reply: Reply,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    /// In time or not.
    Answer,
    /// The A query was answered, and the AAAA query beside it failed or came long after.
    OnlyA,
    Error,
    Silence,
}

impl Wait {
    pub fn time(&self) -> Duration {
        Duration::from_millis(self.millis)
    }

    pub fn is_answer_after(&self, least: Duration) -> bool {
        self.reply == Reply::Answer && self.time() >= least
    }

    pub fn is_failure(&self) -> bool {
        self.reply >= Reply::Error
    }

    pub fn is_quick_answer(&self) -> bool {
        self.reply == Reply::Answer && self.time() < DNS_WAIT_FLOOR
    }
}

impl ProbeResult {
    pub fn has_answered_slowly(&self) -> bool {
        self.waits.iter().any(|wait| wait.is_answer_after(DNS_WAIT_FLOOR))
    }

    /// Whether its latest run was like that.
    pub fn last_wait_is(&self, holds: impl Fn(&Wait) -> bool) -> bool {
        self.waits.last().is_some_and(holds)
    }
}
