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
    /// A cluster name that no cache holds: at a nameserver on this node, and at a replica if that fails.
    DnsUncached,
    /// A and AAAA together for a made-up outside name, at pods' nameserver or at a replica.
    DnsLookup,
    /// The same for a name that exists.
    DnsKnownLookup,
    /// The made-up name at the node's own resolver, for comparison.
    NodeLookup,
    /// An address in front of the API servers: a connection (TCP), or `/readyz` on a kept one (HTTPS).
    ApiBalancer,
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
    pub calls_for: CallsFor,
    pub tries: Tries,
    /// Over HTTPS each try is a new handshake, which a server in trouble can least afford.
    pub handshakes: bool,
    /// Its targets come and go by rotation, so a new one waits for its turn.
    pub rotates: bool,
    /// Its target is a pod or node that may be leaving, so the API is asked about one that fails.
    pub may_leave: bool,
    /// It counts once it has passed, but on some healthy clusters it never does.
    pub may_never_pass: bool,
    /// Its name is that of a tenant's pod or Service, and so is hidden off the node.
    pub named_by_a_tenant: bool,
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

/// The closer look that a probe's failure calls for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CallsFor {
    Nothing,
    /// Bursts of the service network's probes, of DNS's and of the mesh's.
    Everything,
    /// The same, but DNS is asked only at first.
    Api,
    /// Bursts of the mesh's probes, and the others to compare with.
    Mesh,
    Mtu,
    /// DNS and the service network, if it went to DNS's own port.
    DnsIfOnItsPort,
    /// One run of the others to compare with, if it has ever passed.
    ComparisonIfItWorked,
}

/// How many tries a probe gets in trouble.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tries {
    /// A burst while it has just begun to fail, if it is quick and matters. Otherwise one or two.
    Usual,
    One,
    /// It is slow, but one lost query must not pass for an outage.
    HalfBurst,
    /// Each try may reach another backend, so it takes a burst to find a bad one.
    PicksABackend,
    /// Its datagrams give the rate of loss.
    MeasuresLoss,
}

impl ProbeTraits {
    /// An informational probe that keeps to its turn.
    const fn new(aim: Aim, role: &'static str, title: &'static str) -> Self {
        Self {
            role,
            title,
            check: None,
            weight: Weight::Informational,
            aim,
            group: Group::Alone,
            slow: false,
            calls_for: CallsFor::Nothing,
            tries: Tries::Usual,
            handshakes: false,
            rotates: false,
            may_leave: false,
            may_never_pass: false,
            named_by_a_tenant: false,
        }
    }
}

