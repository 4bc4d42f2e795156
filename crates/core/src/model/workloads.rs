//! The few facts about users' own Services and pods that show whether new work would get a working network.

use std::net::{IpAddr, Ipv4Addr};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Pod, ProbeKind, ProbeResult, Reason, TenantName, Uptime};

pub const KUBE_PROXY_METRICS_PORT: u16 = 10249;
/// Where an agent serves HTTP, unless its settings say otherwise.
pub const AGENT_HTTP_PORT: u16 = 9977;
/// kube-proxy's metrics port, and its usual health port.
pub const KUBE_PROXY_PORTS: [u16; 2] = [KUBE_PROXY_METRICS_PORT, 10256];

/// The youngest Service in the namespaces that this agent samples. Cluster DNS must know it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NewestService {
    /// `namespace/name`.
    pub name: TenantName,
    /// Its first ClusterIP.
    pub address: IpAddr,
    pub created: Timestamp,
    /// When the API was last asked, and still had it.
    pub read_at: Uptime,
    /// When it was first read as it is now.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unchanged_since: Option<Uptime>,
    /// A hash of its `resourceVersion`.
    #[serde(skip)]
    pub version: u64,
}

/// The latest Service that was seen to appear. kube-proxy must have heard of a change since.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ServiceArrival {
    /// `namespace/name`.
    pub name: TenantName,
    /// When it did not exist yet, by this node's clock, which is kube-proxy's too.
    pub absent_at: Timestamp,
    pub noticed: Uptime,
}

/// A TCP port of the node that leads to a pod.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PortMapping {
    /// Absent for every address of the node; `0.0.0.0` and `::` stand for those of one family.
    pub host_ip: Option<IpAddr>,
    pub host_port: u16,
    pub container_port: u16,
}

/// Stands before the pod in the name of a host port.
pub const HOST_PORT_OF: &str = " of ";

impl Pod {
    /// A host port is translated on every address of the node, so the pod answers in place of whatever listens there.
    pub fn may_take_loopback_port(&self, port: u16) -> bool {
        let is_on_loopback = |ip: IpAddr| ip.is_unspecified() || ip == Ipv4Addr::LOCALHOST;
        self.host_ports.iter().any(|mapped| mapped.host_port == port && mapped.host_ip.is_none_or(is_on_loopback))
            || self.other_host_ports.is_some_and(|(lowest, highest)| (lowest..=highest).contains(&port))
    }

    /// The name that the probes of a host port and of the container's port behind it share.
    pub fn host_port_name(&self, host_port: u16) -> String {
        format!("host port {host_port}{HOST_PORT_OF}{}", self.name)
    }
}

impl ProbeResult {
    pub fn got_status(&self, status: u16) -> bool {
        self.failure.as_ref().is_some_and(|failure| failure.detail == format!("HTTP {status}").as_str())
    }

    /// kube-proxy has had `/livez` since Kubernetes 1.28.
    pub fn shows_other_proxy(&self) -> bool {
        self.id.kind == ProbeKind::KubeProxy && self.got_status(404)
    }

    /// kube-proxy answered, and has not heard of the latest Service.
    pub fn shows_deaf_proxy(&self) -> bool {
        self.id.kind == ProbeKind::KubeProxySync && self.reason() == Some(Reason::WrongAnswer)
    }

    /// A DNS replica answered, and not with the newest Service's address.
    pub fn shows_stale_record(&self) -> bool {
        self.id.kind == ProbeKind::DnsRecord && matches!(self.reason(), Some(Reason::Nxdomain | Reason::WrongAnswer))
    }
}
