//! The Service `kubernetes`, which every cluster has and no manifest holds.

use nodenet_k8s::{Service, ServicePort};

use crate::why::flow::{Context, FlowEnd};
use crate::why::report::Stage;
use crate::why::source::{Read, Source};

const NAMESPACE: &str = "default";
const NAME: &str = "kubernetes";
/// Managed clusters' API servers listen on the first, and kubeadm's on the second.
const PORTS: [u16; 2] = [443, 6443];

/// Any Service, with that one among the manifests.
pub async fn service(source: &Source, namespace: &str, name: &str) -> Read<Option<Service>> {
    let assumed = (!source.is_live() && (namespace, name) == (NAMESPACE, NAME)).then(|| {
        let (mut service, mut port) = (Service::default(), ServicePort::default());
        (port.name, port.port) = ("https".into(), PORTS[0]);
        (service.metadata.namespace, service.metadata.name, service.spec.ports) =
            (NAMESPACE.into(), NAME.into(), vec![port]);
        service
    });
    Ok(source.get(namespace, name).await?.or(assumed))
}

pub fn is_its_service(source: &Source, service: &Service) -> bool {
    !source.is_live() && (service.metadata.namespace.as_str(), service.metadata.name.as_str()) == (NAMESPACE, NAME)
}

/// For when no EndpointSlice says where it is. A policy then blocks only if it stops both ports.
pub fn lead_there(context: &mut Context) {
    for port in PORTS {
        context.flow.lead_to(FlowEnd { name: "the API server".into(), ..FlowEnd::default() }, port);
    }
    context.flow.may_skip_legs = true;
    let summary = format!(
        "{NAMESPACE}/{NAME} is in every cluster, and leads to the API server on port {} or {}",
        PORTS[0], PORTS[1]
    );
    context.record.add(Stage::Service.ok(summary));
}
