//! A Service's backends: as its EndpointSlices list them, or as its selector would.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::rc::Rc;

use futures_util::{StreamExt, stream};
use nodenet_core::analysis::service::Backend;
use nodenet_core::model::Hints;
use nodenet_k8s::kind::ENDPOINTS;
use nodenet_k8s::{EndpointSlice, Endpoints, Node, Object, Pod, SERVICE_NAME, Service, ServicePort};

use crate::why::flow::FlowEnd;
use crate::why::source::{Query, Read, Source, Unread};

const NODES_AT_ONCE: usize = 16;

#[derive(Default)]
pub struct Backends {
    pub all: Vec<Endpoint>,
    /// The pods that the selector matches, without those that have finished.
    pub selected: Vec<Pod>,
    /// The ports of the slices.
    pub listed_ports: Vec<ServicePort>,
    /// By node, as far as they are known.
    pub zones: BTreeMap<String, String>,
    /// Why a zone that the hints ask for is not known.
    pub unread_zone: Option<Unread>,
}

/// Owns what a `Backend` borrows.
pub struct Endpoint {
    pub end: Rc<FlowEnd>,
    /// Its name in DNS.
    pub hostname: Option<String>,
    pub address: Option<IpAddr>,
    pub port: Option<u16>,
    pub ready: bool,
    draining: bool,
    pub node: Option<String>,
    pub hints: Option<Hints>,
}

impl Endpoint {
    pub fn backend(&self) -> Backend<'_> {
        let Self { address, port, ready, draining, .. } = *self;
        Backend { address, port, ready, draining, node: self.node.as_deref(), hints: self.hints.as_ref() }
    }
}

pub async fn read(source: &Source, service: &Service, port: &ServicePort) -> Read<Backends> {
    let (namespace, name) = (&service.metadata.namespace, &service.metadata.name);
    let has_selector = !service.spec.selector.is_empty();
    let (slices, pods) = tokio::join!(
        source.list::<EndpointSlice>(Query::within(namespace).label(SERVICE_NAME, name)),
        source.pods(namespace, service.selector())
    );
    let mut pods = pods?;
    pods.retain(|pod| !pod.is_finished());
    let mut backends = Backends::default();
    let would_change = match has_selector {
        true => service.metadata.unapplied || source.changes_pods_in(namespace),
        false => source.manifests.get(ENDPOINTS, Some(namespace), name).is_some(),
    };
    let are_current = |slices: &[EndpointSlice]| match source.is_live() {
        true => !would_change,
        false => !slices.is_empty() && (!has_selector || pods.is_empty()),
    };
    match slices {
        Ok(slices) if are_current(&slices) => backends.add_slices(slices, port, &pods),
        // The pods say nearly all that the slices would.
        slices if has_selector => {
            pods.iter().for_each(|pod| backends.add_pod(pod, service, port));
            backends.copy_hints(&slices.unwrap_or_default());
        }
        Err(unread) => return Err(unread),
        Ok(_) => {
            let older = source.get::<Endpoints>(namespace, name).await?;
            backends.add_slices(older.unwrap_or_default().into_slices(), port, &pods);
        }
    }
    if has_selector {
        backends.selected = pods;
    }
    Ok(backends)
}

impl Backends {
    fn add_slices(&mut self, slices: Vec<EndpointSlice>, wanted: &ServicePort, pods: &[Pod]) {
        let by_name: BTreeMap<&str, &Pod> = pods.iter().map(|pod| (pod.name(), pod)).collect();
        for slice in slices {
            let ports = slice.ports();
            let port = ports
                .iter()
                .find(|port| port.name == wanted.name && port.protocol == wanted.protocol)
                .map(|port| port.port);
            for endpoint in slice.endpoints() {
                let Some(address) = endpoint.address() else {
                    continue;
                };
                let pod = match endpoint.pod() {
                    Some(target) => by_name.get(target.name.as_str()).copied(),
                    None => pods.iter().find(|pod| !pod.spec.host_network && pod.addresses().contains(&address)),
                };
                let end = pod.cloned().map_or_else(|| FlowEnd::at(address, endpoint.node_name.clone()), FlowEnd::of);
                self.zones.extend(endpoint.node_name.clone().zip(endpoint.zone.clone()));
                self.all.push(Endpoint {
                    end: Rc::new(end),
                    hostname: endpoint.hostname.clone(),
                    hints: endpoint.hints(),
                    address: Some(address),
                    port,
                    ready: endpoint.is_ready(),
                    draining: endpoint.is_draining(),
                    node: endpoint.node_name.clone(),
                });
            }
            self.listed_ports.extend_from_slice(ports);
        }
    }

    fn add_pod(&mut self, pod: &Pod, service: &Service, port: &ServicePort) {
        let end = Rc::new(FlowEnd::of(pod.clone()));
        let hostname =
            pod.spec.hostname.clone().filter(|_| pod.spec.subdomain.as_ref() == Some(&service.metadata.name));
        let addresses = end.addresses.iter().copied().map(Some).chain(end.addresses.is_empty().then_some(None));
        for address in addresses {
            let published = service.spec.publish_not_ready_addresses && (address.is_some() || pod.is_manifest());
            self.all.push(Endpoint {
                end: end.clone(),
                hostname: hostname.clone(),
                hints: None,
                address,
                port: pod.port(&port.target(), port.protocol),
                ready: published || (pod.is_ready() && !pod.is_terminating()),
                draining: pod.is_ready() && pod.is_terminating(),
                node: end.node.clone(),
            });
        }
    }

    fn copy_hints(&mut self, slices: &[EndpointSlice]) {
        let listed = slices.iter().flat_map(EndpointSlice::endpoints);
        self.zones.extend(listed.clone().filter_map(|listed| listed.node_name.clone().zip(listed.zone.clone())));
        let hints: BTreeMap<IpAddr, Hints> = listed.filter_map(|listed| listed.address().zip(listed.hints())).collect();
        for endpoint in &mut self.all {
            endpoint.hints = endpoint.address.and_then(|address| hints.get(&address).cloned());
        }
    }

    /// Reads the zones of the nodes that take the connections, if a hint names any zone.
    pub async fn read_zones(&mut self, source: &Source, mut nodes: BTreeSet<&String>) {
        if self.all.iter().flat_map(|endpoint| &endpoint.hints).all(|hints| hints.zones.is_empty()) {
            return;
        }
        nodes.retain(|node| !self.zones.contains_key(*node));
        let read = nodes.into_iter().map(async |name| (name, source.get::<Node>("", name).await));
        for (name, found) in stream::iter(read).buffered(NODES_AT_ONCE).collect::<Vec<_>>().await {
            match found {
                Ok(Some(node)) => self.zones.extend(node.meta().zone().map(|zone| (name.clone(), zone.into()))),
                Ok(None) => self.unread_zone = Some(format!("the Node {name} is not among the objects").into()),
                Err(unread) => self.unread_zone = Some(unread),
            }
        }
    }

    /// Keeps the endpoints that have this name in DNS.
    pub fn keep_named(&mut self, host: &str) {
        let address = super::resolver::undash(host);
        self.all.retain(|endpoint| {
            endpoint.hostname.as_deref() == Some(host) || (address.is_some() && endpoint.address == address)
        });
    }
}
