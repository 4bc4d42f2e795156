//! The few fields of Kubernetes objects that the question needs, from the API and from manifests alike.

mod kind;
mod pod;
mod service;
mod workload;

use std::collections::BTreeMap;

use nodenet_core::analysis::policy::{Policy, Spec};
use nodenet_core::analysis::selector::Labels;
use serde::Deserialize;
use serde_json::Value;

pub use self::kind::*;
pub use self::pod::{Container, DnsPolicy, Pod};
pub use self::service::{Endpoints, SERVICE_NAME, Service, ServicePort, ServiceType, Slice};
pub use self::workload::Workload;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object's metadata")]
pub struct Meta {
    pub name: String,
    pub namespace: String,
    pub labels: Labels,
    pub deletion_timestamp: Option<String>,
    pub owner_references: Vec<Reference>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, expecting = "a reference to an object")]
pub struct Reference {
    pub kind: String,
    pub name: String,
}

/// Any object, for its name and labels.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Named {
    pub metadata: Meta,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NetworkPolicy {
    metadata: Meta,
    pub spec: Spec,
}

impl From<NetworkPolicy> for Policy {
    fn from(NetworkPolicy { metadata, spec }: NetworkPolicy) -> Self {
        Self { namespace: metadata.namespace, name: metadata.name, spec }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ConfigMap {
    pub data: BTreeMap<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ServiceCidr {
    pub spec: ServiceCidrSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ServiceCidrSpec {
    pub cidrs: Vec<ipnetwork::IpNetwork>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Node {
    pub metadata: Meta,
    pub spec: NodeSpec,
    pub status: NodeStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NodeSpec {
    #[serde(rename = "podCIDRs")]
    pub pod_cidrs: Vec<ipnetwork::IpNetwork>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NodeStatus {
    pub addresses: Vec<NodeAddress>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NodeAddress {
    pub address: String,
}
