//! A Service's backends: as its EndpointSlices list them, or as its selector would.

use std::rc::Rc;

use nodenet_core::analysis::service::Backend;
use nodenet_k8s::{EndpointSlice, Endpoints, Pod, SERVICE_NAME, Service, ServicePort};

use crate::why::flow::FlowEnd;
use crate::why::source::{Query, Read, Source};

#[derive(Default)]
pub struct Backends {
    pub all: Vec<Backend>,
    /// Who each of them is, and its name in DNS.
    pub ends: Vec<(Rc<FlowEnd>, Option<String>)>,
    /// The pods that the selector matches, without those that have finished.
    pub selected: Vec<Pod>,
    /// The ports of the slices.
    pub listed_ports: Vec<ServicePort>,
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
    match slices {
        Ok(slices) if source.is_live() || (!slices.is_empty() && (!has_selector || pods.is_empty())) => {
            backends.add_slices(slices, port, &pods)
        }
        // The pods say nearly all that the slices would.
        _ if has_selector => pods.iter().for_each(|pod| backends.add_pod(pod, service, port)),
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
        let by_name: std::collections::BTreeMap<&str, &Pod> = pods.iter().map(|pod| (pod.name(), pod)).collect();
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
                self.all.push(Backend {
                    address: Some(address),
                    port,
                    ready: endpoint.is_ready(),
                    draining: endpoint.is_draining(),
                    node: endpoint.node_name.clone(),
                });
                self.ends.push((Rc::new(end), endpoint.hostname.clone()));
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
            self.all.push(Backend {
                address,
                port: pod.port(&port.target(), port.protocol),
                ready: published || (pod.is_ready() && !pod.is_terminating()),
                draining: pod.is_ready() && pod.is_terminating(),
                node: end.node.clone(),
            });
            self.ends.push((end.clone(), hostname.clone()));
        }
    }

    /// Keeps the endpoints that have this name in DNS.
    pub fn keep_named(&mut self, host: &str) {
        let address = super::resolver::undash(host);
        let both = std::mem::take(&mut self.all).into_iter().zip(std::mem::take(&mut self.ends));
        let is_named = |(backend, (_, name)): &(Backend, (_, Option<String>))| {
            name.as_deref() == Some(host) || (address.is_some() && backend.address == address)
        };
        (self.all, self.ends) = both.filter(is_named).unzip();
    }
}
