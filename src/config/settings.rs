//! Every setting, declared once. After a change, `make schema` rewrites their reference page and the chart's schema.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use nodenet_core::model::{DiagnosisSettings, FindingOverride, Target};

use super::Error;
use super::declare::Shape::{List, Number, One, Switch};
use super::declare::{Setting, default, settings};
use super::overrides::NodeOverride;
use super::value::{self, duration, list, number, optional};

const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

const fn minutes(count: u64) -> Duration {
    Duration::from_secs(60 * count)
}

settings! {
    {
        /// The name of this Node
        "nodeName" => node_name: String = value::HOST_NAME, One("NAME"), value::node_name;
        /// Addresses to listen on beside loopback, until the Node gives its own
        "nodeAddresses" => node_addresses: Vec<IpAddr> = "", List("ADDRESSES"), |text| list(text, value::address);
        /// The namespace that nodenet is installed in
        "namespace" => namespace: String = "default", One("NAME"), value::label;
        /// The agent's HTTP port
        "port" => port: u16 = "9977", Number("PORT"), value::port;
        /// Serve only /metrics and the health routes off the node
        "restrictRoutes" => restrict_routes: bool = "false", Switch, value::switch;
        /// The time between rounds of probes; 50ms to 10m
        "interval" => interval: Duration = "5s", One("DURATION"), |text| duration(text, millis(50), minutes(10));
        /// How long a probe waits for its answer; 10ms to 1m
        "probeTimeout" => probe_timeout: Duration = "1s", One("DURATION"),
            |text| duration(text, millis(10), minutes(1));
        /// Where the node's folders are mounted
        "hostRoot" => host_root: PathBuf = "/", One("DIR"), value::path;
        /// The folder of the canary's socket and the remembered API addresses
        "stateDir" => state_dir: PathBuf = "/run/nodenet", One("DIR"), value::path;
        /// Where the agent saves what it remembers across restarts; without it, nothing is saved
        "dataDir" => data_dir: Option<PathBuf> = "", One("DIR"), |text| optional(text, value::path);
        /// Where procfs is mounted
        "procDir" => proc_dir: PathBuf = "/proc", One("DIR"), value::path;
        /// This process's resolv.conf
        "resolvConf" => resolv_conf: PathBuf = "/etc/resolv.conf", One("FILE"), value::path;
        /// The node's resolv.conf, read below the host root
        "nodeResolvConf" => node_resolv_conf: PathBuf = "/etc/resolv.conf", One("FILE"), value::node_path;
        /// kube-proxy's health port
        "kubeProxyPort" => kube_proxy_port: u16 = "10256", Number("PORT"), value::port;
        /// Ask the node's own nameservers from the canary, to see whether pods get out of the cluster
        "probeEgress" => probe_egress: bool = "true", Switch, value::switch;
        /// Connect to a few of this node's host ports each minute, sending no data
        "probeHostPorts" => probe_host_ports: bool = "true", Switch, value::switch;
    }
    log: Log {
        /// text or json
        "log.format" => format: LogFormat = "text", One("FORMAT"), value::log_format;
        /// error, warn, info, debug or trace
        "log.level" => level: tracing::Level = "info", One("LEVEL"), value::log_level;
    }
    api: Api {
        /// The API servers' own address:port, for when the ClusterIP fails before they are learnt
        "api.addresses" => addresses: Vec<SocketAddr> = "", List("ADDRESSES"), |text| list(text, value::socket_address);
        /// Read pods from the API
        "api.readPods" => read_pods: bool = "true", Switch, value::switch;
        /// Write an Event on the Node when a finding opens or closes
        "api.events" => events: bool = "true", Switch, value::switch;
        /// The folder with token and ca.crt
        "api.credentialsDir" => credentials_dir: PathBuf = "/var/run/secrets/kubernetes.io/serviceaccount", One("DIR"),
            value::path;
    }
    canary: Canary {
        /// Expect a canary on this node
        "canary.enabled" => enabled: bool = "false", Switch, value::switch;
        /// The only user that may connect to the agent's socket
        "canary.uid" => uid: u32 = "65532", Number("UID"), |text| number(text, 0..=u32::MAX - 1);
        /// The Service in front of the canaries
        "canary.service" => service: Option<String> = "", One("NAME"), |text| optional(text, value::label);
    }
    node_conditions: NodeConditions {
        /// Set the Node's condition NodenetNetworkProblem for a critical cause that is this node's alone
        "nodeConditions.enabled" => enabled: bool = "false", Switch, value::switch;
        /// How long the node must be the only one with the cause; 10s to 1h
        "nodeConditions.after" => after: Duration = "1m", One("DURATION"),
            |text| duration(text, millis(10_000), minutes(60));
    }
    inspector: Inspector {
        /// The inspector's socket; without it, the agent expects no inspector
        "inspector.socket" => socket: Option<PathBuf> = "", One("FILE"), |text| optional(text, value::path);
        /// The only user that may connect to the inspector's socket
        "inspector.agentUid" => agent_uid: u32 = "0", Number("UID"), |text| number(text, 0..=u32::MAX - 1);
    }
    cni: Cni {
        /// The node's CNI config folder, read below the host root
        "cni.confDir" => conf_dir: PathBuf = "/etc/cni/net.d", One("DIR"), value::node_path;
    }
    dns: Dns {
        /// The DNS Service, where it cannot be found by its address or in kube-system
        "dns.service" => service: Option<String> = "", One("NAMESPACE/NAME"), |text| optional(text, value::service);
        /// Names outside the cluster that must resolve
        "dns.externalNames" => external_names: Vec<String> = "", List("NAMES"), |text| list(text, value::dns_name);
    }
    pool: Pool {
        /// How old a lease without a pod must be to count as leaked; up to 7 days
        "pool.leakGrace" => leak_grace: Duration = "2m", One("DURATION"),
            |text| duration(text, millis(0), minutes(7 * 24 * 60));
        /// The use at which a pool is nearly full; 1 to 100
        "pool.nearlyFullPercent" => nearly_full_percent: u8 = "90", Number("PERCENT"), |text| number(text, 1..=100);
        /// Bridges without lease files whose ports are counted as a pool
        "pool.bridges" => bridges: Vec<String> = "docker0", List("NAMES"), |text| list(text, value::link_name);
    }
    history: History {
        /// The most room that incidents take on the node; 1MiB to 1GiB
        "history.maxSize" => max_size: u64 = "16MiB", One("SIZE"), |text| value::size(text, 1 << 20, 1 << 30);
        /// How long an incident is kept after its end; 1m to a year
        "history.maxAge" => max_age: Duration = "14d", One("DURATION"),
            |text| duration(text, minutes(1), minutes(8766 * 60));
    }
    mesh: Mesh {
        /// Probe other nodes
        "mesh.enabled" => enabled: bool = "true", Switch, value::switch;
        /// How many other nodes are probed at a time; 1 to 50
        "mesh.peers" => peers: usize = "5", Number("COUNT"), |text| number(text, 1..=50);
        /// The responders' UDP and TCP port
        "mesh.port" => port: u16 = "9978", Number("PORT"), value::port;
        /// The headless Service that lists the canaries
        "mesh.service" => service: Option<String> = "", One("NAME"), |text| optional(text, value::label);
        /// How often one peer is replaced; 1s to 1 day
        "mesh.rotation" => rotation: Duration = "90s", One("DURATION"),
            |text| duration(text, millis(1000), minutes(24 * 60));
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LogFormat {
    Text,
    Json,
}

impl Settings {
    pub(super) fn check_ports(&self) -> Result<(), Error> {
        if self.mesh.enabled && self.mesh.port == self.port {
            return Err(Error::bad_value("mesh.port", &self.port.to_string(), "it must differ from port"));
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
            targets: self.targets.clone(),
            reads_pods: self.api.read_pods,
            runs_as_root: super::host::is_root(),
            probe_egress: self.probe_egress,
            probe_host_ports: self.probe_host_ports,
        }
    }
}
