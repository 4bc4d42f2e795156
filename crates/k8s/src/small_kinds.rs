//! The kinds of which little is read.

use std::collections::BTreeMap;

use ipnetwork::IpNetwork;
use jiff::Timestamp;
use nodenet_core::analysis::policy::{self, Policy};
use serde::Deserialize;
use serde_json::Value;

use crate::kind::{API_GROUP, CONFIG_MAP, EVENT, Kind, LEASE, POLICY, SERVICE_CIDR};
use crate::{Meta, Object, Resource};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ServiceCidr {
    pub metadata: Meta,
    spec: ServiceCidrSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ServiceCidrSpec {
    cidrs: Vec<String>,
}

impl Resource for ServiceCidr {
    const KIND: &'static Kind = SERVICE_CIDR;
}

impl ServiceCidr {
    pub fn cidrs(&self) -> Vec<IpNetwork> {
        self.spec.cidrs.iter().filter_map(|cidr| cidr.parse().ok()).collect()
    }
}

impl Object for ServiceCidr {
    type Slim = Vec<IpNetwork>;

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn slim(self) -> Vec<IpNetwork> {
        self.cidrs()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NetworkPolicy {
    metadata: Meta,
    pub spec: policy::Spec,
}

impl Resource for NetworkPolicy {
    const KIND: &'static Kind = POLICY;
}

impl From<NetworkPolicy> for Policy {
    fn from(NetworkPolicy { metadata, spec }: NetworkPolicy) -> Self {
        Self { namespace: metadata.namespace, name: metadata.name, spec }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ConfigMap {
    /// Manifests often leave a number unquoted.
    data: Option<BTreeMap<String, Value>>,
}

impl Resource for ConfigMap {
    const KIND: &'static Kind = CONFIG_MAP;
}

impl ConfigMap {
    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.data.iter().flat_map(BTreeMap::keys)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.data.as_ref()?.get(key)?.as_str()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Lease {
    pub metadata: Meta,
    pub spec: LeaseSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LeaseSpec {
    pub renew_time: Option<String>,
    pub lease_duration_seconds: u32,
}

impl Resource for Lease {
    const KIND: &'static Kind = LEASE;
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Event {
    pub involved_object: InvolvedObject,
    pub reason: String,
    pub message: String,
    pub count: u32,
    pub last_timestamp: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct InvolvedObject {
    pub name: String,
}

impl Resource for Event {
    const KIND: &'static Kind = EVENT;
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ApiGroup {
    pub name: String,
    pub versions: Vec<GroupVersion>,
    pub preferred_version: GroupVersion,
}

#[derive(Default, Deserialize)]
pub struct GroupVersion {
    pub version: String,
}

impl Resource for ApiGroup {
    const KIND: &'static Kind = API_GROUP;
}
