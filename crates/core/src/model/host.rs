//! The node's kernel state, and the canary's view of its own pod.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnetwork::IpNetwork;
use serde::{Deserialize, Serialize};

use super::{Family, Message, Name, Observed, Routing, TrafficSample, Uptime, Vxlan};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Host {
    /// Every link but pods' own ends (veths with no global address), which are only counted on their bridge.
    pub links: Observed<Vec<Link>>,
    /// How many of the links that are left out lead to a pod: those on the pods' bridge, or on none if pods are routed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_links: Option<u32>,
    /// At most one for each family.
    pub default_routes: Observed<Vec<Route>>,
    /// The kernel's answer for each address that is probed. The table itself grows with the cluster.
    pub routes: BTreeMap<IpAddr, Observed<RouteLookup>>,
    pub routing: Routing,
    /// By dotted name, such as `net.ipv4.conf.cni0.forwarding`. Not applicable where the kernel lacks the key.
    pub sysctls: BTreeMap<Name, Observed<i64>>,
    pub conntrack: Observed<Conntrack>,
    pub neighbour_tables: Observed<Vec<NeighbourTable>>,
    /// The latest samples, oldest first. The last ended within a few seconds of this reading.
    #[serde(skip_serializing_if = "Observed::is_pending")]
    pub traffic: Observed<Vec<TrafficSample>>,
    /// The agent's own resolv.conf: in a cluster, what kubelet gave it.
    pub resolver: Observed<ResolvConf>,
    /// The node's own resolv.conf.
    pub node_resolver: Observed<ResolvConf>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Link {
    pub index: u32,
    pub name: Name,
    /// As `ip -d link` names it (`bridge`, `vxlan`, `veth`, `tun`, `tap`, `loopback`); empty for a physical device.
    pub kind: Name,
    /// Administratively up.
    pub up: bool,
    pub carrier: bool,
    pub mtu: u32,
    /// Without link-local ones.
    pub addresses: Vec<Address>,
    /// For a bridge, how many ports it has.
    pub ports: u32,
    /// For a bridge, the indexes of the ports with hairpin mode off.
    pub ports_without_hairpin: Vec<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vxlan: Option<Vxlan>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub geneve_port: Option<u16>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Address {
    /// With its host bits, as in `10.244.1.1/24`.
    pub cidr: IpNetwork,
    /// IPv6 duplicate address detection failed.
    #[serde(default)]
    pub duplicate: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RouteLookup {
    Found(Route),
    /// The address is this node's own.
    Local,
    /// No route, or one that discards; the text says which ("no route", "a blackhole route").
    Unusable(Message),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Route {
    /// The prefix of the entry that matched; its length is 0 for a default route.
    pub destination: IpNetwork,
    pub gateway: Option<IpAddr>,
    pub link: Option<u32>,
    /// A routing daemon wrote it, such as BIRD or FRR.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub learnt: bool,
}

impl RouteLookup {
    pub const NO_ROUTE: &str = "no route";

    /// Whether a route matches, and it is one that discards.
    pub fn discards(&self) -> bool {
        matches!(self, Self::Unusable(why) if why.as_str() != Self::NO_ROUTE)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Conntrack {
    pub entries: u64,
    pub limit: u64,
    /// `drop` plus `early_drop` over all CPUs; absent on kernels without the statistics file.
    pub dropped: Option<u64>,
    pub insert_failed: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NeighbourTable {
    pub family: Family,
    pub entries: u64,
    /// Those of them that the limit does not count, such as permanent ones. Counted only near the limit.
    #[serde(default)]
    pub exempt: u64,
    /// `gc_thresh3`.
    pub limit: u64,
    pub table_fulls: u64,
}

pub const DNS_PORT: u16 = 53;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ResolvConf {
    pub nameservers: Vec<IpAddr>,
    /// Lower case, without the final dot.
    pub search: Vec<Name>,
    pub ndots: u8,
    /// When the file got this content, unless that was as the machine started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub written: Option<jiff::Timestamp>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Canary {
    #[default]
    Disabled,
    Absent {
        since: Uptime,
        reason: Message,
        /// One is running, but speaks another protocol, as during an upgrade.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        other_version: bool,
    },
    Connected {
        since: Uptime,
        pod: CanaryPod,
    },
}

impl Canary {
    pub fn pod(&self) -> Option<&CanaryPod> {
        match self {
            Self::Connected { pod, .. } => Some(pod),
            _ => None,
        }
    }
}

/// What the canary says of itself.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CanaryPod {
    pub version: String,
    /// Kubelet settings that changed after it started are not in its resolv.conf.
    pub age_seconds: u64,
    pub addresses: Vec<IpAddr>,
    pub mtu: Option<u32>,
    /// The index of the node's end of its veth.
    pub host_link: Option<u32>,
    pub resolver: Observed<ResolvConf>,
}
