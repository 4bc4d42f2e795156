//! What stands behind a bare address.

use std::net::IpAddr;

use nodenet_core::analysis::policy::PortRef;
use nodenet_k8s::{Node, Object, Pod, Service, ServiceCidr};

use super::Place;
use super::service::{Entry, Visit};
use crate::why::cause::FlowCause;
use crate::why::flow::{Context, FlowEnd, Stop};
use crate::why::phrases::list;
use crate::why::question::To;
use crate::why::report::{Stage, State};
use crate::why::source::{Query, Read, Source};

/// The pod that has the address, else the node, else nobody. What cannot be read becomes an unknown step.
pub async fn owner(context: &mut Context<'_>, address: IpAddr, stage: Stage) -> FlowEnd {
    find_owner(context.source, &context.namespace, address).await.unwrap_or_else(|unread| {
        let mut step = unread.step(stage);
        step.summary = format!("whose {address} is cannot be told: {}", step.summary);
        context.record.add(step);
        FlowEnd::at(address, None)
    })
}

async fn find_owner(source: &Source, namespace: &str, address: IpAddr) -> Read<FlowEnd> {
    let among = |pods: Vec<Pod>| {
        let has_it = |pod: &&Pod| !pod.spec.host_network && !pod.is_finished() && pod.addresses().contains(&address);
        let on_node = pods.iter().find(|pod| pod.node_addresses().contains(&address));
        let node = on_node.map(|pod| FlowEnd::at(address, pod.spec.node_name.clone()));
        pods.iter().find(has_it).cloned().map(FlowEnd::of).or(node)
    };
    if let Some(end) = among(source.list(Query::within(namespace)).await.unwrap_or_default()) {
        return Ok(end);
    }
    if let Some(end) = among(source.list(Query::everywhere().field("status.podIP", address)).await?) {
        return Ok(end);
    }
    for node in source.list::<Node>(Query::everywhere()).await? {
        let name = &node.meta().name;
        if node.has_address(address) {
            return Ok(FlowEnd::at(address, Some(name.clone())));
        }
        // The API finds a pod only by its first address.
        if node.pod_cidrs().any(|range| range.contains(address)) {
            let pods = source.list(Query::everywhere().field("spec.nodeName", name)).await?;
            let stale = FlowEnd { is_vacant: true, ..FlowEnd::at(address, Some(name.clone())) };
            return Ok(among(pods).unwrap_or(stale));
        }
    }
    Ok(FlowEnd::at(address, None))
}

pub async fn identify(context: &mut Context<'_>, address: IpAddr, to: &mut To) -> Result<Place, Stop> {
    let source = context.source;
    if let Some(pod) = context.flow.client().pod.clone().filter(|_| address.is_loopback()) {
        context.flow.clients.truncate(1);
        context.flow.clients[0].addresses.insert(0, address);
        return Ok(Place::Host(Box::new(FlowEnd { addresses: vec![address], ..FlowEnd::of(pod) })));
    }
    let entry = |service: &Service| match () {
        () if service.cluster_ips().contains(&address) => Some(Entry::ClusterIp(address)),
        () if service.balancer_ips().contains(&address) => Some(Entry::Balancer(Some(address))),
        () => service.spec.external_ips.contains(&address).then_some(Entry::ExternalIp(address)),
    };
    // Services may share an outside address, each with its own ports.
    let (port, transport) = (context.flow.port, context.flow.transport);
    let among = |services: &[Service]| {
        let found = services.iter().filter_map(|service| Some(Visit::new(service.clone(), entry(service)?)));
        found.max_by_key(|visit| visit.service.spec.ports.iter().any(|own| Some(own.port) == port))
    };
    let near: Vec<Service> = source.list(Query::within(&context.namespace)).await.unwrap_or_default();
    if let Some(visit) = among(&near) {
        return Ok(Place::Service(Box::new(visit)));
    }
    let end = owner(context, address, Stage::Service).await;
    if let Some(pod) = end.pod {
        return Ok(Place::Pods(vec![pod.only_at(address)]));
    }
    let all = source.list(Query::everywhere()).await;
    let is_complete = all.is_ok();
    let all = all.unwrap_or_else(|unread| {
        context.record.add(unread.step(Stage::Service));
        near
    });
    let has_node_port = |service: &&Service| {
        service.spec.ports.iter().any(|own| port.is_some() && own.node_port == port && own.protocol == transport)
    };
    if let Some((node, service)) = end.node.clone().zip(all.iter().find(has_node_port)) {
        return Ok(Place::Service(Box::new(Visit::new(service.clone(), Entry::NodePort(Some((node, address)))))));
    }
    if let Some(visit) = among(&all) {
        return Ok(Place::Service(Box::new(visit)));
    }
    let ranges: Vec<ServiceCidr> = source.list(Query::everywhere()).await.unwrap_or_default();
    if let Some(range) = ranges.iter().flat_map(ServiceCidr::cidrs).find(|range| is_complete && range.contains(address))
    {
        let step = Stage::Service.failed(
            FlowCause::ServiceNotFound,
            format!("{address} is in the Service range {range}, and no Service has it"),
        );
        return Err(step.next("Call the Service by its name, since one that is made anew gets a new address.").into());
    }
    if let Some(node) = &end.node {
        let pods: Vec<Pod> = source.list(Query::everywhere().field("spec.nodeName", node)).await.unwrap_or_default();
        for pod in
            pods.into_iter().filter(|pod| pod.spec.node_name == end.node && pod.is_running() && !pod.spec.host_network)
        {
            let mapped = pod.ports().find(|own| port.is_some() && own.host_port == port && own.protocol == transport);
            if let Some((inner, outer)) = mapped.map(|own| own.number).zip(port) {
                context.record.add(Stage::Service.ok(format!("{outer} on {node} is a hostPort of {}", pod.name())));
                context.flow.fronts = vec![(address, outer).into()];
                to.port = Some(PortRef::Number(inner));
                return Ok(Place::Pods(vec![pod]));
            }
        }
    }
    Ok(Place::Host(Box::new(end)))
}

pub fn dial(context: &mut Context, end: FlowEnd, to: &To) -> Result<(), Stop> {
    let Some(PortRef::Number(port)) = to.port else {
        return Err(Stop::Usage(format!("TO needs a numbered :PORT, since nothing declares those of {}", end.name)));
    };
    let (client, address) = (context.flow.client(), end.addresses.first().copied());
    let step = match (&end.pod, &end.node) {
        _ if address.is_some() && !client.addresses.is_empty() && client.address_towards(address).is_none() => {
            let summary =
                format!("{} has only {}, and cannot send to {}", client.name, list(client.families()), end.name);
            Stage::Backend.failed(FlowCause::FamilyMismatch, summary).next("Dial an address of the client's family.")
        }
        _ if end.is_vacant => Stage::Backend
            .unknown(format!("{} is in a node's pod range, and no pod has it", end.name))
            .cause(FlowCause::PodNotRunning)
            .next("Dial the pod's Service, since a pod's address changes with the pod."),
        (Some(_), _) => Stage::Backend.step(State::Skipped, "a loopback address is the client's own pod"),
        (None, Some(node)) => Stage::Backend
            .step(State::Skipped, format!("{} is the node {node}; no object says what listens there", end.name)),
        (None, None) => Stage::Backend
            .step(State::Skipped, format!("{} is no pod, node or Service here, so only --probe can try it", end.name)),
    };
    context.record.add(step);
    context.flow.port = Some(port);
    context.flow.lead_to(end, port);
    Ok(())
}
