use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Canary, Cluster, Cni, DiagnosisSettings, Family, Host, ProbeResult, Uptime};

pub const SNAPSHOT_FORMAT: u32 = 1;

/// Everything that a verdict rests on. It holds no secret.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub format: u32,
    pub version: String,
    pub node: String,
    pub taken: Timestamp,
    pub uptime: Uptime,
    pub policy: DiagnosisSettings,
    pub host: Host,
    pub cni: Cni,
    pub cluster: Cluster,
    pub canary: Canary,
    pub probes: Vec<ProbeResult>,
    pub history: History,
}

/// The little of the past that rules need.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    /// A single look, as by `nodenet check`, cannot wait out hold times.
    pub single_look: bool,
    /// When each finding that was suspected in the round before was first suspected.
    pub onsets: Vec<Onset>,
    /// When each kernel counter last rose, by its name.
    pub counters_rose: BTreeMap<String, Uptime>,
    /// The families in which other nodes' pods have had routes of their own.
    pub had_pod_routes: BTreeSet<Family>,
    /// The families in which other nodes' pods have answered by way of the default route.
    pub default_route_carried_pods: BTreeSet<Family>,
    pub had_cni_config: bool,
    pub had_kube_proxy: bool,
    /// When a live pod last held each address that is still leased, within the leak grace period.
    pub last_held: BTreeMap<IpAddr, Uptime>,
    /// Since when each pod address has been shared, or in use without a lease.
    pub address_in_doubt: BTreeMap<IpAddr, Uptime>,
    /// Oldest first.
    pub timeline: Vec<TimelineEntry>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Onset {
    pub id: String,
    pub family: Option<Family>,
    pub subject: String,
    pub uptime: Uptime,
    pub time: Timestamp,
    /// It was confirmed, and has outlasted its hold time.
    pub open: bool,
    /// The change just before it.
    pub change: Option<TimelineEntry>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TimelineEntry {
    pub time: Timestamp,
    pub kind: TimelineKind,
    pub text: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum TimelineKind {
    Opened,
    Closed,
    Route,
    Address,
    Link,
    Sysctl,
    Cni,
    Endpoints,
}
