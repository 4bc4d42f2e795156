//! The kinds of probe, and all that the engine needs to know of each.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, IntoStaticStr};

use super::Check;

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display, IntoStaticStr, EnumIter,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ProbeKind {
    /// A nameserver that pods are given and that is not the DNS Service, such as a node-local cache.
    DnsNameserver,
    DnsService,
    DnsReplica,
    /// A short name, through the search list, as a workload asks.
    DnsSearch,
    /// An outside name, or the root's NS records.
    DnsUpstream,
    /// A made-up name under an inherited search domain; it passes on NXDOMAIN.
    DnsWildcard,
    /// The PTR of the `kubernetes` Service, which shows the zone that is served.
    DnsZone,
    /// A bare connection to a replica, which shows whether the pod is reached at all.
    ReplicaPod,
    /// The `kubernetes` ClusterIP: a connection (TCP), or a handshake and `/readyz` (HTTPS).
    ApiService,
    /// An API server's own address: a connection (TCP), or `/readyz` on a kept one (HTTPS).
    ApiEndpoint,
    /// The Service in front of this node's canary.
    CanaryService,
    /// A canary's own address, from the host: this node's, or a peer's.
    CanaryPod,
    KubeProxy,
    /// Pod to pod or host to host, by the vantage.
    Peer,
    PeerMtu,
    Target,
    /// An endpoint of a Service among the user's targets.
    TargetEndpoint,
    /// A replica is asked for the newest Service that the agent knows.
    DnsRecord,
    /// The node's own resolver, which shows whether pods get out of the cluster.
    NodeResolver,
    /// A pod's host port, on the node's address.
    HostPort,
    /// The port behind a host port that fails, on the pod's address.
    ContainerPort,
    /// Whether kube-proxy has heard of a new Service.
    KubeProxySync,
    /// A nameserver on this node is asked for a cluster name that no cache holds, while the DNS Service is empty.
    DnsUncached,
}

#[derive(Debug, Clone, Copy)]
pub struct ProbeTraits {
    /// What is probed, as evidence names it.
    pub role: &'static str,
    /// The row's heading on the page.
    pub title: &'static str,
    /// The check that fails with it.
    pub check: Option<Check>,
    pub weight: Weight,
    pub aim: Aim,
    pub group: Group,
    /// It may take several seconds, so a round does not wait for it.
    pub slow: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Weight {
    /// Every workload depends on what it tests.
    Essential,
    Ordinary,
    /// It fails on some healthy clusters, so its failure alone means nothing.
    Informational,
}

/// What a probe's address is, from which its path follows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Aim {
    Pod,
    /// A node's own address, or anything else outside the pod network.
    Machine,
    /// A canary from a pod, and an agent from the host.
    Peer,
    ClusterIp,
    /// An address in pods' resolv.conf.
    Nameserver,
    /// A name that cluster DNS knows, through pods' nameserver.
    ClusterName,
    /// A name that cluster DNS has to ask its upstream for.
    OutsideName,
    /// Whatever the user gave.
    Target,
    /// It does not cross the network.
    Loopback,
}

/// The probes that run together when one of them fails, so that they can be compared.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Group {
    /// The service network and the API.
    Core,
    Dns,
    Mesh,
    CoreAndMesh,
    Mtu,
    /// It keeps to its turn, whatever else fails.
    Alone,
}

impl ProbeKind {
    #[rustfmt::skip]
    pub const fn traits(self) -> ProbeTraits {
        use {Check::*, Weight::*};
        let (role, title, check, weight, aim, group, slow) = match self {
            Self::DnsNameserver => ("pods' nameserver", "Pods' nameserver", Some(Dns), Essential, Aim::Nameserver, Group::Dns, false),
            Self::DnsService => ("DNS Service", "DNS Service", Some(Dns), Essential, Aim::ClusterIp, Group::Dns, false),
            Self::DnsReplica => ("DNS replica", "DNS replica", Some(Dns), Essential, Aim::Pod, Group::Dns, false),
            Self::DnsSearch => ("through the search list", "Short Service name", Some(Dns), Essential, Aim::ClusterName, Group::Dns, true),
            Self::DnsUpstream => ("outside name", "Outside name", None, Ordinary, Aim::OutsideName, Group::Dns, true),
            Self::DnsWildcard => ("made-up name", "Unknown names get no address", Some(Dns), Ordinary, Aim::OutsideName, Group::Alone, true),
            Self::DnsZone => ("reverse lookup", "Cluster domain", None, Informational, Aim::ClusterName, Group::Dns, false),
            Self::ReplicaPod => ("the DNS replica's pod", "DNS replica's pod", None, Informational, Aim::Pod, Group::Dns, false),
            Self::ApiService => ("kubernetes Service", "API through its Service", Some(Service), Essential, Aim::ClusterIp, Group::Core, false),
            Self::ApiEndpoint => ("API server", "API server", Some(Service), Essential, Aim::Machine, Group::Core, false),
            Self::CanaryService => ("canary Service", "Test pod's Service", Some(Service), Essential, Aim::ClusterIp, Group::Core, false),
            Self::CanaryPod => ("canary", "Test pod", None, Informational, Aim::Pod, Group::CoreAndMesh, false),
            Self::KubeProxy => ("kube-proxy", "kube-proxy", None, Informational, Aim::Loopback, Group::Core, false),
            Self::Peer => ("peer", "Other node", Some(Peers), Ordinary, Aim::Peer, Group::Mesh, false),
            Self::PeerMtu => ("peer", "Full-size packet to", Some(Peers), Ordinary, Aim::Peer, Group::Mtu, true),
            Self::Target => ("target", "Target", Some(Targets), Ordinary, Aim::Target, Group::Alone, false),
            Self::TargetEndpoint => ("endpoint", "Target's endpoints", Some(Targets), Ordinary, Aim::Pod, Group::Alone, false),
            Self::DnsRecord => ("DNS replica asked for the new Service", "Newest Service's name", None, Informational, Aim::Pod, Group::Alone, true),
            Self::NodeResolver => ("the node's resolver", "Node's resolver", None, Informational, Aim::Machine, Group::Alone, true),
            Self::HostPort => ("host port", "Host port", None, Informational, Aim::Loopback, Group::Alone, true),
            Self::ContainerPort => ("the pod's own port", "Pod behind a host port", None, Informational, Aim::Pod, Group::Alone, true),
            Self::KubeProxySync => ("kube-proxy's metrics", "kube-proxy's last change", None, Informational, Aim::Loopback, Group::Alone, true),
            Self::DnsUncached => ("a cluster name that no cache holds", "Uncached cluster name", None, Informational, Aim::Nameserver, Group::Alone, true),
        };
        ProbeTraits { role, title, check, weight, aim, group, slow }
    }

    pub fn is_informational(self) -> bool {
        self.traits().weight == Weight::Informational
    }

    /// It serves one finding and runs only when its plan says so, so its last result may be minutes old.
    pub fn is_aside(self) -> bool {
        self.is_informational() && self.traits().group == Group::Alone
    }

    pub fn is_to_the_api(self) -> bool {
        matches!(self, Self::ApiService | Self::ApiEndpoint)
    }

    pub fn is_essential(self) -> bool {
        self.traits().weight == Weight::Essential
    }
}
