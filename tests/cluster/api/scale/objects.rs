//! The objects of a large dual-stack cluster, about as heavy as real ones.

use serde_json::{Value, json};

/// The agent's node. The others are numbered from 1.
pub const OWN_NODE: &str = "w1";
pub const OWN_RANGES: [&str; 2] = ["10.245.0.0/23", "fd00:244:0:11::/64"];
const PER_SLICE: usize = 100;
const LONG_AGO: &str = "2026-01-01T00:00:00Z";

/// IPv4, then IPv6.
pub type Addresses = [String; 2];

#[derive(Clone)]
pub struct Placed {
    pub name: String,
    /// 0 is the agent's.
    pub node: usize,
    pub addresses: Addresses,
}

impl Placed {
    /// The pod with host number `host` in its node's ranges.
    pub fn new(name: String, node: usize, host: usize) -> Self {
        let addresses = match node {
            0 => [format!("10.245.{}.{}", host / 256, host % 256), format!("fd00:244:0:11::{host:x}")],
            _ => [format!("10.{}.{}.{host}", 128 + node / 256, node % 256), format!("fd00:245:1:{node:x}::{host:x}")],
        };
        Self { name, node, addresses }
    }
}

pub fn node_name(node: usize) -> String {
    if node == 0 { OWN_NODE.into() } else { format!("worker-{node:04}") }
}

pub fn pod_ranges(node: usize) -> Addresses {
    match node {
        0 => OWN_RANGES.map(Into::into),
        _ => [format!("10.{}.{}.0/24", 128 + node / 256, node % 256), format!("fd00:245:1:{node:x}::/64")],
    }
}

fn node_addresses(node: usize) -> Addresses {
    match node {
        0 => ["198.51.100.11".into(), "fd00:1::11".into()],
        _ => [format!("10.64.{}.{}", node / 250, node % 250 + 1), format!("fd00:64::{node:x}")],
    }
}

fn zone(node: usize) -> String {
    format!("zone-{}", node % 3)
}

fn condition(name: &str, status: &str) -> Value {
    json!({"type": name, "status": status, "lastTransitionTime": LONG_AGO})
}

pub fn node(number: usize) -> Value {
    let (name, ranges) = (node_name(number), pod_ranges(number));
    let image = |n: usize| {
        let names =
            [format!("images.example/team/app-{n}@sha256:{n:064x}"), format!("images.example/team/app-{n}:1.0")];
        json!({"names": names, "sizeBytes": 50_000_000})
    };
    let resources = json!({"cpu": "64", "memory": "256Gi", "ephemeral-storage": "500Gi", "pods": "256"});
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": name, "labels": {
            "kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "topology.kubernetes.io/zone": zone(number),
        }},
        "spec": {"podCIDR": ranges[0], "podCIDRs": ranges},
        "status": {
            "addresses": node_addresses(number).map(|address| json!({"type": "InternalIP", "address": address})),
            "capacity": resources, "allocatable": resources,
            "conditions": [
                condition("MemoryPressure", "False"), condition("DiskPressure", "False"),
                condition("PIDPressure", "False"), condition("Ready", "True"),
            ],
            "nodeInfo": {"containerRuntimeVersion": "containerd://2.0.0"},
            // The kubelet lists 50 at most.
            "images": (0..50).map(image).collect::<Vec<_>>(),
        },
    })
}

/// A pod from a `template` with `metadata` and `spec`. The API server ignores the status until it is written apart.
pub fn pod(placed: &Placed, template: &Value) -> Value {
    let mut pod = template.clone();
    pod["apiVersion"] = "v1".into();
    pod["kind"] = "Pod".into();
    pod["metadata"]["name"] = placed.name.as_str().into();
    pod["spec"]["nodeName"] = node_name(placed.node).into();
    pod
}

pub fn running(placed: &Placed, template: &Value) -> Value {
    let conditions = ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"];
    let container = &template["spec"]["containers"][0];
    let hosts = node_addresses(placed.node);
    json!({"status": {
        "phase": "Running", "startTime": LONG_AGO,
        "conditions": conditions.map(|name| condition(name, "True")),
        "hostIP": hosts[0], "hostIPs": hosts.clone().map(|ip| json!({"ip": ip})),
        "podIP": placed.addresses[0], "podIPs": placed.addresses.clone().map(|ip| json!({"ip": ip})),
        "containerStatuses": [{
            "name": container["name"], "image": container["image"], "ready": true, "restartCount": 0,
            "imageID": format!("images.example/app@sha256:{:064x}", 1), "containerID": format!("containerd://{:064x}", 2),
            "state": {"running": {"startedAt": LONG_AGO}},
        }],
    }})
}

pub fn workload(variables: usize) -> Value {
    let env: Vec<_> =
        (0..variables).map(|n| json!({"name": format!("SETTING_{n}"), "value": "x".repeat(40)})).collect();
    json!({
        "metadata": {"labels": {"app": "workload"}},
        "spec": {"containers": [{"name": "app", "image": "images.example/app:1.0", "env": env}]},
    })
}

pub fn dns_service() -> Value {
    json!({
        "apiVersion": "v1", "kind": "Service",
        "metadata": {"name": "kube-dns", "namespace": "kube-system", "labels": {"k8s-app": "kube-dns"}},
        "spec": {
            "selector": {"k8s-app": "kube-dns"}, "ipFamilyPolicy": "RequireDualStack",
            "clusterIP": "10.96.0.10", "clusterIPs": ["10.96.0.10", "fd00:96::a"], "ports": dns_ports(),
        },
    })
}

pub fn dns_ports() -> Value {
    json!([{"name": "dns", "port": 53, "protocol": "UDP"}, {"name": "dns-tcp", "port": 53, "protocol": "TCP"}])
}

pub fn canary_ports() -> Value {
    json!([{"name": "probe-udp", "port": 9978, "protocol": "UDP"}, {"name": "probe-tcp", "port": 9978, "protocol": "TCP"}])
}

/// The slices that the controller would write. A pod keeps its slice; `None` is one that is being replaced.
pub fn slices(namespace: &str, service: &str, ports: &Value, pods: &[Option<Placed>]) -> Vec<Value> {
    let mut labels = json!({"kubernetes.io/service-name": service});
    if service.ends_with("-peers") {
        labels["service.kubernetes.io/headless"] = "".into();
    }
    let slice = |(number, pods): (usize, &[Option<Placed>]), family: usize| {
        let endpoint = |pod: &Placed| {
            json!({
                "addresses": [pod.addresses[family]],
                "conditions": {"ready": true, "serving": true, "terminating": false},
                "targetRef": {"kind": "Pod", "namespace": namespace, "name": pod.name, "uid": format!("{:036}", pod.node)},
                "nodeName": node_name(pod.node), "zone": zone(pod.node),
            })
        };
        let address_type = ["IPv4", "IPv6"][family];
        json!({
            "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice",
            "metadata": {"namespace": namespace, "name": format!("{service}-{family}x{number:03}"), "labels": labels},
            "addressType": address_type, "ports": ports,
            "endpoints": pods.iter().flatten().map(endpoint).collect::<Vec<_>>(),
        })
    };
    pods.chunks(PER_SLICE).enumerate().flat_map(|chunk| [slice(chunk, 0), slice(chunk, 1)]).collect()
}
