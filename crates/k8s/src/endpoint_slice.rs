use std::collections::BTreeMap;
use std::net::IpAddr;

use nodenet_core::model::{Endpoint, Hints};
use serde::Deserialize;

use crate::kind::{ENDPOINTS, Kind, SLICE};
use crate::{Meta, Object, Reference, Resource, ServicePort};

/// The label that ties an EndpointSlice to its Service.
pub const SERVICE_NAME: &str = "kubernetes.io/service-name";

/// The API writes an empty slice's lists as `null`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct EndpointSlice {
    metadata: Meta,
    endpoints: Option<Vec<SliceEndpoint>>,
    ports: Option<Vec<ServicePort>>,
}

impl Resource for EndpointSlice {
    const KIND: &'static Kind = SLICE;
}

impl EndpointSlice {
    pub fn endpoints(&self) -> &[SliceEndpoint] {
        self.endpoints.as_deref().unwrap_or_default()
    }

    pub fn ports(&self) -> &[ServicePort] {
        self.ports.as_deref().unwrap_or_default()
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an endpoint")]
pub struct SliceEndpoint {
    addresses: Vec<String>,
    conditions: Conditions,
    pub hostname: Option<String>,
    pub node_name: Option<String>,
    pub zone: Option<String>,
    target_ref: Option<Reference>,
    hints: Option<SliceHints>,
}

#[derive(Default, Deserialize)]
struct Conditions {
    ready: Option<bool>,
    serving: Option<bool>,
    terminating: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "topology hints")]
struct SliceHints {
    for_nodes: Vec<Reference>,
    for_zones: Vec<Reference>,
}

/// These read an endpoint as kube-proxy does.
impl SliceEndpoint {
    pub fn address(&self) -> Option<IpAddr> {
        self.addresses.first()?.parse().ok()
    }

    /// With `publishNotReadyAddresses`, even a terminating one is.
    pub fn is_ready(&self) -> bool {
        self.conditions.ready.unwrap_or(true)
    }

    /// Terminating but still serving.
    pub fn is_draining(&self) -> bool {
        self.conditions.serving.unwrap_or(true) && self.conditions.terminating.unwrap_or(false)
    }

    pub fn pod(&self) -> Option<&Reference> {
        self.target_ref.as_ref().filter(|target| target.kind == "Pod")
    }

    pub fn hints(&self) -> Option<Hints> {
        let names = |listed: &[Reference]| listed.iter().map(|one| one.name.clone().into()).collect();
        self.hints.as_ref().map(|hints| Hints { nodes: names(&hints.for_nodes), zones: names(&hints.for_zones) })
    }
}

/// What the agent keeps of a slice.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct SliceFacts {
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

impl Object for EndpointSlice {
    type Slim = SliceFacts;

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn slim(self) -> SliceFacts {
        let key =
            |pod: &Reference| format!("{}/{}", pod.namespace.as_ref().unwrap_or(&self.metadata.namespace), pod.name);
        let backends = self.endpoints().iter().filter_map(|listed| {
            let endpoint = Endpoint {
                address: listed.address()?,
                ready: listed.is_ready(),
                draining: listed.is_draining(),
                node: listed.node_name.clone().map(Into::into),
                pod: listed.pod().map(|pod| key(pod).into()),
                hints: listed.hints().map(Box::new),
            };
            Some(Backend { endpoint, zone: listed.zone.clone(), slice: Some(self.metadata.key()) })
        });
        let ports = self.ports().iter().filter(|port| port.port != 0).map(|port| (port.name.clone(), port.port));
        SliceFacts { backends: backends.collect(), ports: ports.collect() }
    }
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

impl Resource for Endpoints {
    const KIND: &'static Kind = ENDPOINTS;
}

impl Endpoints {
    pub fn into_slices(self) -> Vec<EndpointSlice> {
        let endpoint = |address: SubsetAddress, ready| SliceEndpoint {
            addresses: vec![address.ip],
            conditions: Conditions { ready: Some(ready), ..Conditions::default() },
            hostname: address.hostname,
            node_name: address.node_name,
            ..SliceEndpoint::default()
        };
        let slice = |subset: Subset| {
            let ready = subset.addresses.into_iter().map(|address| endpoint(address, true));
            let unready = subset.not_ready_addresses.into_iter().map(|address| endpoint(address, false));
            EndpointSlice {
                metadata: Meta::default(),
                endpoints: Some(ready.chain(unready).collect()),
                ports: Some(subset.ports),
            }
        };
        self.subsets.into_iter().map(slice).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::slim;

    #[test]
    fn conditions_are_read_as_kube_proxy_reads_them() {
        let slice = slim::<EndpointSlice>(json!({
            "metadata": {"namespace": "ns", "name": "dns-1"},
            "ports": [{"name": "dns", "port": 5353, "protocol": "UDP"}],
            "endpoints": [
                {"addresses": ["10.0.0.1", "10.0.0.9"], "targetRef": {"kind": "Pod", "name": "a"}},
                {"addresses": ["10.0.0.2"], "conditions": {"ready": false, "serving": true, "terminating": true}},
                {"addresses": ["10.0.0.3"], "hints": {"forZones": [{"name": "a"}]}, "conditions": {"ready": false, "serving": false}},
                {"addresses": ["10.0.0.4"], "conditions": {"ready": true, "serving": false, "terminating": true}},
                {"addresses": ["name.example"]},
            ],
        }));
        let states: Vec<_> =
            slice.backends.iter().map(|found| (found.endpoint.ready, found.endpoint.draining)).collect();
        assert_eq!(states, [(true, false), (false, true), (false, false), (true, false)]);
        assert_eq!(slice.backends[0].endpoint.pod.as_deref(), Some("ns/a"));
        assert_eq!(slice.backends[2].endpoint.hints.as_ref().unwrap().zones, ["a"]);
        assert_eq!(slice.ports["dns"], 5353);
        assert_eq!(slim::<EndpointSlice>(json!({"endpoints": null, "ports": null})), SliceFacts::default());
    }
}
