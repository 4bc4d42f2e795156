//! The settings that bear on the verdict. They travel in the snapshot, so a replay judges as the agent did.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Family, Name, Severity, Snapshot, Vantage};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DiagnosisSettings {
    pub findings: BTreeMap<String, FindingOverride>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub overrides: Vec<Override>,
    #[serde(with = "humantime_serde")]
    pub leak_grace: Duration,
    pub nearly_full_percent: u8,
    /// Bridges without lease files whose ports are counted as a pool.
    pub counted_bridges: Vec<Name>,
    /// Names outside the cluster that must resolve.
    pub external_names: Vec<Name>,
    /// The responders' port, where the mesh is on.
    pub mesh_port: Option<u16>,
    pub targets: Vec<Target>,
    /// False where the user has switched off reading pods.
    pub reads_pods: bool,
    /// False where the user has given up root, and with it the CNI's files.
    pub runs_as_root: bool,
    pub probe_egress: bool,
    pub probe_host_ports: bool,
}

impl Default for DiagnosisSettings {
    fn default() -> Self {
        Self {
            findings: BTreeMap::new(),
            overrides: Vec::new(),
            leak_grace: Duration::from_secs(120),
            nearly_full_percent: 90,
            counted_bridges: vec!["docker0".into()],
            external_names: Vec::new(),
            mesh_port: None,
            targets: Vec::new(),
            reads_pods: true,
            runs_as_root: true,
            probe_egress: true,
            probe_host_ports: true,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FindingOverride {
    pub ignore: bool,
    pub severity: Option<Severity>,
    #[serde(with = "humantime_serde")]
    pub hold: Option<Duration>,
}

/// Changes to findings for some nodes, or for a time. Its selector may name nodes, so snapshots leave that out.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Override {
    /// It holds only where `Cluster::selected_by` has its place in the list.
    pub by_label: bool,
    pub until: Option<Timestamp>,
    pub findings: BTreeMap<String, FindingOverride>,
}

/// One of the user's own targets.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Target {
    /// Unique; the `target` label and the finding's subject. It never holds a query string or a password.
    pub name: Name,
    pub kind: TargetKind,
    pub severity: Severity,
    pub vantage: Vantage,
    /// Probe only this family.
    pub family: Option<Family>,
    #[serde(default, with = "humantime_serde", skip_serializing_if = "Option::is_none")]
    pub max_latency: Option<Duration>,
    /// For a URL. Where there are none, any 2xx or 3xx passes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub expect_status: Vec<RangeInclusive<u16>>,
    /// It is probed only where `Cluster::selected_targets` has its place in the list.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_label: bool,
}

impl Target {
    /// With the defaults.
    pub fn new(name: impl Into<Name>, kind: TargetKind) -> Self {
        Self {
            name: name.into(),
            kind,
            severity: Severity::Warning,
            vantage: Vantage::Pod,
            family: None,
            max_latency: None,
            expect_status: Vec::new(),
            by_label: false,
        }
    }
}

impl Snapshot {
    /// Those that this node is to probe.
    pub fn own_targets(&self) -> impl Iterator<Item = &Target> {
        let all = self.settings.targets.iter().enumerate();
        all.filter(|(place, target)| !target.by_label || self.cluster.selected_targets.contains(place)).map(|it| it.1)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TargetKind {
    /// A name that must resolve.
    Dns {
        name: Name,
    },
    Tcp {
        host: TargetHost,
        port: u16,
    },
    Http {
        host: TargetHost,
        port: u16,
        tls: bool,
        /// With its query, which may hold a secret, so snapshots leave it out.
        #[serde(skip)]
        path: String,
    },
    /// `service` is `namespace/name`; `port` is a number or a port's name.
    Service {
        service: Name,
        port: Name,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum TargetHost {
    Address(IpAddr),
    Name(Name),
}
