use std::collections::BTreeMap;

use ipnetwork::IpNetwork;
use jiff::Timestamp;
use nodenet_core::model::{Endpoint, Hints, Observed, Protocol, Service, ServicePort};
use serde::Deserialize;

use super::{Meta, Object};
use crate::kind::{Kind, SERVICE_CIDRS, SERVICES, SLICES};

#[derive(Debug, Clone, PartialEq)]
pub struct ServiceFacts {
    /// Without its endpoints.
    pub service: Service,
    pub labelled_dns: bool,
    pub created: Option<Timestamp>,
    /// It may have a label for which kube-proxy never hears of it.
    pub other_proxy: bool,
    pub version: String,
}

/// kube-proxy's watch leaves out every Service with one of these, whatever its spec says.
const SKIPPED_BY_KUBE_PROXY: [&str; 2] = ["service.kubernetes.io/service-proxy-name", "service.kubernetes.io/headless"];

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Slice {
    pub backends: Vec<Backend>,
    /// By the name of the Service's port.
    pub ports: BTreeMap<String, u16>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Backend {
    pub endpoint: Endpoint,
    pub zone: Option<String>,
    /// The EndpointSlice that lists it, as `namespace/name`; `None` for a node's own address.
    pub slice: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ServiceObject {
    metadata: Meta,
    spec: ServiceSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ServiceSpec {
    r#type: String,
    external_name: Option<String>,
    internal_traffic_policy: String,
    #[serde(rename = "clusterIPs")]
    cluster_ips: Vec<String>,
    ports: Vec<Port>,
    selector: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Port {
    name: String,
    protocol: String,
    port: Option<u16>,
}

impl Object for ServiceObject {
    const KIND: Kind = SERVICES;
    type Slim = ServiceFacts;

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn slim(self) -> ServiceFacts {
        let ports = self.spec.ports.into_iter().filter_map(|port| {
            let protocol = match port.protocol.as_str() {
                "UDP" => Protocol::Udp,
                "TCP" | "" => Protocol::Tcp,
                _ => return None,
            };
            Some(ServicePort { name: port.name.into(), protocol, port: port.port?, endpoint_port: None })
        });
        let selector: Vec<_> = self.spec.selector.iter().map(|(label, value)| format!("{label}={value}")).collect();
        ServiceFacts {
            labelled_dns: self.metadata.label("k8s-app") == Some("kube-dns"),
            created: self.metadata.creation_timestamp,
            other_proxy: self.metadata.labels_too_large
                || SKIPPED_BY_KUBE_PROXY.iter().any(|label| self.metadata.label(label).is_some()),
            version: self.metadata.resource_version.clone(),
            service: Service {
                name: self.metadata.key().into(),
                addresses: self.spec.cluster_ips.iter().filter_map(|address| address.parse().ok()).collect(),
                ports: ports.collect(),
                selector: selector.join(",").into(),
                endpoints: Observed::default(),
                polled: false,
                external_name: self.spec.external_name.filter(|_| self.spec.r#type == "ExternalName").map(Into::into),
                local: self.spec.internal_traffic_policy == "Local",
            },
        }
    }
}

/// The API writes an empty slice's lists as `null`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct SliceObject {
    metadata: Meta,
    endpoints: Option<Vec<SliceEndpoint>>,
    ports: Option<Vec<Port>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SliceEndpoint {
    addresses: Vec<String>,
    conditions: Conditions,
    node_name: Option<String>,
    zone: Option<String>,
    target_ref: Option<Reference>,
    hints: Option<SliceHints>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SliceHints {
    for_nodes: Vec<Reference>,
    for_zones: Vec<Reference>,
}

impl From<SliceHints> for Box<Hints> {
    fn from(hints: SliceHints) -> Self {
        let names = |listed: Vec<Reference>| listed.into_iter().map(|one| one.name.into()).collect();
        Self::new(Hints { nodes: names(hints.for_nodes), zones: names(hints.for_zones) })
    }
}

#[derive(Default, Deserialize)]
struct Conditions {
    ready: Option<bool>,
    serving: Option<bool>,
    terminating: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reference {
    kind: String,
    namespace: Option<String>,
    name: String,
}

impl Object for SliceObject {
    const KIND: Kind = SLICES;
    type Slim = Slice;

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn slim(self) -> Slice {
        let backends = self.endpoints.into_iter().flatten().filter_map(|listed| {
            let Conditions { ready, serving, terminating } = listed.conditions;
            let terminating = terminating.unwrap_or(false);
            let pod = listed.target_ref.filter(|target| target.kind == "Pod").map(|target| {
                format!("{}/{}", target.namespace.as_ref().unwrap_or(&self.metadata.namespace), target.name)
            });
            let endpoint = Endpoint {
                address: listed.addresses.first()?.parse().ok()?,
                ready: ready.unwrap_or(true) && !terminating,
                draining: serving.unwrap_or(true) && terminating,
                node: listed.node_name.map(Into::into),
                pod: pod.map(Into::into),
                hints: listed.hints.map(Into::into),
            };
            Some(Backend { endpoint, zone: listed.zone, slice: Some(self.metadata.key()) })
        });
        let ports = self.ports.into_iter().flatten().filter_map(|port| Some((port.name, port.port?)));
        Slice { backends: backends.collect(), ports: ports.collect() }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ServiceCidrObject {
    metadata: Meta,
    spec: CidrSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CidrSpec {
    cidrs: Vec<String>,
}

impl Object for ServiceCidrObject {
    const KIND: Kind = SERVICE_CIDRS;
    type Slim = Vec<IpNetwork>;

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn slim(self) -> Vec<IpNetwork> {
        self.spec.cidrs.iter().filter_map(|cidr| cidr.parse().ok()).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::slim;
    use super::*;

    #[test]
    fn missing_conditions_mean_ready_and_terminating_never_does() {
        let slice = slim::<SliceObject>(json!({
            "metadata": {"namespace": "ns", "name": "dns-1"},
            "ports": [{"name": "dns", "port": 5353, "protocol": "UDP"}],
            "endpoints": [
                {"addresses": ["10.0.0.1", "10.0.0.9"], "targetRef": {"kind": "Pod", "name": "a"}},
                {"addresses": ["10.0.0.2"], "conditions": {"ready": true, "serving": true, "terminating": true}},
                {"addresses": ["10.0.0.3"], "hints": {"forZones": [{"name": "a"}]}, "conditions": {"ready": false, "serving": false}},
                {"addresses": ["name.example"]},
            ],
        }));
        let states: Vec<_> =
            slice.backends.iter().map(|found| (found.endpoint.ready, found.endpoint.draining)).collect();
        assert_eq!(states, [(true, false), (false, true), (false, false)]);
        assert_eq!(slice.backends[0].endpoint.pod.as_deref(), Some("ns/a"));
        assert_eq!(slice.backends[2].endpoint.hints.as_ref().unwrap().zones, ["a"]);
        assert_eq!(slice.ports["dns"], 5353);
        assert_eq!(slim::<SliceObject>(json!({"endpoints": null, "ports": null})), Slice::default());
    }

    #[test]
    fn a_headless_service_has_no_address() {
        let spec = json!({"clusterIPs": ["None"], "selector": {"b": "2", "a": "1"}});
        let service = slim::<ServiceObject>(json!({"spec": spec})).service;
        assert_eq!((service.addresses.len(), service.selector.as_str()), (0, "a=1,b=2"));
    }
}
