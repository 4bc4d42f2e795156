//! Probes and what became of them.

use std::net::{IpAddr, SocketAddr};

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, IntoStaticStr};

use super::{Family, Uptime};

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
    /// A made-up name under an inherited search domain; it passes when nothing is found.
    DnsWildcard,
    /// The PTR of the `kubernetes` Service, which shows the zone that is served.
    DnsZone,
    /// Another port of a replica, which shows whether the pod is reached at all.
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
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Vantage {
    Host,
    Pod,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Protocol {
    Udp,
    Tcp,
    Http,
    Https,
}

/// Why one try failed: the fixed set behind the `reason` label.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display, IntoStaticStr, EnumIter,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    Timeout,
    /// A TCP reset, an ICMP refusal, or a local firewall's EPERM.
    Refused,
    Unreachable,
    /// The connection was accepted, and then nothing came.
    NoReply,
    Nxdomain,
    Servfail,
    /// The DNS server itself answered REFUSED.
    DnsRefused,
    WrongAnswer,
    Malformed,
    Certificate,
    Tls,
    Status,
    /// The prober's own trouble, such as no descriptor left; it says nothing of the network.
    Local,
}

impl Reason {
    /// Whether nothing shows that the packet arrived.
    pub fn is_silence(self) -> bool {
        matches!(self, Self::Timeout | Self::Refused | Self::Unreachable)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub reason: Reason,
    /// What came instead, such as "answered 10.0.0.9".
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub detail: String,
    /// For a target with a name: the name did not resolve.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub resolving: bool,
}

/// What a probe learnt beside passing.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Learnt {
    Name(String),
    /// The peer's agent has found a fault on its own node.
    PeerAtFault,
    /// Full-size packets of `tried` bytes vanish; `largest` passes.
    PathMtu {
        tried: u32,
        largest: u32,
    },
}

/// One try.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Attempt {
    pub micros: u64,
    pub failure: Option<Failure>,
    pub learnt: Option<Learnt>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ProbeId {
    pub kind: ProbeKind,
    pub vantage: Vantage,
    /// Absent for a target's name, where any family will do.
    pub family: Option<Family>,
    pub protocol: Protocol,
    pub address: Option<SocketAddr>,
    /// The name asked for, or the user's name for a target.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// The node that the address is on, where it is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
}

/// A probe's latest run, and what rules need of its past.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ProbeResult {
    #[serde(flatten)]
    pub id: ProbeId,
    /// When the run began.
    pub at: Uptime,
    pub sent: u32,
    pub failed: u32,
    /// The most telling failure of the run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub learnt: Option<Learnt>,
    /// The quickest try that passed.
    pub micros: Option<u64>,
    /// Since when every run has had a failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failing_since: Option<Uptime>,
    pub ever_passed: bool,
    /// The latest runs, oldest first, for rates of loss; empty while none of them lost anything.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub recent: Vec<Tally>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub at: Uptime,
    pub sent: u32,
    pub failed: u32,
    /// Tries that passed, but late.
    pub slow: u32,
}

impl ProbeKind {
    /// Whether it fails on some healthy clusters, so that its failure alone means nothing.
    pub fn is_informational(self) -> bool {
        matches!(self, Self::KubeProxy | Self::ReplicaPod | Self::DnsZone | Self::CanaryPod)
    }

    /// Whether every workload depends on what it tests.
    pub fn is_essential(self) -> bool {
        use ProbeKind::*;
        matches!(self, DnsNameserver | DnsService | DnsReplica | DnsSearch | ApiService | ApiEndpoint | CanaryService)
    }
}

impl ProbeResult {
    pub fn passed(&self) -> bool {
        self.failed == 0
    }

    pub fn all_failed(&self) -> bool {
        self.sent > 0 && self.failed >= self.sent
    }

    /// Every try failed, and nothing shows that one arrived.
    pub fn silent(&self) -> bool {
        self.all_failed() && self.reason().is_some_and(Reason::is_silence)
    }

    pub fn ip(&self) -> Option<IpAddr> {
        self.id.address.map(|address| address.ip())
    }

    pub fn reason(&self) -> Option<Reason> {
        self.failure.as_ref().map(|failure| failure.reason)
    }
}
