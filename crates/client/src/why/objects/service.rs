use std::fmt;
use std::net::IpAddr;

use nodenet_core::analysis::policy::{PortRef, Transport};
use nodenet_core::analysis::selector::Labels;
use nodenet_core::analysis::service::Front;
use nodenet_core::model::Family;
use serde::Deserialize;

use super::{Meta, Reference};

/// The label that ties an EndpointSlice to its Service.
pub const SERVICE_NAME: &str = "kubernetes.io/service-name";

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Service {
    pub metadata: Meta,
    pub spec: ServiceSpec,
    status: ServiceStatus,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a Service's spec")]
pub struct ServiceSpec {
    pub r#type: ServiceType,
    pub selector: Labels,
    pub ports: Vec<ServicePort>,
    #[serde(rename = "clusterIP")]
    cluster_ip: String,
    #[serde(rename = "clusterIPs")]
    cluster_ips: Vec<String>,
    #[serde(rename = "externalIPs")]
    pub external_ips: Vec<IpAddr>,
    ip_families: Vec<String>,
    external_name: String,
    pub internal_traffic_policy: String,
    pub external_traffic_policy: String,
    pub publish_not_ready_addresses: bool,
    pub load_balancer_source_ranges: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
pub enum ServiceType {
    #[default]
    #[serde(rename = "ClusterIP", alias = "")]
    ClusterIp,
    NodePort,
    LoadBalancer,
    ExternalName,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a Service's port")]
pub struct ServicePort {
    pub name: String,
    pub protocol: Transport,
    pub port: u16,
    target_port: Option<PortRef>,
    pub node_port: Option<u16>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ServiceStatus {
    load_balancer: Balancer,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Balancer {
    ingress: Vec<BalancerAddress>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct BalancerAddress {
    ip: String,
}

impl Service {
    pub fn key(&self) -> String {
        format!("{}/{}", self.metadata.namespace, self.metadata.name)
    }

    pub fn is_headless(&self) -> bool {
        self.spec.cluster_ip == "None" || self.spec.cluster_ips.iter().any(|address| address == "None")
    }

    pub fn cluster_ips(&self) -> Vec<IpAddr> {
        let listed = if self.spec.cluster_ips.is_empty() {
            std::slice::from_ref(&self.spec.cluster_ip)
        } else {
            &self.spec.cluster_ips
        };
        listed.iter().filter_map(|address| address.parse().ok()).collect()
    }

    pub fn has_balancer(&self) -> bool {
        !self.status.load_balancer.ingress.is_empty()
    }

    pub fn balancer_ips(&self) -> Vec<IpAddr> {
        self.status.load_balancer.ingress.iter().filter_map(|address| address.ip.parse().ok()).collect()
    }

    pub fn front<'a>(&'a self, families: &'a [Family], local: bool) -> Front<'a> {
        match self.spec.r#type {
            ServiceType::ExternalName => Front::Alias(&self.spec.external_name),
            _ if self.is_headless() => Front::Headless,
            _ => Front::Proxied { families, local },
        }
    }

    pub fn families(&self) -> Vec<Family> {
        let named = |name: &String| Family::ALL.into_iter().find(|family| family.to_string() == *name);
        let named: Vec<Family> = self.spec.ip_families.iter().filter_map(named).collect();
        if named.is_empty() { self.cluster_ips().into_iter().map(Family::of).collect() } else { named }
    }
}

impl ServicePort {
    /// A headless Service's clients may dial any port.
    pub fn unlisted(port: u16, protocol: Transport) -> Self {
        Self { port, protocol, ..Self::default() }
    }

    pub fn target(&self) -> PortRef {
        let given =
            self.target_port.clone().filter(|port| ![PortRef::Number(0), PortRef::Name(String::new())].contains(port));
        given.unwrap_or(PortRef::Number(self.port))
    }
}

impl fmt::Display for ServicePort {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.port, self.protocol)?;
        if self.name.is_empty() { Ok(()) } else { write!(f, " ({})", self.name) }
    }
}

/// The API writes an empty slice's lists as `null`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Slice {
    pub endpoints: Option<Vec<SliceEndpoint>>,
    pub ports: Option<Vec<ServicePort>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an endpoint")]
pub struct SliceEndpoint {
    pub addresses: Vec<String>,
    pub conditions: Conditions,
    pub hostname: Option<String>,
    pub node_name: Option<String>,
    pub target_ref: Option<Reference>,
}

#[derive(Default, Deserialize)]
pub struct Conditions {
    pub ready: Option<bool>,
    pub serving: Option<bool>,
    pub terminating: Option<bool>,
}

/// The older form, which a cluster mirrors into slices and manifests still hold.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Endpoints {
    subsets: Vec<Subset>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "addresses and ports")]
struct Subset {
    addresses: Vec<SubsetAddress>,
    not_ready_addresses: Vec<SubsetAddress>,
    ports: Vec<ServicePort>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an address")]
struct SubsetAddress {
    ip: String,
    hostname: Option<String>,
    node_name: Option<String>,
}

impl Endpoints {
    pub fn into_slices(self) -> Vec<Slice> {
        let endpoint = |address: SubsetAddress, ready| SliceEndpoint {
            addresses: vec![address.ip],
            conditions: Conditions { ready: Some(ready), ..Conditions::default() },
            hostname: address.hostname,
            node_name: address.node_name,
            target_ref: None,
        };
        let slice = |subset: Subset| {
            let ready = subset.addresses.into_iter().map(|address| endpoint(address, true));
            let unready = subset.not_ready_addresses.into_iter().map(|address| endpoint(address, false));
            Slice { endpoints: Some(ready.chain(unready).collect()), ports: Some(subset.ports) }
        };
        self.subsets.into_iter().map(slice).collect()
    }
}
