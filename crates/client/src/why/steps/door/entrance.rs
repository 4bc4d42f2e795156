//! The first hop: from the client, through a load balancer or a node port, to the controller's pods.

use nodenet_core::analysis::policy::{PortRef, Transport};
use nodenet_k8s::{Pod, Service, ServicePort, ServiceType};

use super::controller::{self, Controller};
use super::doors::{Door, Doors};
use super::request::Port;
use crate::why::cause::FlowCause;
use crate::why::flow::{Context, FlowEnd, Stop};
use crate::why::question::To;
use crate::why::report::{Basis, Record, Stage, State, Step};
use crate::why::steps::service::{self, Entry, Visit};
use crate::why::steps::{judge, pods};

/// A pod's own node takes the address of a load balancer straight to the controller.
pub fn is_direct(client: &FlowEnd, controller: &Controller) -> bool {
    !client.is_outside() && controller.service.is_some_and(|service| !service.balancer_ips().is_empty())
}

/// `is_dialled` if the client has named this very port, and not a listener or a rule.
pub async fn follow(
    outer: &Context<'_>,
    door: Door<'_>,
    controller: &Controller<'_>,
    port: Port,
    is_dialled: bool,
) -> Record {
    let keeps_clients = outer.flow.client().is_outside() || is_direct(outer.flow.client(), controller);
    let outsider = || vec![FlowEnd { name: "a client outside".into(), ..FlowEnd::default() }];
    let mut context = outer.for_hop(if keeps_clients { outer.flow.clients.clone() } else { outsider() });
    let followed = match controller.service {
        Some(service) => by_service(&mut context, door, service, &controller.pods, port, is_dialled).await,
        None => by_host_port(&mut context, &controller.pods, port),
    };
    context.stop_at(followed, Stage::Door);
    judge(&mut context).await;
    relabel(&mut context.record.steps);
    context.record
}

/// Makes the steps of a flow that ends at the controller those of the door.
pub fn relabel(steps: &mut Vec<Step>) {
    steps.retain(|step| step.state != State::Ok || !matches!(step.stage, Stage::Egress | Stage::Ingress));
    for step in steps {
        let part = match step.stage {
            Stage::Egress => "the client's egress",
            Stage::Ingress => "the controller's ingress",
            Stage::Service | Stage::Backend if step.source == Basis::Read => "the controller",
            _ => continue,
        };
        (step.stage, step.summary) = (Stage::Door, format!("{part}: {}", step.summary));
    }
}

/// A balancer outside the cluster may map any port to it, so failing the number this goes by convention.
pub fn service_port(service: &Service, port: Port, is_dialled: bool) -> Option<&ServicePort> {
    let tcp = || service.spec.ports.iter().filter(|own| own.protocol == Transport::Tcp);
    let by_number = tcp().find(|own| own.port == port.number || own.node_port == Some(port.number));
    if is_dialled && service.spec.r#type == ServiceType::LoadBalancer {
        return by_number;
    }
    by_number
        .or_else(|| tcp().find(|own| own.target() == PortRef::Number(port.number)))
        .or_else(|| tcp().find(|own| own.port == Port::usual(port.tls).number || port.is_named(&own.name)))
        .or_else(|| tcp().next().filter(|_| tcp().count() == 1))
}

/// An Ingress names no port, and its controller does not listen on every one.
pub fn doubt_port(doors: &Doors, door: Door, port: Port) -> Option<Step> {
    let may_be_node_port = (30000..=32767).contains(&port.number);
    let is_known = controller::service(doors, door).map_or(may_be_node_port, |service| {
        let may_get_it = may_be_node_port && service.spec.r#type != ServiceType::ClusterIp;
        let takes =
            |own: &ServicePort| own.port == port.number || own.node_port.map_or(may_get_it, |it| it == port.number);
        service.spec.ports.iter().any(takes)
    });
    (!is_known && port != Port::usual(port.tls)).then(|| {
        let summary = format!("nothing shows that the port {} leads to the controller of {}", port.number, door.name());
        Stage::Door.unknown(summary).next("Try the URL with --probe.")
    })
}

async fn by_service(
    context: &mut Context<'_>,
    door: Door<'_>,
    service: &Service,
    pods: &[Pod],
    port: Port,
    is_dialled: bool,
) -> Result<(), Stop> {
    let (own, kind) = (service_port(service, port, is_dialled), service.spec.r#type);
    if own.is_none() && kind != ServiceType::LoadBalancer {
        let summary = format!("no port of {} is known to take {}", service.key(), port.scheme());
        return Err(Stage::Service.unknown(summary).next("Try the URL with --probe.").into());
    }
    let is_published = !door.addresses().is_empty();
    let is_internal = kind == ServiceType::ClusterIp && service.spec.external_ips.is_empty();
    if let Some(own) = own.filter(|_| is_internal && (is_published || has_host_port(pods)) && !pods.is_empty()) {
        return pods::dial(context, pods.to_vec(), &To::port(own.target()));
    }
    let entry = match service.balancer_ips().first() {
        Some(address) if !context.flow.client().is_outside() => Entry::Balancer(Some(*address)),
        // The published address is then that of a balancer which Kubernetes does not know.
        _ if kind == ServiceType::LoadBalancer && !service.has_balancer() && is_published => Entry::NodePort(None),
        _ => Entry::Name,
    };
    let mut to = To::port(PortRef::Number(own.map_or(port.number, |own| own.port)));
    service::follow(context, Visit::new(service.clone(), entry), &mut to).await.map(drop)
}

fn has_host_port(pods: &[Pod]) -> bool {
    pods.iter().any(|pod| pod.spec.host_network || pod.ports().any(|own| own.host_port.is_some()))
}

fn by_host_port(context: &mut Context, pods: &[Pod], port: Port) -> Result<(), Stop> {
    if !has_host_port(pods) {
        let step = Stage::Service.unknown("no Service and no host port is found to lead to its pods");
        return Err(step.cause(FlowCause::ServiceNotFound).next("Check the controller's Service.").into());
    }
    let declared = || pods.iter().flat_map(Pod::ports).filter(|own| own.protocol == Transport::Tcp);
    let own = declared().find(|own| own.host_port == Some(port.number) || own.number == port.number);
    let own = own.or_else(|| declared().find(|own| port.is_named(&own.name)));
    pods::dial(context, pods.to_vec(), &To::port(PortRef::Number(own.map_or(port.number, |own| own.number))))
}
