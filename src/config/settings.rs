//! Every setting. After a change, `make schema` gives it its flag, its variable and its row in the docs.
//! One that is also in chart/values.yaml gets into the chart's schema and is passed on to the agent.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use nodenet_core::model::{DiagnosisSettings, FindingOverride};
use serde::Deserialize;

use super::error::Problem;
use super::form::*;
use super::overrides::{self, NodeOverride};
use super::shape::keys;
use super::{Error, host, target};

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    /// The name of this Node
    #[serde(with = "As::<NodeName>")]
    pub node_name: String,
    /// Addresses to listen on beside loopback, until the Node gives its own
    #[serde(with = "As::<List<Address>>")]
    pub node_addresses: Vec<IpAddr>,
    /// The namespace that nodenet is installed in
    #[serde(with = "As::<ObjectName>")]
    pub namespace: String,
    /// The agent's HTTP port
    #[serde(with = "As::<Port>")]
    pub port: u16,
    /// Serve only /metrics and the health routes off the node
    #[serde(with = "As::<Switch>")]
    pub restrict_routes: bool,
    /// The time between rounds of probes; 50ms to 10m
    #[serde(with = "As::<Time<50, { 10 * MINUTE }>>")]
    pub interval: Duration,
    /// How long a probe waits for its answer; 10ms to 1m
    #[serde(with = "As::<Time<10, MINUTE>>")]
    pub probe_timeout: Duration,
    /// Where the node's folders are mounted
    #[serde(with = "As::<AnyPath>")]
    pub host_root: PathBuf,
    /// The folder of the canary's socket and the remembered API addresses
    #[serde(with = "As::<AnyPath>")]
    pub state_dir: PathBuf,
    /// Where the agent saves what it remembers across restarts; without it, nothing is saved
    #[serde(with = "As::<Optional<AnyPath>>")]
    pub data_dir: Option<PathBuf>,
    /// Where procfs is mounted
    #[serde(with = "As::<AnyPath>")]
    pub proc_dir: PathBuf,
    /// This process's resolv.conf
    #[serde(with = "As::<AnyPath>")]
    pub resolv_conf: PathBuf,
    /// The node's resolv.conf, read below the host root
    #[serde(with = "As::<NodePath>")]
    pub node_resolv_conf: PathBuf,
    /// kube-proxy's health port
    #[serde(with = "As::<Port>")]
    pub kube_proxy_port: u16,
    /// Ask the node's own nameservers to see whether pods get out of the cluster, and whether the site is closed
    #[serde(with = "As::<Switch>")]
    pub probe_egress: bool,
    /// Connect to a few of this node's host ports each minute, sending no data
    #[serde(with = "As::<Switch>")]
    pub probe_host_ports: bool,
    #[serde(deserialize_with = "keys")]
    pub log: Log,
    #[serde(deserialize_with = "keys")]
    pub api: Api,
    #[serde(deserialize_with = "keys")]
    pub canary: Canary,
    #[serde(deserialize_with = "keys")]
    pub node_conditions: NodeConditions,
    #[serde(deserialize_with = "keys")]
    pub inspector: Inspector,
    #[serde(deserialize_with = "keys")]
    pub cni: Cni,
    #[serde(deserialize_with = "keys")]
    pub dns: Dns,
    #[serde(deserialize_with = "keys")]
    pub pool: Pool,
    #[serde(deserialize_with = "keys")]
    pub history: History,
    #[serde(deserialize_with = "keys")]
    pub mesh: Mesh,
    /// Names, host:port, URLs or namespace/service:port to probe each round
    #[serde(deserialize_with = "target::list")]
    #[cfg_attr(test, schemars(schema_with = "super::schema::targets"))]
    pub targets: Vec<target::NodeTarget>,
    /// Changes to findings, such as '{pool-too-small: {ignore: true}}'
    #[serde(deserialize_with = "overrides::findings")]
    #[cfg_attr(test, schemars(schema_with = "super::schema::findings"))]
    pub findings: BTreeMap<String, FindingOverride>,
    /// Changes to findings for the nodes that a label selector matches, or until a time
    #[serde(deserialize_with = "overrides::list")]
    #[cfg_attr(test, schemars(schema_with = "super::schema::overrides"))]
    pub overrides: Vec<NodeOverride>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            node_name: host::name().to_lowercase(),
            node_addresses: Vec::new(),
            namespace: "default".into(),
            port: 9977,
            restrict_routes: false,
            interval: Duration::from_secs(5),
            probe_timeout: Duration::from_secs(1),
            host_root: "/".into(),
            state_dir: "/run/nodenet".into(),
            data_dir: None,
            proc_dir: "/proc".into(),
            resolv_conf: "/etc/resolv.conf".into(),
            node_resolv_conf: "/etc/resolv.conf".into(),
            kube_proxy_port: 10256,
            probe_egress: true,
            probe_host_ports: true,
            log: Log::default(),
            api: Api::default(),
            canary: Canary::default(),
            node_conditions: NodeConditions::default(),
            inspector: Inspector::default(),
            cni: Cni::default(),
            dns: Dns::default(),
            pool: Pool::default(),
            history: History::default(),
            mesh: Mesh::default(),
            targets: Vec::new(),
            findings: BTreeMap::new(),
            overrides: Vec::new(),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Log {
    /// text or json
    #[serde(with = "As::<OneOf<LogFormat>>")]
    pub format: LogFormat,
    /// error, warn, info, debug or trace
    #[serde(with = "As::<OneOf<tracing::Level>>")]
    pub level: tracing::Level,
}

