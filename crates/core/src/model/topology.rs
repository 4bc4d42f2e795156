//! How a node is wired, as far as a packet's path depends on it.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::{Family, Machine, Name};

/// The report publishes it, so that any connection can be traced as the node's own probes are.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Topology {
    /// Its pods are plugged into a bridge.
    pub bridge: bool,
    /// Whether traffic over that bridge passes through netfilter, if that is known.
    pub bridge_netfilter_ipv4: Option<bool>,
    pub bridge_netfilter_ipv6: Option<bool>,
    /// Only beside findings: pods' packets to other nodes travel inside UDP.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub udp_tunnel: bool,
    /// Only beside findings: each way that a pod's DNS query can take.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nameservers: Vec<Destination>,
    /// Only beside findings: whose the probed addresses are. A break at one of them may stand for its owner's others.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub probed: BTreeMap<IpAddr, Owner>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Owner {
    PodOn(Name),
    Node(Name),
    Service,
    Outside,
}

/// Where a packet goes, as the sending node sees it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Destination {
    /// `is_sender` is for the pod that sends from this node's pod network, such as the canary.
    LocalPod {
        address: IpAddr,
        is_sender: bool,
    },
    RemotePod {
        address: IpAddr,
        machine: Machine,
        tunnelled: bool,
    },
    OwnHost(IpAddr),
    OtherHost {
        address: IpAddr,
        machine: Machine,
    },
    /// One backend of a ClusterIP, with its port if that is not the one dialled.
    Service {
        address: IpAddr,
        port: Option<u16>,
        backend: Box<Destination>,
    },
    /// What stands behind this ClusterIP when it has no endpoints.
    NoBackend(IpAddr),
    /// The same, when its endpoints are not known.
    UnknownBackend(IpAddr),
    /// A DNS cache on the node, and what it asks.
    Cache {
        address: IpAddr,
        upstream: Box<Destination>,
    },
    /// A nameserver that is neither a Service nor on the node.
    Nameserver(IpAddr),
    /// The resolver that this nameserver forwards to.
    UpstreamOf(Box<Destination>),
    /// An address of which nothing is known.
    Address(IpAddr),
    /// Not even the address is known.
    Anywhere,
}

impl Topology {
    pub fn bridge_netfilter(&self, family: Family) -> Option<bool> {
        match family {
            Family::Ipv4 => self.bridge_netfilter_ipv4,
            Family::Ipv6 => self.bridge_netfilter_ipv6,
        }
    }
}

impl Destination {
    /// The address that is dialled.
    pub fn address(&self) -> Option<IpAddr> {
        match self {
            Self::LocalPod { address, .. }
            | Self::RemotePod { address, .. }
            | Self::OwnHost(address)
            | Self::OtherHost { address, .. }
            | Self::Service { address, .. }
            | Self::NoBackend(address)
            | Self::UnknownBackend(address)
            | Self::Cache { address, .. }
            | Self::Nameserver(address)
            | Self::Address(address) => Some(*address),
            Self::UpstreamOf(nameserver) => nameserver.address(),
            Self::Anywhere => None,
        }
    }
}
