//! How long round trips to other nodes take, and how long they usually do.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Family, Name, ProbeResult, Uptime, Vantage};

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
    /// The other nodes in the same zone as the far end or, without zones, on the same link.
    Like,
    /// No usual time is known, and the probe's timeout stands in for it.
    Timeout,
}

/// What one kind of round trip to one node usually takes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Baseline {
    #[serde(flatten)]
    pub way: Way,
    #[serde(flatten)]
    pub ends: Ends,
    /// Nine tries in ten are answered within this time.
    pub micros: u64,
    pub yardstick: Yardstick,
    /// Brought up to date once an hour.
    pub seen: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slow_since: Option<Timestamp>,
    /// It was slow for so long that this became its usual time, so it is no longer compared with its zone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub accepted: bool,
}

/// From pod to pod, or from host to host.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Way {
    pub node: Name,
    pub vantage: Vantage,
    pub family: Family,
}

/// Where this node and the other one are, and when the other was created.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ends {
    pub own_zone: Option<Name>,
    pub zone: Option<Name>,
    pub created: Option<Timestamp>,
    /// The other node is in the subnet of this one's uplink, and that is no tunnel.
    #[serde(default)]
    pub on_link: bool,
}

impl Ends {
    /// Whether the labels and the Node are still the same. The links may be unreadable for a while, and do not count.
    pub fn are_still(&self, earlier: &Self) -> bool {
        (&self.own_zone, &self.zone, self.created) == (&earlier.own_zone, &earlier.zone, earlier.created)
    }

    /// Whether both ways should be about as long. A node with no zone may be anywhere, unless it is on this link.
    pub fn are_like(&self, other: &Self) -> bool {
        let has_zones = self.own_zone.is_some() && self.zone.is_some();
        (&self.own_zone, &self.zone) == (&other.own_zone, &other.zone) && (has_zones || (self.on_link && other.on_link))
    }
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