impl Default for Log {
    fn default() -> Self {
        Self { format: LogFormat::Text, level: tracing::Level::INFO }
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Api {
    /// The API servers' own address:port, for when the ClusterIP fails before they are learnt
    #[serde(with = "As::<List<AddressAndPort>>")]
    pub addresses: Vec<SocketAddr>,
    /// Read pods from the API
    #[serde(with = "As::<Switch>")]
    pub read_pods: bool,
    /// Write an Event on the Node when a finding opens or closes
    #[serde(with = "As::<Switch>")]
    pub events: bool,
    /// The folder with token and ca.crt
    #[serde(with = "As::<AnyPath>")]
    pub credentials_dir: PathBuf,
}

impl Default for Api {
    fn default() -> Self {
        Self {
            addresses: Vec::new(),
            read_pods: true,
            events: true,
            credentials_dir: "/var/run/secrets/kubernetes.io/serviceaccount".into(),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Canary {
    /// Expect a canary on this node
    #[serde(with = "As::<Switch>")]
    pub enabled: bool,
    /// The only user that may connect to the agent's socket
    #[serde(with = "As::<Uid>")]
    pub uid: u32,
    /// The Service in front of the canaries
    #[serde(with = "As::<Optional<ObjectName>>")]
    pub service: Option<String>,
}

impl Default for Canary {
    fn default() -> Self {
        Self { enabled: false, uid: 65532, service: None }
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct NodeConditions {
    /// Set the Node's condition NodenetNetworkProblem for a critical cause that is this node's alone
    #[serde(with = "As::<Switch>")]
    pub enabled: bool,
    /// How long the node must be the only one with the cause; 10s to 1h
    #[serde(with = "As::<Time<{ 10 * SECOND }, HOUR>>")]
    pub after: Duration,
}

impl Default for NodeConditions {
    fn default() -> Self {
        Self { enabled: false, after: Duration::from_mins(1) }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Inspector {
    /// The inspector's socket; without it, the agent expects no inspector
    #[serde(with = "As::<Optional<AnyPath>>")]
    pub socket: Option<PathBuf>,
    /// The only user that may connect to the inspector's socket
    #[serde(with = "As::<Uid>")]
    pub agent_uid: u32,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Cni {
    /// The node's CNI config folder, read below the host root
    #[serde(with = "As::<NodePath>")]
    pub conf_dir: PathBuf,
}

impl Default for Cni {
    fn default() -> Self {
        Self { conf_dir: "/etc/cni/net.d".into() }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Dns {
    /// The DNS Service, where it cannot be found by its address or in kube-system
    #[serde(with = "As::<Optional<ServiceName>>")]
    pub service: Option<String>,
    /// Names outside the cluster that must resolve
    #[serde(with = "As::<List<DnsName>>")]
    pub external_names: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Pool {
    /// How old a lease without a pod must be to count as leaked; up to 7 days
    #[serde(with = "As::<Time<0, { 7 * DAY }>>")]
    pub leak_grace: Duration,
    /// The use at which a pool is nearly full; 1 to 100
    #[serde(with = "As::<Number<u8, 1, 100>>")]
    pub nearly_full_percent: u8,
    /// Bridges without lease files whose ports are counted as a pool
    #[serde(with = "As::<List<LinkName>>")]
    pub bridges: Vec<String>,
}

impl Default for Pool {
    fn default() -> Self {
        Self { leak_grace: Duration::from_mins(2), nearly_full_percent: 90, bridges: vec!["docker0".into()] }
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct History {
    /// The most room that incidents take on the node; 1MiB to 1GiB
    #[serde(with = "As::<Size>")]
    pub max_size: u64,
    /// How long an incident is kept after its end; 1m to a year
    #[serde(with = "As::<Time<MINUTE, YEAR>>")]
    pub max_age: Duration,
}

impl Default for History {
    fn default() -> Self {
        Self { max_size: 16 << 20, max_age: Duration::from_hours(14 * 24) }
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Mesh {
    /// Probe other nodes
    #[serde(with = "As::<Switch>")]
    pub enabled: bool,
    /// How many other nodes are probed at a time; 1 to 50
    #[serde(with = "As::<Number<usize, 1, 50>>")]
    pub peers: usize,
    /// The responders' UDP and TCP port
    #[serde(with = "As::<Port>")]
    pub port: u16,
    /// The headless Service that lists the canaries
    #[serde(with = "As::<Optional<ObjectName>>")]
    pub service: Option<String>,
    /// How often one peer is replaced; 1s to 1 day
    #[serde(with = "As::<Time<SECOND, DAY>>")]
    pub rotation: Duration,
}

impl Default for Mesh {
    fn default() -> Self {
        Self { enabled: true, peers: 5, port: 9978, service: None, rotation: Duration::from_secs(90) }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LogFormat {
    Text,
    Json,
}

impl Choice for LogFormat {
    const WORDS: &[(&str, Self)] = &[("text", Self::Text), ("json", Self::Json)];
}

impl Settings {
    pub(super) fn check_ports(&self) -> Result<(), Problem> {
        if self.mesh.enabled && self.mesh.port == self.port {
            return Err(Problem::at("mesh.port", Error::bad_value(&self.port.to_string(), "it must differ from port")));
        }
        Ok(())
    }

    pub fn for_diagnosis(&self) -> DiagnosisSettings {
        DiagnosisSettings {
            findings: self.findings.clone(),
            overrides: self.overrides.iter().map(|one| one.change.clone()).collect(),
            leak_grace: self.pool.leak_grace,
            nearly_full_percent: self.pool.nearly_full_percent,
            counted_bridges: self.pool.bridges.iter().map(Into::into).collect(),
            external_names: self.dns.external_names.iter().map(Into::into).collect(),
            mesh_port: (self.mesh.enabled && self.mesh.service.is_some()).then_some(self.mesh.port),
            targets: self.targets.iter().map(|one| one.target.clone()).collect(),
            reads_pods: self.api.read_pods,
            runs_as_root: host::is_root(),
            probe_egress: self.probe_egress,
            probe_host_ports: self.probe_host_ports,
        }
    }
}
