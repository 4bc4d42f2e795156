use std::net::IpAddr;

use ipnetwork::IpNetwork;
use nodenet_core::model;
use serde::Deserialize;

use super::tunnel_ends::Annotations;
use super::{Condition, Meta, Object, Resource, clip};
use crate::kind::{Kind, NODE};

const LEAVING_TAINTS: [&str; 5] = [
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disrupted",
    "karpenter.sh/disruption",
    "node.cloudprovider.kubernetes.io/shutdown",
    "node.kubernetes.io/out-of-service",
];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Node {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    #[serde(flatten)]
    common: Meta,
    annotations: Annotations,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    #[serde(rename = "podCIDRs")]
    pod_cidrs: Vec<String>,
    #[serde(rename = "providerID")]
    provider_id: String,
    taints: Vec<Taint>,
}

#[derive(Deserialize)]
struct Taint {
    key: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    addresses: Vec<Address>,
    allocatable: Allocatable,
    conditions: Vec<Condition>,
    node_info: NodeInfo,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Address {
    r#type: String,
    address: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Allocatable {
    /// A manifest may leave it unquoted.
    pods: serde_json::Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeInfo {
    container_runtime_version: String,
    kubelet_version: String,
}

impl Resource for Node {
    const KIND: &'static Kind = NODE;
}

/// For a Node's metadata, which is often listed alone.
impl Meta {
    pub fn zone(&self) -> Option<&str> {
        self.label("topology.kubernetes.io/zone")
    }

    /// Fargate's and virtual nodes say that they are Linux, and yet run no DaemonSet.
    pub fn is_virtual_node(&self) -> bool {
        self.label("eks.amazonaws.com/compute-type") == Some("fargate") || self.label("type") == Some("virtual-kubelet")
    }
}

impl Node {
    pub fn pod_cidrs(&self) -> impl Iterator<Item = IpNetwork> {
        self.spec.pod_cidrs.iter().filter_map(|cidr| cidr.parse().ok())
    }

    /// Of any type.
    pub fn has_address(&self, address: IpAddr) -> bool {
        self.status.addresses.iter().any(|own| own.address.parse() == Ok(address))
    }

    /// Where a client outside the cluster would look for it: its `ExternalIP`s, and then its `InternalIP`s.
    pub fn addresses_from_outside(&self) -> impl Iterator<Item = IpAddr> {
        let of_type = |wanted| self.status.addresses.iter().filter(move |address| address.r#type == wanted);
        of_type("ExternalIP").chain(of_type("InternalIP")).filter_map(|address| address.address.parse().ok())
    }

    pub fn is_ready(&self) -> bool {
        Condition::find(&self.status.conditions, "Ready").is_some_and(Condition::holds)
    }

    pub(super) fn conditions(&self) -> &[Condition] {
        &self.status.conditions
    }
}

impl Object for Node {
    type Slim = model::Node;

    fn meta(&self) -> &Meta {
        &self.metadata.common
    }

    fn slim(self) -> model::Node {
        let (zone, pod_cidrs) = (self.meta().zone().map(Into::into), self.pod_cidrs().collect());
        let Self { metadata: Metadata { common: metadata, annotations }, spec, status } = self;
        let of_type = |wanted: &str| -> Vec<_> {
            let matching = status.addresses.iter().filter(|address| address.r#type == wanted);
            matching.filter_map(|address| address.address.parse().ok()).collect()
        };
        let (internal, mut external): (Vec<IpAddr>, _) = (of_type("InternalIP"), of_type("ExternalIP"));
        let addresses = if internal.is_empty() { external.clone() } else { internal };
        external.retain(|outer| addresses.iter().all(|own| own.is_ipv4() != outer.is_ipv4()));
        let condition = Condition::find(&status.conditions, "Ready");
        let not_ready_reason = condition.filter(|ready| !ready.holds()).map(|ready| clip(&ready.message));
        model::Node {
            created: metadata.creation_timestamp,
            zone,
            addresses,
            outer_addresses: external,
            preset: preset(&metadata, &spec, &status.node_info).map(str::to_owned),
            pod_cidrs,
            tunnel_ends: annotations.tunnel_ends(),
            max_pods: status.allocatable.pods.as_str().and_then(count),
            ready: condition.is_some_and(Condition::holds),
            leaving: metadata.deletion_timestamp.is_some()
                || spec.taints.iter().any(|taint| LEAVING_TAINTS.contains(&taint.key.as_str()))
                || not_ready_reason.as_ref().is_some_and(|reason| reason.contains("node is shutting down")),
            not_ready_reason: not_ready_reason.map(Into::into),
            runtime: status.node_info.container_runtime_version.into(),
            name: metadata.name.into(),
        }
    }
}

/// Only the platforms whose folders differ from the default ones.
fn preset(metadata: &Meta, spec: &Spec, info: &NodeInfo) -> Option<&'static str> {
    let signs = [
        ("k3s", info.kubelet_version.contains("+k3s")),
        ("kind", spec.provider_id.starts_with("kind://")),
        ("microk8s", metadata.label("microk8s.io/cluster").is_some()),
        ("openshift", metadata.label("node.openshift.io/os_id").is_some()),
    ];
    signs.into_iter().find_map(|(preset, is_shown)| is_shown.then_some(preset))
}

/// The API writes 1000 as `1k`.
fn count(quantity: &str) -> Option<u64> {
    match quantity.strip_suffix('k') {
        Some(thousands) => thousands.parse::<u64>().ok()?.checked_mul(1000),
        None => quantity.parse().ok(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::slim;
    use super::*;

    #[test]
    fn a_node_keeps_its_address_order_ranges_and_limit() {
        let node = slim::<Node>(json!({
            "metadata": {"name": "w1", "labels": {"topology.kubernetes.io/zone": "a"}},
            "spec": {"podCIDRs": ["fd00::/64", "10.244.0.0/24"], "taints": [{"key": "node.kubernetes.io/unschedulable"}]},
            "status": {
                "addresses": [
                    {"type": "Hostname", "address": "w1"},
                    {"type": "InternalIP", "address": "2001:db8::1"},
                    {"type": "ExternalIP", "address": "203.0.113.1"},
                    {"type": "InternalIP", "address": "192.0.2.1"},
                ],
                "allocatable": {"pods": "1k"},
                "conditions": [{"type": "Ready", "status": "True", "message": "fine"}],
            },
        }));
        assert_eq!(json!(node.addresses), json!(["2001:db8::1", "192.0.2.1"]));
        assert_eq!(json!(node.pod_cidrs), json!(["fd00::/64", "10.244.0.0/24"]));
        assert_eq!((node.max_pods, node.zone.as_deref()), (Some(1000), Some("a")));
        assert_eq!((node.ready, node.not_ready_reason, node.leaving), (true, None, false));
    }

    #[test]
    fn an_external_address_stands_in_only_for_a_family_that_is_missing() {
        let listed = [("InternalIP", "10.0.0.2"), ("ExternalIP", "203.0.113.1"), ("ExternalIP", "2001:db8::1")];
        let addresses = listed.map(|(kind, address)| json!({"type": kind, "address": address}));
        let node = slim::<Node>(json!({"status": {"addresses": addresses}}));
        assert_eq!(json!([node.addresses, node.outer_addresses]), json!([["10.0.0.2"], ["2001:db8::1"]]));
    }

    #[test]
    fn a_node_shows_which_preset_it_needs() {
        for (object, preset) in [
            (json!({"status": {"nodeInfo": {"kubeletVersion": "v1.33.4+k3s1"}}}), Some("k3s")),
            (json!({"status": {"nodeInfo": {"kubeletVersion": "v1.33.4+rke2r1"}}}), None),
            (json!({"spec": {"providerID": "kind://docker/kind/kind-worker"}}), Some("kind")),
            (json!({"metadata": {"labels": {"microk8s.io/cluster": "true"}}}), Some("microk8s")),
            (json!({"metadata": {"labels": {"node.openshift.io/os_id": "rhcos"}}}), Some("openshift")),
        ] {
            assert_eq!(slim::<Node>(object).preset.as_deref(), preset);
        }
    }

    #[test]
    fn a_node_is_leaving_when_deleted_scaled_down_or_shutting_down() {
        for object in [
            json!({"metadata": {"deletionTimestamp": "2026-01-02T03:04:05Z"}}),
            json!({"spec": {"taints": [{"key": "ToBeDeletedByClusterAutoscaler"}]}}),
            json!({"status": {"conditions": [{"type": "Ready", "status": "False", "message": "node is shutting down"}]}}),
        ] {
            assert!(slim::<Node>(object.clone()).leaving, "{object}");
        }
    }
}
