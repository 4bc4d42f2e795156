//! From findings to what happened: each node's records, and the cluster's incidents that they add up to.
//!
//! `record` keeps one node's record of a finding. `pieces` takes the records apart into their spells, `correlate` says
//! which of those are one outage, and `join` makes an incident of the outages that are the same fault coming back.

mod join;
mod pieces;
mod record;

use jiff::Timestamp;
use serde::{Serialize, Serializer};

pub use self::join::join;
use crate::correlate::Cut;
use crate::model::{Difference, Finding, Incident, Severity, Spell};

/// One fault, as every node felt it. `nodenet history -o json` prints it, so field names are public.
///
/// Its id, finding and differences are those of the record that says most of its cause. Its times are the cause's.
#[derive(Debug, Clone, Serialize)]
pub struct ClusterIncident {
    /// One record can tell of two incidents, so this is not unique among them.
    pub id: String,
    /// `at`, then `felt_on`.
    pub nodes: Vec<String>,
    pub place: Place,
    /// The nodes where the fault was.
    pub at: Vec<String>,
    /// The other nodes that noticed it, as they came.
    pub felt_on: Vec<String>,
    #[serde(rename = "zones", serialize_with = "zones_of")]
    pub cut: Option<Cut>,
    pub start: Timestamp,
    pub end: Option<Timestamp>,
    /// Nobody saw it end, so it may have ended before `end`.
    pub end_unseen: bool,
    /// Without the pauses between its spells.
    pub open_seconds: u64,
    /// More than there are `spells`, where the agents no longer list them all.
    pub openings: u32,
    /// Oldest first.
    pub spells: Vec<Spell>,
    pub severity: Severity,
    pub finding: Finding,
    pub last_healthy: Option<Timestamp>,
    pub differences: Vec<Difference>,
    /// That record first. Each has only the spells that belong here.
    pub records: Vec<Incident>,
}

/// Where a fault was.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    Nodes,
    /// At one of the nodes or on the way between them. Nothing tells which.
    BetweenNodes,
    BetweenZones,
    /// In something that the nodes share, such as cluster DNS, the API or a target.
    Shared,
}

impl ClusterIncident {
    /// Whether it was open at some moment from `since` to `until`.
    pub fn was_open_within(&self, since: Timestamp, until: Timestamp) -> bool {
        let is_within = |start: Timestamp, end: Option<Timestamp>| start <= until && end.is_none_or(|end| end >= since);
        let lists_all = self.spells.len() >= self.openings as usize;
        is_within(self.start, self.end) && (!lists_all || self.spells.iter().any(|it| is_within(it.start, it.end)))
    }
}

fn zones_of<S: Serializer>(cut: &Option<Cut>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(cut.iter().flat_map(Cut::zones))
}
