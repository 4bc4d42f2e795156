use std::fmt;
use std::net::IpAddr;

use jiff::Timestamp;
use nodenet_core::analysis::policy::{PortRef, Transport};
use nodenet_core::analysis::selector::{Labels, Selector};
use nodenet_core::analysis::service::Front;
use nodenet_core::model::{self, Family, Observed, Protocol};
use serde::Deserialize;

use crate::kind::{Kind, SERVICE};
use crate::{Meta, Object, Resource, address};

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
    #[serde(rename = "externalIPs", deserialize_with = "address::list")]
    pub external_ips: Vec<IpAddr>,
    ip_families: Vec<String>,
    external_name: String,
    pub internal_traffic_policy: String,
    pub external_traffic_policy: String,
    pub health_check_node_port: Option<u16>,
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
    #[serde(deserialize_with = "port_if_valid")]
    pub node_port: Option<u16>,
}

/// The API server checks a node port's range only when it allocates it, which for an ExternalName it never does.
fn port_if_valid<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<u16>, D::Error> {
    Ok(Option::<i64>::deserialize(deserializer)?.and_then(|number| number.try_into().ok()))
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
    hostname: Option<String>,
}

impl Resource for Service {
    const KIND: &'static Kind = SERVICE;
}

impl Service {
    pub fn key(&self) -> String {
        self.metadata.key()
    }

    pub fn selector(&self) -> Selector {
        Selector::of(self.spec.selector.clone())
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

    /// Some load balancers, such as those of AWS, have a name and no fixed address.
    pub fn balancer_name(&self) -> Option<&str> {
        self.status.load_balancer.ingress.iter().find_map(|address| address.hostname.as_deref())
    }

    pub fn balancer_ips(&self) -> Vec<IpAddr> {
        self.status.load_balancer.ingress.iter().filter_map(|address| address.ip.parse().ok()).collect()
    }

    /// The name that an ExternalName stands for.
    pub fn alias(&self) -> Option<&str> {
        (self.spec.r#type == ServiceType::ExternalName).then_some(&self.spec.external_name)
    }

    /// As a proxy uses it that dials the endpoints itself, headless or not, and on whichever node they are.
    pub fn without_front(mut self) -> Self {
        self.spec.cluster_ip.clear();
        self.spec.cluster_ips.clear();
        self.spec.internal_traffic_policy.clear();
        self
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

/// What the agent keeps of a Service.
#[derive(Debug, Clone, PartialEq)]
pub struct ServiceFacts {
    /// Without its endpoints.
    pub service: model::Service,
    pub labelled_dns: bool,
    pub created: Option<Timestamp>,
    /// It may have a label for which kube-proxy never hears of it.
    pub other_proxy: bool,
    pub version: String,
}

/// kube-proxy's watch leaves out every Service with one of these, whatever its spec says.
const SKIPPED_BY_KUBE_PROXY: [&str; 2] = ["service.kubernetes.io/service-proxy-name", "service.kubernetes.io/headless"];

impl Object for Service {
    type Slim = ServiceFacts;

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn slim(self) -> ServiceFacts {
        let ports = self.spec.ports.iter().filter_map(|port| {
            let protocol = match port.protocol {
                Transport::Udp => Protocol::Udp,
                Transport::Tcp => Protocol::Tcp,
                Transport::Sctp => return None,
            };
            Some(model::ServicePort { name: port.name.clone().into(), protocol, port: port.port, endpoint_port: None })
        });
        ServiceFacts {
            labelled_dns: self.metadata.label("k8s-app") == Some("kube-dns"),
            created: self.metadata.creation_timestamp,
            other_proxy: self.metadata.labels_too_large
                || SKIPPED_BY_KUBE_PROXY.iter().any(|label| self.metadata.label(label).is_some()),
            version: self.metadata.resource_version.clone(),
            service: model::Service {
                name: self.metadata.key().into(),
                addresses: self.cluster_ips(),
                ports: ports.collect(),
                selector: Selector::of(self.spec.selector).to_string().into(),
                endpoints: Observed::default(),
                polled: false,
                external_name: (self.spec.r#type == ServiceType::ExternalName).then(|| self.spec.external_name.into()),
                local: self.spec.internal_traffic_policy == "Local",
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::slim;

    #[test]
    fn a_node_port_that_is_never_allocated_may_be_any_number() {
        let ports = json!([{"port": 80, "nodePort": 70000}, {"port": 81, "nodePort": -1}]);
        let spec = json!({"type": "ExternalName", "externalName": "db.example", "ports": ports});
        assert_eq!(slim::<Service>(json!({"spec": spec})).service.ports.len(), 2);
    }

    #[test]
    fn a_headless_service_has_no_address() {
        let spec = json!({"clusterIPs": ["None"], "selector": {"b": "2", "a": "1"}});
        let service = slim::<Service>(json!({"spec": spec})).service;
        assert_eq!((service.addresses.len(), service.selector.as_str()), (0, "a=1,b=2"));
    }
}
