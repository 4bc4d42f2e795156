//! What the API server last said. A value outlives the connection; `Api::stale_since` tells its age.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};

use ipnetwork::IpNetwork;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    IpamRecords, Message, Name, NewestService, Observed, OwnerQueries, Owners, PortMapping, Protocol, ServiceArrival,
    TenantName, TenantText, TunnelEnd, Uptime,
};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cluster {
    pub api: Api,
    /// This node. `None`: the API says that there is no such Node.
    pub node: Observed<Option<Node>>,
    /// The places in the setting `overrides` whose selector matches this Node's labels.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub selected_by: BTreeSet<usize>,
    /// The same for the setting `targets`.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub selected_targets: BTreeSet<usize>,
    /// The pods on this node that have not finished.
    pub pods: Observed<super::Shared<Vec<Pod>>>,
    /// When the request for the last complete list of them was sent.
    pub pods_listed_at: Option<Uptime>,
    /// Only where the IPAM keeps its records in the API.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ipam: Option<Observed<IpamRecords>>,
    pub service_cidrs: Observed<Vec<IpNetwork>>,
    /// The Service that has a pod nameserver's address, else the one that serves cluster DNS.
    /// `None`: the API says that there is none.
    pub dns_service: Observed<Option<Service>>,
    /// The pods that the DNS Service selects; read only while it has no ready endpoint, or a finding needs them.
    pub dns_pods: Observed<Vec<Pod>>,
    /// Without its endpoints, which grow with the cluster.
    pub canary_service: Observed<Option<Service>>,
    /// The latest failure of each pod here that has no sandbox yet, for a few of them.
    pub sandbox_failures: Vec<SandboxFailure>,
    pub peers: Observed<Vec<Peer>>,
    /// Fresh reads of what stands behind the addresses that fail, taken before anything is blamed.
    pub rechecks: BTreeMap<IpAddr, Recheck>,
    /// The Services among the user's targets, by `namespace/name`.
    pub target_services: BTreeMap<Name, Observed<Option<Service>>>,
    pub newest_service: Option<NewestService>,
    pub service_arrival: Option<ServiceArrival>,
    #[serde(skip_serializing_if = "Owners::is_empty")]
    pub owners: Owners,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Api {
    /// The `kubernetes` Service. `None` outside a cluster.
    pub service: Option<SocketAddr>,
    /// The API servers' own addresses: from the EndpointSlice, else remembered, configured or discovered.
    pub servers: Vec<SocketAddr>,
    /// The addresses in front of them that this node uses: a load balancer's, a floating one or a local proxy's.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub balancers: Vec<SocketAddr>,
    /// Since when the API has not answered, so that everything in [`Cluster`] may be out of date.
    pub stale_since: Option<Uptime>,
    pub error: Option<Message>,
    /// One sentence for each permission that RBAC denied when it was last needed.
    pub denied: BTreeSet<Message>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Node {
    pub name: Name,
    pub created: Option<Timestamp>,
    pub zone: Option<Name>,
    /// `InternalIP`s in their order, or the `ExternalIP`s of a node that has none.
    pub addresses: Vec<IpAddr>,
    /// The `ExternalIP`s in a family that those lack. They may be public, so nothing listens on them or probes them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub outer_addresses: Vec<IpAddr>,
    pub pod_cidrs: Vec<IpNetwork>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tunnel_ends: Vec<TunnelEnd>,
    pub max_pods: Option<u64>,
    pub ready: bool,
    /// The Ready condition's message while it is not true.
    pub not_ready_reason: Option<Message>,
    /// Being deleted, shut down, or tainted for removal by an autoscaler. A cordon alone is not leaving.
    pub leaving: bool,
    /// Such as `containerd://1.7.2`.
    pub runtime: Name,
    /// The chart's `platform`, where the Node shows that it needs one. It is only ever advice.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preset: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pod {
    /// `namespace/name`.
    pub name: TenantName,
    pub created: Option<Timestamp>,
    pub addresses: Vec<IpAddr>,
    pub host_network: bool,
    pub phase: Phase,
    pub ready: bool,
    /// All its containers run, and one has not passed its readiness probe.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub runs_unready: bool,
    pub terminating: bool,
    /// Why it is not running, as kubectl would put it: `CrashLoopBackOff (OOMKilled)`, `Unschedulable: ...`.
    pub trouble: Option<TenantText>,
    /// This release's canary.
    pub canary: bool,
    /// A container that has a token sets an HTTPS proxy, and its `NO_PROXY` misses the API's address.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub proxies_the_api: bool,
    /// What older snapshots have in its place: the `NO_PROXY` of each container that sets an HTTPS proxy.
    pub no_proxy: Vec<TenantText>,
    /// Its `dnsPolicy` is `None`, so it does not inherit the node's nameservers.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub own_nameservers: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub host_ports: Vec<PortMapping>,
    /// The lowest and the highest of the TCP host ports that `host_ports` has no room for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub other_host_ports: Option<(u16, u16)>,
    /// Some of its containers' settings were too large to read. Its name, state and addresses never are.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub too_large: bool,
    /// In thousandths of a CPU. Read only for the DNS pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_limit_millis: Option<u64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    #[default]
    Pending,
    Running,
    /// Succeeded or failed.
    Finished,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Service {
    /// `namespace/name`.
    pub name: TenantName,
    /// Empty for a headless Service or an ExternalName.
    pub addresses: Vec<IpAddr>,
    pub ports: Vec<ServicePort>,
    /// The selector as `kubectl -l` takes it.
    pub selector: TenantName,
    pub endpoints: Observed<Vec<Endpoint>>,
    /// There are too many endpoints to watch, so they may be minutes old.
    pub polled: bool,
    /// For an ExternalName, the name that DNS answers with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external_name: Option<TenantName>,
    /// `internalTrafficPolicy` is `Local`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub local: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ServicePort {
    pub name: TenantName,
    pub protocol: Protocol,
    pub port: u16,
    /// The port on the endpoints, as the EndpointSlices give it.
    pub endpoint_port: Option<u16>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Endpoint {
    pub address: IpAddr,
    pub ready: bool,
    /// Terminating but still serving: kube-proxy falls back on these.
    pub draining: bool,
    pub node: Option<Name>,
    /// `namespace/name`.
    pub pod: Option<TenantName>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hints: Option<Box<Hints>>,
}

/// Whose connections an endpoint is meant to get.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Hints {
    pub nodes: Vec<Name>,
    pub zones: Vec<Name>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SandboxFailure {
    /// `namespace/name`.
    pub pod: TenantName,
    pub message: TenantText,
    pub count: u32,
}

/// Another node in this node's part of the mesh.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Peer {
    pub node: Node,
    pub canary_addresses: Vec<IpAddr>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Recheck {
    /// When the reads were sent.
    pub at: Uptime,
    /// The pod still has this address, is ready, is not terminating and has not just restarted, and its Node is
    /// Ready and not leaving. For a node's own address, only the Node counts.
    pub should_answer: bool,
    pub node: Option<Node>,
}

/// What the last round found that needs the API.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ApiQueries {
    /// What pods are given, by which the DNS Service is found.
    pub nameservers: Vec<IpAddr>,
    /// The addresses that fail, and since when.
    pub failing: BTreeMap<IpAddr, Uptime>,
    /// A lease looks leaked, and a dead watch must be ruled out.
    pub fresh_pod_list: bool,
    /// A DNS replica denies the newest Service, and its deletion must be ruled out.
    pub newest_service_is_doubted: bool,
    /// DNS is slow or lacks its upstream, and its pods' limits and ages may tell why.
    pub dns_pods: bool,
    /// An address in front of the API servers fails, and the node may have moved on to another.
    pub balancer_fails: bool,
    pub owners: OwnerQueries,
}
