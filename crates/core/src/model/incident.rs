//! What an agent keeps of a finding for the morning after. `/incidents` serves these, so field names are public.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::{EnumIter, IntoStaticStr};

use super::{Finding, Message, Name, Report, Severity, Snapshot};

/// Raised when a stored field changes its meaning. A new field with a default needs none.
pub const INCIDENT_FORMAT: u32 = 1;

/// One finding on one node, from its opening to its last closing.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Incident {
    /// Its start in UTC and six random digits, such as `20260102-030405-3fa9c1`.
    pub id: String,
    pub node: Name,
    pub start: Timestamp,
    /// `None` while it lasts.
    pub end: Option<Timestamp>,
    /// It was over when the agent came back from a restart, so it may have ended before `end`.
    #[serde(default)]
    pub end_unseen: bool,
    /// As it was said at its worst.
    pub finding: Finding,
    /// When it last grew worse, or first named a firewall rule.
    pub worsened: Option<Timestamp>,
    /// How often the finding opened.
    pub openings: u32,
    /// The first opening and the latest few, oldest first.
    pub spells: Vec<Spell>,
    /// How long the spells lasted that are no longer listed.
    #[serde(default)]
    pub unlisted_seconds: u64,
    /// When the last healthy snapshot before it was taken.
    pub last_healthy: Option<Timestamp>,
    /// Between that snapshot and the one at its opening.
    pub differences: Vec<Difference>,
    /// The evidence that the agent can give.
    #[serde(default)]
    pub kept: BTreeSet<Part>,
    /// No agent has it any more, and it was pieced together from the Node's Events.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub from_events: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Spell {
    pub start: Timestamp,
    pub end: Option<Timestamp>,
    /// At its worst. Older records do not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub severity: Option<Severity>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    pub what: String,
    pub before: String,
    pub after: String,
}

/// The optional fields of [`WholeIncident`], in the order in which they are given room.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, EnumIter, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Part {
    Report,
    Snapshot,
    WorstReport,
    WorstSnapshot,
    HealthySnapshot,
}

/// What `/incidents` serves.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename = "incidents")]
pub struct IncidentList {
    pub incident_format: u32,
    pub node: Name,
    /// Oldest first.
    pub incidents: Vec<Incident>,
    /// Why the list may have gaps.
    #[serde(default)]
    pub notes: Vec<Message>,
}

/// What `/incidents/ID` serves.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename = "incident")]
pub struct WholeIncident {
    pub incident_format: u32,
    pub incident: Incident,
    /// At its opening, like `snapshot`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub report: Option<Report>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<Snapshot>,
    /// When it last grew worse, like `worst_snapshot`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worst_report: Option<Report>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worst_snapshot: Option<Snapshot>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub healthy_snapshot: Option<Snapshot>,
}

impl Incident {
    /// Such an id is safe in a path and in a URL.
    pub fn is_id(text: &str) -> bool {
        let is_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_hexdigit());
        text.split('-').map(str::len).eq([8, 6, 6]) && text.split('-').all(is_digits)
    }

    pub fn lasted_until(&self, time: Timestamp) -> bool {
        self.end.is_none_or(|end| end >= time)
    }

    /// When its finding was said.
    pub fn seen_at(&self) -> Timestamp {
        self.worsened.unwrap_or(self.start)
    }

    pub fn unlisted_spells(&self) -> u32 {
        self.openings.saturating_sub(self.spells.len().max(1).try_into().unwrap_or(u32::MAX))
    }

    /// Without the pauses between its spells.
    pub fn time_open(&self, now: Timestamp) -> Duration {
        let listed = self.spells.iter().map(|spell| spell.length(now));
        listed.fold(Duration::from_secs(self.unlisted_seconds), Duration::saturating_add)
    }
}

impl Spell {
    pub fn new(start: Timestamp, end: Option<Timestamp>) -> Self {
        Self { start, end, severity: None }
    }

    pub fn length(&self, now: Timestamp) -> Duration {
        self.end.unwrap_or(now).duration_since(self.start).try_into().unwrap_or_default()
    }
}

impl WholeIncident {
    pub fn snapshots(&self) -> impl Iterator<Item = &Snapshot> {
        [&self.healthy_snapshot, &self.snapshot, &self.worst_snapshot].into_iter().flatten()
    }

    /// The snapshot that its finding was said of.
    pub fn replayed(&self) -> Option<&Snapshot> {
        self.worst_snapshot.as_ref().or(self.snapshot.as_ref())
    }
}
