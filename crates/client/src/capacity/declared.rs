//! The ranges that the cluster was set up with. No API serves them, so they are looked for where installers leave them.

use std::collections::BTreeMap;

use ipnetwork::IpNetwork;
use nodenet_k8s::kind::POD;
use serde_json::Value;

use super::objects::Objects;
use crate::api::Query;

pub const CLUSTER_CIDR: &str = "cluster-cidr";
pub const SERVICE_RANGE: &str = "service-cluster-ip-range";

/// By the names of the control plane's flags.
type Flags = BTreeMap<String, String>;

/// Each place's name and what it says, the most direct first.
pub struct Declared(Vec<(&'static str, Flags)>);

impl Declared {
    pub async fn find(objects: &mut Objects<'_>) -> Self {
        let mut places = Vec::new();
        let labels = Some("component in (kube-controller-manager,kube-apiserver)".into());
        // `Pod` leaves out commands, which the agent would have to decode for every tenant's pod.
        let query = Query { namespace: Some("kube-system"), labels, field: None };
        let pods = objects.select(POD, query, |pod: Value| pod).await;
        for (component, name) in [
            ("kube-controller-manager", "the controller manager's flags"),
            ("kube-apiserver", "the API server's flags"),
        ] {
            let pod = pods.iter().flatten().find(|pod| pod["metadata"]["labels"]["component"] == component);
            places.extend(pod.map(|pod| (name, of_pod(pod))));
        }
        if let Some(config) = document(objects, "kube-system", "kubeadm-config", "ClusterConfiguration").await {
            places.push(("kubeadm's config", of_kubeadm(&config)));
        }
        if let Some(config) = document(objects, "kube-system", "kube-proxy", "config.conf").await {
            places.push(("kube-proxy's config", flag(CLUSTER_CIDR, [&config["clusterCIDR"]])));
        }
        if let Some(config) = document(objects, "kube-flannel", "kube-flannel-cfg", "net-conf.json").await {
            places.push(("flannel's config", flag(CLUSTER_CIDR, [&config["Network"], &config["IPv6Network"]])));
        }
        Self(places)
    }

    /// The first value that `read` accepts, and where it was found.
    pub fn get<T>(&self, flag: &str, read: impl Fn(&str) -> Option<T>) -> Option<(T, &'static str)> {
        self.0.iter().find_map(|(place, flags)| Some((read(flags.get(flag)?)?, *place)))
    }

    pub fn ranges(&self, flag: &str) -> Option<(Vec<IpNetwork>, &'static str)> {
        self.get(flag, |text| Some(cidrs_in(text)).filter(|cidrs| !cidrs.is_empty()))
    }
}

pub fn cidrs_in(text: &str) -> Vec<IpNetwork> {
    text.split([',', ' ']).filter_map(|word| super::range(word).ok()).collect()
}

/// A ConfigMap's entry in YAML or JSON.
async fn document(objects: &mut Objects<'_>, namespace: &str, name: &str, key: &str) -> Option<Value> {
    let data = objects.config_map(namespace, name).await?;
    let parsed = serde_saphyr::from_str(data.get(key)?.trim_start_matches('\u{feff}')).ok();
    if parsed.is_none() {
        objects.notes.push(format!("{key} in the ConfigMap {namespace}/{name} is not valid YAML"));
    }
    parsed
}

fn flag<const N: usize>(name: &str, values: [&Value; N]) -> Flags {
    [(name.to_owned(), values.into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join(","))].into()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Some installers wrap the command in a shell.
fn of_pod(pod: &Value) -> Flags {
    let arguments = items(&pod["spec"]["containers"]).flat_map(|it| items(&it["command"]).chain(items(&it["args"])));
    let mut words = arguments.filter_map(Value::as_str).flat_map(str::split_whitespace).peekable();
    let mut flags = Flags::new();
    while let Some(word) = words.next() {
        let Some(word) = word.strip_prefix("--") else { continue };
        let (name, value) = word.split_once('=').unwrap_or_else(|| (word, words.peek().copied().unwrap_or_default()));
        flags.insert(name.into(), value.trim_matches(['"', '\'']).into());
    }
    flags
}

fn of_kubeadm(config: &Value) -> Flags {
    let mut flags = flag(CLUSTER_CIDR, [&config["networking"]["podSubnet"]]);
    flags.extend(flag(SERVICE_RANGE, [&config["networking"]["serviceSubnet"]]));
    for extra in ["apiServer", "controllerManager"].map(|component| &config[component]["extraArgs"]) {
        // A map up to v1beta3, and a list since.
        let mapped = extra.as_object().into_iter().flatten().map(|(name, value)| (name.as_str(), value));
        let listed = items(extra).filter_map(|argument| Some((argument["name"].as_str()?, &argument["value"])));
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        flags.extend(mapped.chain(listed).map(|(name, value)| (name.to_owned(), text(value))));
    }
    flags
}
