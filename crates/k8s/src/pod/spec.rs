use std::net::IpAddr;

use nodenet_core::analysis::policy::{ContainerPort, PortRef};
use serde::Deserialize;
use serde_json::Value;

use crate::{Reference, address};

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a pod's spec")]
pub struct PodSpec {
    pub node_name: Option<String>,
    pub host_network: bool,
    pub hostname: Option<String>,
    pub subdomain: Option<String>,
    pub dns_policy: DnsPolicy,
    pub dns_config: DnsConfig,
    pub host_aliases: Vec<HostAlias>,
    pub containers: Vec<Container>,
    pub(super) init_containers: Vec<Container>,
    pub(super) containers_too_large: bool,
    pub(super) resources: Option<Resources>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, expecting = "requests and limits")]
pub(super) struct Resources {
    limits: Option<Limits>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, expecting = "a quantity for each resource")]
struct Limits {
    /// Manifests often leave a number unquoted.
    cpu: Value,
}

impl Resources {
    /// The API server writes a CPU limit as whole CPUs or as thousandths.
    pub(super) fn cpu_limit_millis(&self) -> Option<u64> {
        let text = self.limits.as_ref()?.cpu.as_str()?;
        let millis =
            text.strip_suffix('m').map_or_else(|| text.parse::<u64>().ok()?.checked_mul(1000), |it| it.parse().ok());
        millis.filter(|millis| *millis > 0)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
pub enum DnsPolicy {
    #[default]
    #[serde(alias = "")]
    ClusterFirst,
    ClusterFirstWithHostNet,
    Default,
    None,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, expecting = "a dnsConfig")]
pub struct DnsConfig {
    #[serde(deserialize_with = "address::list")]
    pub nameservers: Vec<IpAddr>,
    pub searches: Vec<String>,
    pub options: Vec<Variable>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, expecting = "an ip and its hostnames")]
pub struct HostAlias {
    #[serde(deserialize_with = "address::optional")]
    pub ip: Option<IpAddr>,
    pub hostnames: Vec<String>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a container")]
pub struct Container {
    pub name: String,
    pub image: String,
    pub ports: Vec<ContainerPort>,
    pub env: Vec<Variable>,
    pub env_from: Vec<EnvSource>,
    pub(super) resources: Option<Resources>,
    pub(super) restart_policy: String,
    pub(super) readiness_probe: Option<Box<Probe>>,
    pub(super) volume_mounts: Vec<Mount>,
    pub(super) env_too_large: bool,
    pub(super) env_from_too_large: bool,
    pub(super) ports_too_large: bool,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a name and a value")]
pub struct Variable {
    pub name: String,
    /// Manifests often leave a number unquoted.
    pub(super) value: Value,
    pub value_from: Option<Box<ValueSource>>,
}

impl Variable {
    pub fn text(&self) -> String {
        match &self.value {
            Value::String(text) => text.clone(),
            Value::Null => String::new(),
            other => other.to_string(),
        }
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a source of a value")]
pub struct ValueSource {
    pub config_map_key_ref: Option<KeyReference>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, expecting = "a name and a key")]
pub struct KeyReference {
    pub name: String,
    pub key: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a source of variables")]
pub struct EnvSource {
    pub prefix: String,
    pub config_map_ref: Option<Reference>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a volume's mount")]
pub(super) struct Mount {
    pub mount_path: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a probe")]
pub(super) struct Probe {
    http_get: ProbeTarget,
    tcp_socket: ProbeTarget,
    grpc: ProbeTarget,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, expecting = "a probe's port")]
struct ProbeTarget {
    port: Option<PortRef>,
}

impl Probe {
    pub fn port(&self) -> Option<&PortRef> {
        [&self.http_get, &self.tcp_socket, &self.grpc].into_iter().find_map(|target| target.port.as_ref())
    }
}
