//! The verdict as `/status` serves it. Field names are public.

use std::collections::BTreeMap;
use std::net::IpAddr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString, IntoStaticStr};

use super::{
    Advice, Break, Family, FirewallRule, Flows, Location, Message, Name, NextStep, Pending, ProbeKind, Protocol,
    TimelineEntry, Topology, Vantage,
};

pub const REPORT_SCHEMA: u32 = 1;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub schema: u32,
    pub node: String,
    /// Only for a command's single look.
    #[serde(rename = "standpoint", default, skip_serializing_if = "Option::is_none")]
    pub location: Option<Location>,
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
    /// Absent for a single look.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pending: Option<Pending>,
    /// Absent from the reports that earlier releases saved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topology: Option<Topology>,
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
    pub subject: Name,
    pub since: Timestamp,
    pub summary: String,
    pub evidence: Vec<String>,
    #[serde(flatten)]
    pub advice: Advice,
    /// The ids of the symptoms that this cause hides.
    pub explains: Vec<String>,
    /// The checks that it affects.
    #[serde(default)]
    pub checks: Vec<Check>,
    /// The change just before it, which the evidence also cites.
    #[serde(default)]
    pub change: Option<TimelineEntry>,
    /// For a finding that comes from probes, the hops of one failing probe, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub path: Vec<PathHop>,
    /// The hops at which it harms traffic, and which flows it harms there.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub breaks: Vec<Break>,
    /// With the inspector on, the rules on this node that drop or divert its probes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub firewall: Vec<FirewallRule>,
    /// The fault keeps coming and going, so the finding stays open between its outages.
    #[serde(default)]
    pub flapping: bool,
    /// The evidence can no longer be read, so the finding stays as it was last seen.
    #[serde(default)]
    pub unverifiable: bool,
}

impl Finding {
    /// One that has yet to say anything, for what the client raises or pieces together itself.
    pub fn bare(id: String, severity: Severity, scope: Scope, since: Timestamp) -> Self {
        Self {
            id,
            severity,
            scope,
            family: String::new(),
            subject: Name::default(),
            since,
            summary: String::new(),
            evidence: Vec::new(),
            advice: Advice::default(),
            explains: Vec::new(),
            checks: Vec::new(),
            change: None,
            path: Vec::new(),
            breaks: Vec::new(),
            firewall: Vec::new(),
            flapping: false,
            unverifiable: false,
        }
    }
}

/// One piece of the network on a probe's path.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PathHop {
    pub hop: HopKind,
    /// For people, such as "forwarding on w2".
    pub name: Message,
    pub state: HopState,
    /// The node that the hop is on. For `route`, `tunnel` and `network`, the other node that it leads to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<Name>,
    /// The ClusterIP of a `service_nat`, or the address of a `backend`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address: Option<IpAddr>,
    /// The packets that a broken or suspect hop stops, where it lets others of their family through.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub flows: Option<Flows>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum HopKind {
    /// The canary's own network stack and link.
    Pod,
    /// A node's own network stack, with its input and output firewall.
    Host,
    Bridge,
    /// The firewall that sees all that a node forwards or bridges for its pods.
    Firewall,
    ServiceNat,
    Forwarding,
    Route,
    Tunnel,
    Uplink,
    /// Whatever lies between two nodes.
    Network,
    /// The pod or process that answers.
    Backend,
    /// The resolver that cluster DNS forwards to.
    Upstream,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Display, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum HopState {
    /// A probe of the same class has passed over it.
    Clear,
    /// Evidence beside the probes shows that packets stop here.
    Broken,
    /// Packets stop here, or at another hop that is marked the same.
    Suspect,
    /// No probe tells.
    Unseen,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pool {
    pub family: Family,
    /// Its subnets, comma-separated, or a name where it has none; unique among the pools.
    pub cidr: String,
    pub capacity: Option<u64>,
    pub used: Option<u64>,
    pub leaked: Option<u64>,
    /// What was counted: `host-local`, `calico`, `cilium`, `aws-vpc-cni`, `pod-cidr`, or a bridge's name.
    #[serde(default)]
    pub source: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub estimate: bool,
    #[serde(default, skip_serializing_if = "PoolLimit::is_fixed")]
    pub limit: PoolLimit,
}

/// What happens as a pool fills. Only a fixed one is the worse for being full.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum PoolLimit {
    /// The IPAM adds to it.
    Grows,
    /// The scheduler stops sending pods no later than the addresses end.
    MaxPods,
    #[default]
    Fixed,
}

impl PoolLimit {
    pub fn is_fixed(&self) -> bool {
        *self == Self::Fixed
    }
}

impl Pool {
    /// The largest whole number that JSON readers and Prometheus hold exactly.
    pub const MOST_REPORTED: u64 = 1 << 53;
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub check: Option<Check>,
    pub text: String,
    /// For what is worth mending, though no workload feels it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<NextStep>,
}

impl Note {
    pub fn new(check: Option<Check>, text: String) -> Self {
        Self { check, text, steps: Vec::new() }
    }

    /// With its steps.
    pub fn on_one_line(self) -> String {
        if self.steps.is_empty() {
            self.text
        } else {
            format!("{}. Next: {}", self.text, Advice::from_iter(self.steps))
        }
    }

    pub fn names_hidden() -> Self {
        let text = "tenants' names and text, firewall comments and the paths of URLs are hidden; the agent gives them on its node's loopback, and so through a port-forward";
        Self::new(None, text.into())
    }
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
    /// Pods' packets get through to other nodes' pods.
    Traffic,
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
    /// For an echo of the mesh that has been much slower than usual for a while.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slow: Option<SlowReport>,
    /// For a UDP echo of the mesh, while any probe has lost a try of late.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub loss: Option<LossReport>,
}

/// The tries of the last 45 s, without those of outages.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct LossReport {
    pub sent: u32,
    pub lost: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct SlowReport {
    pub seconds: f64,
    /// Absent where none is known, and answers come after the timeout.
    pub usual_seconds: Option<f64>,
}
