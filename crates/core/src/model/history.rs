//! The little of the past that a diagnosis needs, and the part of it that outlasts a restart.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Duration;

use ipnetwork::IpNetwork;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Advice, Baseline, Break, Check, Family, FirewallRule, Message, Name, PathHop, ProbeId, ProbeKind, ProvenConfig,
    RoutingHistory, Severity, Stage, Uptime, Vantage,
};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    /// Read through `Snapshot::mode`.
    #[serde(rename = "single_look")]
    pub one_shot: bool,
    /// The agent has not yet seen every essential probe pass with nothing suspected. Older snapshots do not say.
    pub starting: Option<bool>,
    /// The probes that are planned and have no result yet.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub awaited: Vec<ProbeId>,
    /// The findings that are suspected or open, and those that were a moment ago.
    pub onsets: Vec<Onset>,
    /// When each kernel counter last rose, by its name.
    pub counters_rose: BTreeMap<String, Uptime>,
    /// The families in which other nodes' pods have had routes of their own.
    pub had_pod_routes: BTreeSet<Family>,
    /// The families in which other nodes' pods have answered by way of the default route or the uplink's own subnet.
    pub default_route_carried_pods: BTreeSet<Family>,
    pub had_cni_config: bool,
    pub had_kube_proxy: bool,
    /// Another program was the last to answer on kube-proxy's health port.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub had_other_proxy: bool,
    /// Those of kube-proxy's ports that a pod has as host ports. A pod that is deleted by force keeps them while it runs.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub taken_proxy_ports: BTreeSet<u16>,
    /// The node's own nameservers when cluster DNS was first seen to work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dns_worked_with: Option<Vec<IpAddr>>,
    /// The recent looks at which some DNS replica was slow. Such a replica may lose its readiness, and its probes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub slow_dns: Vec<super::Wait>,
    /// When a live pod last held each address that is still leased: within the leak grace period, and for as long
    /// as some link has no pod.
    pub last_held: BTreeMap<IpAddr, Uptime>,
    /// Since when each pod address has been shared, or in use without a lease.
    pub address_in_doubt: BTreeMap<IpAddr, Uptime>,
    pub routing: RoutingHistory,
    /// The MTU of the widest uplink when pods' packets last fitted it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fitting_uplink_mtu: Option<u32>,
    /// The CNI configs that running pods got, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub proven_configs: Vec<ProvenConfig>,
    /// Oldest first.
    pub timeline: Vec<TimelineEntry>,
    /// What is wrong with saving state on the node, if anything.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub saving_trouble: Option<Message>,
}

/// Where one finding stands in its life cycle.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Onset {
    pub id: String,
    pub family: Option<Family>,
    pub subject: Name,
    /// When its hold time began.
    pub uptime: Uptime,
    pub time: Timestamp,
    #[serde(flatten)]
    pub stage: Stage,
    /// The change just before it.
    pub change: Option<TimelineEntry>,
    /// Its latest outages, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outages: Vec<Outage>,
    /// Since when its evidence beside the probes has stayed the same.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evidence_since: Option<Uptime>,
    /// What was said when it was last raised.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claim: Option<Claim>,
}

/// One spell in which a finding was raised.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Outage {
    pub began: Uptime,
    pub ended: Uptime,
    /// The finding was open, or had the node's own state for evidence beside failing probes.
    pub certain: bool,
}

/// What a finding says.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub severity: Severity,
    pub summary: Headline,
    pub facts: Vec<Fact>,
    #[serde(flatten)]
    pub advice: Advice,
    pub breaks: Vec<Break>,
    /// It rests on failing probes, and not only on the node's own state.
    pub from_probes: bool,
    /// A few of the probes that failed by it.
    pub probes: Vec<ProbeId>,
    #[serde(with = "humantime_serde")]
    pub hold: Duration,
    pub path: Vec<PathHop>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub firewall: Vec<FirewallRule>,
    pub checks: BTreeSet<Check>,
    /// The ids of the symptoms that it hides.
    pub explains: BTreeSet<String>,
    /// Other nodes' probes fail by it too.
    pub hurts_peers: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Headline {
    pub text: String,
    /// In its place, where the finding shows in both families.
    pub for_both_families: Option<String>,
}

/// One line of evidence.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fact {
    Sysctl {
        key: Name,
        value: i64,
    },
    /// Something else that was read from the node or the cluster.
    State {
        about: Option<Setting>,
        text: String,
    },
    /// What a probe showed.
    Probe(String),
}

/// A part of the node's network set-up, by which a change is matched with a finding.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Setting {
    Sysctl(Name),
    Link(Name),
    Address(IpNetwork),
    Route(IpNetwork),
}

/// Something that changed on the node or in the cluster.
#[derive(Debug, Clone, PartialEq)]
pub struct Change {
    pub kind: TimelineKind,
    pub about: Option<Setting>,
    pub text: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TimelineEntry {
    pub time: Timestamp,
    pub kind: TimelineKind,
    pub text: Message,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub about: Option<Setting>,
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

/// What the agent keeps on the node. A field that is added needs a default; `agent::store` has the version.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SavedState {
    pub worked: Vec<Worked>,
    pub had_pod_routes: BTreeSet<Family>,
    pub default_route_carried_pods: BTreeSet<Family>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fitting_uplink_mtu: Option<u32>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub baselines: Vec<Baseline>,
    /// The open findings.
    pub onsets: Vec<Onset>,
    pub timeline: Vec<TimelineEntry>,
}

/// A sort of probe that has passed, whichever address it went to.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Worked {
    pub kind: ProbeKind,
    pub vantage: Vantage,
    pub family: Option<Family>,
    /// A target's name, an outside name, a nameserver's address, or `tcp` for a peer.
    pub name: String,
    /// Brought up to date once a day.
    pub last: Timestamp,
}

impl Onset {
    /// Whether both are of one finding, in one family and about one subject.
    pub fn is_same(&self, other: &Self) -> bool {
        (&self.id, self.family, &self.subject) == (&other.id, other.family, &other.subject)
    }
}

impl TimelineEntry {
    /// Ends the entry of a finding that an override has closed.
    pub const IGNORED: &str = " is now ignored";
}

impl Change {
    pub fn new(kind: TimelineKind, text: String) -> Self {
        Self { kind, about: None, text }
    }
}

impl From<String> for Headline {
    fn from(text: String) -> Self {
        Self { text, for_both_families: None }
    }
}

impl From<&str> for Headline {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<String> for Fact {
    fn from(text: String) -> Self {
        Self::State { about: None, text }
    }
}

impl From<&str> for Fact {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl Fact {
    pub fn sysctl(key: &str, value: i64) -> Self {
        Self::Sysctl { key: key.into(), value }
    }

    pub fn about(setting: Setting, text: String) -> Self {
        Self::State { about: Some(setting), text }
    }

    pub fn is_about(&self, setting: &Setting) -> bool {
        match (self, setting) {
            (Self::Sysctl { key, .. }, Setting::Sysctl(changed)) => key == changed,
            (Self::State { about, .. }, _) => about.as_ref() == Some(setting),
            _ => false,
        }
    }
}

impl std::fmt::Display for Fact {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Sysctl { key, value } => write!(f, "{key} is {value}"),
            Self::State { text, .. } | Self::Probe(text) => f.write_str(text),
        }
    }
}
