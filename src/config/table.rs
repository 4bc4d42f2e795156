//! The one list of settings. Flags, variables, the file's keys and `--help` all derive from it.

use std::time::Duration;

use super::value::{self, Parsed};
use super::{Error, Settings};

pub struct Setting {
    /// As in the file, with a dot between a section and its key.
    pub key: &'static str,
    pub shape: Shape,
    pub help: &'static str,
    parse_into: fn(&mut Settings, &str) -> Parsed<()>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Switch,
    /// With its placeholder in `--help`.
    One(&'static str),
    List(&'static str),
}

impl Setting {
    pub fn apply(&self, settings: &mut Settings, text: &str) -> Result<(), Error> {
        (self.parse_into)(settings, text.trim()).map_err(|cause| Error::bad_value(self.key, text, &cause))
    }
}

/// `cni.confDir` is `cni-conf-dir`.
pub fn flag(key: &str) -> String {
    let mut flag = String::new();
    for letter in key.chars() {
        if letter == '.' || letter.is_ascii_uppercase() {
            flag.push('-');
        }
        if letter != '.' {
            flag.push(letter.to_ascii_lowercase());
        }
    }
    flag
}

/// `cni.confDir` is `NODENET_CNI_CONF_DIR`.
pub fn variable(key: &str) -> String {
    format!("NODENET_{}", flag(key).replace('-', "_").to_uppercase())
}

macro_rules! table {
    ($($key:literal, $shape:expr, $($field:ident).+ = $parse:expr, $help:literal;)+) => {
        &[$(Setting {
            key: $key,
            shape: $shape,
            help: $help,
            parse_into: |settings, text| $parse(text).map(|value| settings.$($field).+ = value),
        }),+]
    };
}

const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

const fn minutes(count: u64) -> Duration {
    Duration::from_secs(60 * count)
}

use Shape::{List, One, Switch};

/// Every setting but `targets` and `findings`, which are nested.
pub const TABLE: &[Setting] = table! {
    "nodeName", One("NAME"), node_name = value::node_name,
        "The name of this Node [default: the host's name]";
    "nodeAddresses", List("ADDRESSES"), node_addresses = |text| value::list(text, value::address),
        "Addresses to listen on beside loopback, until the Node gives its own";
    "namespace", One("NAME"), namespace = value::label,
        "The namespace that nodenet is installed in [default: default]";
    "port", One("PORT"), port = value::port,
        "The agent's HTTP port [default: 9977]";
    "restrictRoutes", Switch, restrict_routes = value::switch,
        "Serve only /metrics and the health routes off the node [default: false]";
    "interval", One("DURATION"), interval = |text| value::duration(text, millis(50), minutes(10)),
        "The time between rounds of probes [default: 5s]";
    "probeTimeout", One("DURATION"), probe_timeout = |text| value::duration(text, millis(10), minutes(1)),
        "How long a probe waits for its answer [default: 1s]";
    "hostRoot", One("DIR"), host_root = value::path,
        "Where the node's folders are mounted [default: /]";
    "stateDir", One("DIR"), state_dir = value::path,
        "The agent's own folder, with the canary's socket [default: /run/nodenet]";
    "dataDir", One("DIR"), data_dir = |text| value::optional(text, value::path),
        "Where the agent saves what it remembers across restarts; without it, nothing is saved";
    "procDir", One("DIR"), proc_dir = value::path,
        "Where procfs is mounted [default: /proc]";
    "resolvConf", One("FILE"), resolv_conf = value::path,
        "This process's resolv.conf [default: /etc/resolv.conf]";
    "nodeResolvConf", One("FILE"), node_resolv_conf = value::node_path,
        "The node's resolv.conf, read below the host root [default: /etc/resolv.conf]";
    "kubeProxyPort", One("PORT"), kube_proxy_port = value::port,
        "kube-proxy's health port [default: 10256]";
    "log.format", One("FORMAT"), log.format = value::log_format,
        "text or json [default: text]";
    "log.level", One("LEVEL"), log.level = value::log_level,
        "error, warn, info, debug or trace [default: info]";
    "api.addresses", List("ADDRESSES"), api.addresses = |text| value::list(text, value::socket_address),
        "The API servers' own address:port, for when the ClusterIP fails before they are learnt";
    "api.readPods", Switch, api.read_pods = value::switch,
        "Read pods from the API [default: true]";
    "api.events", Switch, api.events = value::switch,
        "Write an Event on the Node when a finding opens or closes [default: true]";
    "api.credentialsDir", One("DIR"), api.credentials_dir = value::path,
        "The folder with token and ca.crt [default: /var/run/secrets/kubernetes.io/serviceaccount]";
    "canary.enabled", Switch, canary.enabled = value::switch,
        "Expect a canary on this node [default: false]";
    "canary.uid", One("UID"), canary.uid = |text| value::number(text, 0..=u32::MAX - 1),
        "The only user that may connect to the agent's socket [default: 65532]";
    "canary.service", One("NAME"), canary.service = |text| value::optional(text, value::label),
        "The Service in front of the canaries";
    "cni.confDir", One("DIR"), cni.conf_dir = value::node_path,
        "The node's CNI config folder, read below the host root [default: /etc/cni/net.d]";
    "dns.service", One("NAMESPACE/NAME"), dns.service = |text| value::optional(text, value::service),
        "The DNS Service, where it cannot be found by its address or in kube-system";
    "dns.externalNames", List("NAMES"), dns.external_names = |text| value::list(text, value::dns_name),
        "Names outside the cluster that must resolve";
    "pool.leakGrace", One("DURATION"), pool.leak_grace = |text| value::duration(text, millis(0), minutes(7 * 24 * 60)),
        "How old a lease without a pod must be to count as leaked [default: 2m]";
    "pool.nearlyFullPercent", One("PERCENT"), pool.nearly_full_percent = |text| value::number(text, 1..=100),
        "The use at which a pool is nearly full [default: 90]";
    "pool.bridges", List("NAMES"), pool.bridges = |text| value::list(text, value::link_name),
        "Bridges without lease files whose ports are counted as a pool [default: docker0]";
    "mesh.enabled", Switch, mesh.enabled = value::switch,
        "Probe other nodes [default: true]";
    "mesh.peers", One("COUNT"), mesh.peers = |text| value::number(text, 1..=50),
        "How many other nodes are probed at a time [default: 5]";
    "mesh.port", One("PORT"), mesh.port = value::port,
        "The responders' UDP and TCP port [default: 9978]";
    "mesh.service", One("NAME"), mesh.service = |text| value::optional(text, value::label),
        "The headless Service that lists the canaries";
    "mesh.rotation", One("DURATION"), mesh.rotation = |text| value::duration(text, millis(1000), minutes(24 * 60)),
        "How often one peer is replaced [default: 90s]";
};
