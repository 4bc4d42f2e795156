//! The condition that nodenet keeps on its Node.

use jiff::Timestamp;
use serde_json::{Value, json};

pub const CONDITION_TYPE: &str = "NodenetNetworkProblem";

#[derive(Debug, Clone, PartialEq)]
pub struct Condition {
    pub status: String,
    pub reason: String,
    pub message: String,
}

impl Condition {
    pub fn is_true(&self) -> bool {
        self.status == "True"
    }

    /// A message that only counts differently is worth no write to a Node, which the whole cluster watches.
    pub fn says_the_same(&self, other: &Self) -> bool {
        (&self.status, &self.reason) == (&other.status, &other.reason)
    }

    /// A strategic merge patch of the Node's status, which leaves its other conditions alone.
    pub fn patch(&self, before: Option<&Self>, now: Timestamp) -> Value {
        let mut condition = json!({
            "type": CONDITION_TYPE, "status": self.status, "reason": self.reason, "message": self.message,
            "lastHeartbeatTime": now,
        });
        if before.is_none_or(|before| before.status != self.status) {
            condition["lastTransitionTime"] = json!(now);
        }
        json!({"status": {"conditions": [condition]}})
    }
}
