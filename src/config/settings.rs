//! Every setting, under the name that the YAML file gives it.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use crate::model::{DiagnosisSettings, FindingOverride, Target};

#[derive(Debug, Clone, PartialEq)]
pub struct Settings {
    pub node_name: String,
    /// Listened on beside loopback, until the Node gives its own.
    pub node_addresses: Vec<IpAddr>,
    /// The namespace of the release.
    pub namespace: String,
    pub port: u16,
    /// Serve only `/metrics` and the health routes to clients that are not on loopback.
    pub restrict_routes: bool,
    pub interval: Duration,
    pub probe_timeout: Duration,
    /// Where the node's folders are mounted; paths on the node are read below it.
    pub host_root: PathBuf,
    /// The agent's own folder: the canary's socket and the remembered API addresses.
    pub state_dir: PathBuf,
    /// Where the agent saves what it remembers across restarts. `None`: nothing is saved.
    pub data_dir: Option<PathBuf>,
    pub proc_dir: PathBuf,
    /// This process's own resolv.conf.
    pub resolv_conf: PathBuf,
    /// A path on the node.
    pub node_resolv_conf: PathBuf,
    pub kube_proxy_port: u16,
    pub log: Log,
    pub api: Api,
    pub canary: Canary,
    pub cni: Cni,
    pub dns: Dns,
    pub pool: Pool,
    pub mesh: Mesh,
    pub targets: Vec<Target>,
    pub findings: BTreeMap<String, FindingOverride>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Log {
    pub format: LogFormat,
    pub level: tracing::Level,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Api {
    /// The API servers' own addresses, for when the ClusterIP fails before they are learnt.
    pub addresses: Vec<SocketAddr>,
    pub read_pods: bool,
    /// Write an Event on the Node when a finding opens or closes.
    pub events: bool,
    /// The folder with `token` and `ca.crt`.
    pub credentials_dir: PathBuf,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Canary {
    pub enabled: bool,
    /// The only user that may connect to the socket.
    pub uid: u32,
    /// The name of the Service in front of the canaries, if there is one.
    pub service: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Cni {
    /// A path on the node.
    pub conf_dir: PathBuf,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Dns {
    /// `namespace/name`, where the DNS Service cannot be found by its address or in kube-system.
    pub service: Option<String>,
    pub external_names: Vec<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Pool {
    pub leak_grace: Duration,
    pub nearly_full_percent: u8,
    pub bridges: Vec<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Mesh {
    pub enabled: bool,
    pub peers: usize,
    /// The responders' port, UDP and TCP. The canary always listens on it, for its Service.
    pub port: u16,
    /// The name of the headless Service that lists the canaries.
    pub service: Option<String>,
    /// How often one peer is replaced.
    pub rotation: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        let policy = DiagnosisSettings::default();
        Self {
            node_name: rustix::system::uname().nodename().to_string_lossy().to_lowercase(),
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
            log: Log { format: LogFormat::Text, level: tracing::Level::INFO },
            api: Api {
                addresses: Vec::new(),
                read_pods: true,
                events: true,
                credentials_dir: "/var/run/secrets/kubernetes.io/serviceaccount".into(),
            },
            canary: Canary { enabled: false, uid: 65532, service: None },
            cni: Cni { conf_dir: "/etc/cni/net.d".into() },
            dns: Dns { service: None, external_names: Vec::new() },
            pool: Pool {
                leak_grace: policy.leak_grace,
                nearly_full_percent: policy.nearly_full_percent,
                bridges: policy.counted_bridges,
            },
            mesh: Mesh { enabled: true, peers: 5, port: 9978, service: None, rotation: Duration::from_secs(90) },
            targets: Vec::new(),
            findings: BTreeMap::new(),
        }
    }
}

impl Settings {
    pub fn for_diagnosis(&self) -> DiagnosisSettings {
        DiagnosisSettings {
            findings: self.findings.clone(),
            leak_grace: self.pool.leak_grace,
            nearly_full_percent: self.pool.nearly_full_percent,
            counted_bridges: self.pool.bridges.clone(),
            external_names: self.dns.external_names.clone(),
            mesh_port: (self.mesh.enabled && self.mesh.service.is_some()).then_some(self.mesh.port),
            targets: self.targets.clone(),
        }
    }
}