impl ProbeKind {
    pub const fn traits(self) -> ProbeTraits {
        match self {
            Self::DnsNameserver => ProbeTraits {
                check: Some(Check::Dns),
                weight: Weight::Essential,
                group: Group::Dns,
                calls_for: CallsFor::Everything,
                tries: Tries::PicksABackend,
                ..ProbeTraits::new(Aim::Nameserver, "pods' nameserver", "Pods' nameserver")
            },
            Self::DnsService => ProbeTraits {
                check: Some(Check::Dns),
                weight: Weight::Essential,
                group: Group::Dns,
                calls_for: CallsFor::Everything,
                tries: Tries::PicksABackend,
                ..ProbeTraits::new(Aim::ClusterIp, "DNS Service", "DNS Service")
            },
            Self::DnsReplica => ProbeTraits {
                check: Some(Check::Dns),
                weight: Weight::Essential,
                group: Group::Dns,
                calls_for: CallsFor::Everything,
                rotates: true,
                may_leave: true,
                ..ProbeTraits::new(Aim::Pod, "DNS replica", "DNS replica")
            },
            Self::DnsSearch => ProbeTraits {
                check: Some(Check::Dns),
                weight: Weight::Essential,
                group: Group::Dns,
                slow: true,
                calls_for: CallsFor::Everything,
                ..ProbeTraits::new(Aim::ClusterName, "through the search list", "Short Service name")
            },
            Self::DnsUpstream => ProbeTraits {
                weight: Weight::Ordinary,
                group: Group::Dns,
                slow: true,
                calls_for: CallsFor::ComparisonIfItWorked,
                tries: Tries::HalfBurst,
                may_never_pass: true,
                ..ProbeTraits::new(Aim::OutsideName, "outside name", "Outside name")
            },
            Self::DnsWildcard => ProbeTraits {
                check: Some(Check::Dns),
                weight: Weight::Ordinary,
                slow: true,
                ..ProbeTraits::new(Aim::OutsideName, "made-up name", "Unknown names get no address")
            },
            Self::DnsZone => ProbeTraits {
                group: Group::Dns,
                tries: Tries::One,
                ..ProbeTraits::new(Aim::ClusterName, "reverse lookup", "Cluster domain")
            },
            Self::ReplicaPod => ProbeTraits {
                group: Group::Dns,
                calls_for: CallsFor::DnsIfOnItsPort,
                ..ProbeTraits::new(Aim::Pod, "the DNS replica's pod", "DNS replica's pod")
            },
            Self::ApiService => ProbeTraits {
                check: Some(Check::Service),
                weight: Weight::Essential,
                group: Group::Core,
                calls_for: CallsFor::Api,
                tries: Tries::PicksABackend,
                handshakes: true,
                ..ProbeTraits::new(Aim::ClusterIp, "kubernetes Service", "API through its Service")
            },
            Self::ApiEndpoint => ProbeTraits {
                check: Some(Check::Service),
                weight: Weight::Essential,
                group: Group::Core,
                calls_for: CallsFor::Api,
                ..ProbeTraits::new(Aim::Machine, "API server", "API server")
            },
            Self::CanaryService => ProbeTraits {
                check: Some(Check::Service),
                weight: Weight::Essential,
                group: Group::Core,
                calls_for: CallsFor::Everything,
                ..ProbeTraits::new(Aim::ClusterIp, "canary Service", "Test pod's Service")
            },
            Self::CanaryPod => {
                ProbeTraits { group: Group::CoreAndMesh, ..ProbeTraits::new(Aim::Pod, "canary", "Test pod") }
            }
            Self::KubeProxy => {
                ProbeTraits { group: Group::Core, ..ProbeTraits::new(Aim::Loopback, "kube-proxy", "kube-proxy") }
            }
            Self::Peer => ProbeTraits {
                check: Some(Check::Peers),
                weight: Weight::Ordinary,
                group: Group::Mesh,
                calls_for: CallsFor::Mesh,
                tries: Tries::MeasuresLoss,
                may_leave: true,
                ..ProbeTraits::new(Aim::Peer, "peer", "Other node")
            },
            Self::PeerMtu => ProbeTraits {
                check: Some(Check::Peers),
                weight: Weight::Ordinary,
                group: Group::Mtu,
                slow: true,
                calls_for: CallsFor::Mtu,
                rotates: true,
                ..ProbeTraits::new(Aim::Peer, "peer", "Full-size packet to")
            },
            Self::Target => ProbeTraits {
                check: Some(Check::Targets),
                weight: Weight::Ordinary,
                calls_for: CallsFor::ComparisonIfItWorked,
                tries: Tries::PicksABackend,
                ..ProbeTraits::new(Aim::Target, "target", "Target")
            },
            Self::TargetEndpoint => ProbeTraits {
                check: Some(Check::Targets),
                weight: Weight::Ordinary,
                calls_for: CallsFor::ComparisonIfItWorked,
                may_leave: true,
                ..ProbeTraits::new(Aim::Pod, "endpoint", "Target's endpoints")
            },
            Self::DnsRecord => ProbeTraits {
                slow: true,
                named_by_a_tenant: true,
                ..ProbeTraits::new(Aim::Pod, "DNS replica asked for the new Service", "Newest Service's name")
            },
            Self::NodeResolver => ProbeTraits {
                slow: true,
                tries: Tries::HalfBurst,
                ..ProbeTraits::new(Aim::Machine, "the node's resolver", "Node's resolver")
            },
            Self::HostPort => ProbeTraits {
                slow: true,
                named_by_a_tenant: true,
                ..ProbeTraits::new(Aim::Loopback, "host port", "Host port")
            },
            Self::ContainerPort => ProbeTraits {
                slow: true,
                named_by_a_tenant: true,
                ..ProbeTraits::new(Aim::Pod, "the pod's own port", "Pod behind a host port")
            },
            Self::KubeProxySync => ProbeTraits {
                slow: true,
                named_by_a_tenant: true,
                ..ProbeTraits::new(Aim::Loopback, "kube-proxy's metrics", "kube-proxy's last change")
            },
            Self::DnsUncached => ProbeTraits {
                slow: true,
                ..ProbeTraits::new(Aim::Nameserver, "a cluster name that no cache holds", "Uncached cluster name")
            },
            Self::DnsLookup => ProbeTraits {
                slow: true,
                ..ProbeTraits::new(Aim::OutsideName, "made-up outside name", "A and AAAA, uncached")
            },
            Self::DnsKnownLookup => ProbeTraits {
                slow: true,
                ..ProbeTraits::new(Aim::OutsideName, "A and AAAA together", "A and AAAA, real name")
            },
            Self::NodeLookup => ProbeTraits {
                slow: true,
                ..ProbeTraits::new(Aim::OutsideName, "at the node's resolver", "A and AAAA at the node's resolver")
            },
            Self::ApiBalancer => ProbeTraits {
                slow: true,
                ..ProbeTraits::new(Aim::Machine, "in front of the API servers", "API through its balancer")
            },
        }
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
