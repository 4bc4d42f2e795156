use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Canary, Cluster, Cni, DiagnosisSettings, History, Host, Inspection, Location, Name, ProbeResult, Uptime};

pub const SNAPSHOT_FORMAT: u32 = 1;

/// Everything that a verdict rests on. It holds no secret.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename = "snapshot")]
pub struct Snapshot {
    pub format: u32,
    pub version: String,
    pub node: Name,
    #[serde(rename = "standpoint", default, skip_serializing_if = "Option::is_none")]
    pub location: Option<Location>,
    pub taken: Timestamp,
    pub uptime: Uptime,
    #[serde(rename = "policy")]
    pub settings: DiagnosisSettings,
    pub host: Host,
    pub cni: Cni,
    pub cluster: Cluster,
    pub canary: Canary,
    pub probes: Vec<ProbeResult>,
    pub history: History,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inspection: Option<Inspection>,
    /// It was asked for from off the node, so what tenants wrote or named is replaced.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub names_hidden: bool,
}
