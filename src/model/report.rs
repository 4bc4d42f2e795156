//! The verdict as `/status` serves it. Field names are public.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString, IntoStaticStr};

use super::{Family, ProbeKind, Protocol, TimelineEntry, Vantage};

pub const REPORT_SCHEMA: u32 = 1;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub schema: u32,
    pub node: String,
    /// Never `NotApplicable`.
    pub verdict: Status,
    pub checks: BTreeMap<Check, Status>,
    /// Causes only, worst first.
    pub findings: Vec<Finding>,
    pub pools: Vec<Pool>,
    #[serde(default)]
    pub time: Timestamp,
    #[serde(default)]
    pub version: String,
    /// Findings that the settings leave out of the verdict.
    #[serde(default)]
    pub ignored: Vec<Finding>,
    /// What could not be seen or does not apply, and why.
    #[serde(default)]
    pub notes: Vec<Note>,
    /// Such as `https://[fd00:96::1]:443`.
    #[serde(default)]
    pub api_url: Option<String>,
    #[serde(default)]
    pub families: Vec<FamilyReport>,
    #[serde(default)]
    pub probes: Vec<ProbeReport>,
    /// Oldest first.
    #[serde(default)]
    pub timeline: Vec<TimelineEntry>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, Display, IntoStaticStr, EnumIter)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    Healthy,
    Degraded,
    Failing,
    #[default]
    Unknown,
    NotApplicable,
}

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    Display,
    IntoStaticStr,
    EnumIter,
    EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Check {
    Dns,
    Service,
    Pool,
    Dualstack,
    Peers,
    Targets,
}

/// Ordered worst first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Severity {
    Critical,
    Warning,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Display, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Scope {
    Node,
    Cluster,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub id: String,
    pub severity: Severity,
    pub scope: Scope,
    /// `ipv4`, `ipv6`, or empty when it concerns both or neither.
    pub family: String,
    /// The other node, target or range at fault, if any.
    pub subject: String,
    pub since: Timestamp,
    pub summary: String,
    pub evidence: Vec<String>,
    pub next_step: String,
    /// The ids of the symptoms that this cause hides.
    pub explains: Vec<String>,
    /// The checks that it affects.
    #[serde(default)]
    pub checks: Vec<Check>,
    /// The change just before it, which the evidence also cites.
    #[serde(default)]
    pub change: Option<TimelineEntry>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pool {
    pub family: Family,
    /// The set's subnets, comma-separated; unique among the pools.
    pub cidr: String,
    pub capacity: Option<u64>,
    pub used: Option<u64>,
    pub leaked: Option<u64>,
    /// What was counted: `host-local`, or a bridge's name.
    #[serde(default)]
    pub source: String,
}

impl Pool {
    /// The largest whole number that JSON readers and Prometheus hold exactly.
    pub const MOST_REPORTED: u64 = 1 << 53;
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub check: Option<Check>,
    pub text: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FamilyReport {
    pub family: Family,
    pub expected: Option<bool>,
    /// Only the layers that could be seen.
    pub present: BTreeMap<Layer, bool>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Layer {
    Node,
    Bridge,
    Route,
    PodCidr,
    Pod,
    Service,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ProbeReport {
    pub probe: ProbeKind,
    pub vantage: Vantage,
    pub family: Option<Family>,
    pub protocol: Protocol,
    /// The address or name asked; for a user's target, its name.
    pub target: String,
    pub node: Option<String>,
    pub sent: u32,
    pub failed: u32,
    /// In words, such as "times out" or "answers NXDOMAIN".
    pub error: Option<String>,
    pub seconds: Option<f64>,
    pub age_seconds: u64,
    /// Failing is normal on some healthy clusters: no kube-proxy, no outside names.
    pub informational: bool,
}
