//! The user's own machine as the client: what it looks up, and which addresses it dials.

use std::net::{IpAddr, SocketAddr};

use nodenet_core::model::Family;
use nodenet_k8s::{Node, Object, Service, ServiceType};

use super::Place;
use crate::why::flow::{Context, FlowEnd, Leg, Lookup};
use crate::why::phrases::list;
use crate::why::question::{Host, To};
use crate::why::report::{Stage, State, Step};
use crate::why::source::Query;

pub fn look_up(context: &mut Context, name: String) -> Place {
    context.flow.lookup = Some(lookup(&name));
    Place::Host(Box::new(FlowEnd { name, ..FlowEnd::default() }))
}

fn lookup(name: &str) -> Lookup {
    Lookup { name: name.into(), asks_dns: true, asks_cluster: false, outside: Some(name.into()) }
}

/// Gives the flow the addresses that an outside client would dial, where the objects have led to none.
pub async fn choose_doors(context: &mut Context<'_>, to: &To) {
    let flow = &mut context.flow;
    match flow.service.clone().filter(|service| !service.is_headless()) {
        _ if !matches!(to.host, Host::Object(_)) && !flow.fronts.is_empty() => {}
        Some(service) if service.spec.r#type == ServiceType::NodePort => node_ports(context, &service).await,
        Some(service) if flow.fronts.is_empty() => flow.lookup = service.balancer_name().map(lookup),
        // On this machine's network, a ClusterIP is somebody else's address.
        Some(service) => flow.fronts.retain(|front| !service.cluster_ips().contains(&front.ip())),
        None => {
            // An ExternalName has led to a name.
            let named = flow.legs.iter().find(|leg| leg.to.is_outside() && leg.address.is_none());
            flow.lookup = named.map(|leg| lookup(&leg.to.name));
            let pods = flow.legs.iter().filter(|leg| !flow.idle && leg.to.pod.is_some());
            flow.fronts = pods.filter_map(Leg::socket).collect();
            let (all, most) = (flow.fronts.len(), usize::from(context.args.max_nodes));
            flow.fronts.truncate(most);
            if all > most && context.args.probe {
                let mut step = Stage::Connect.unknown(format!("only {most} of the {all} pods were tried"));
                step.beyond_probes = true;
                context.record.add(step.next("Raise --max-nodes."));
            }
        }
    }
    if !context.args.probe && context.flow.service.is_none() {
        let step = Stage::Connect.unknown("nothing was sent, and no object says whether this machine gets there");
        context.record.add(step.next("Try it with --probe."));
    }
}

async fn node_ports(context: &mut Context<'_>, service: &Service) {
    let flow = &context.flow;
    let Some(port) = flow.port.filter(|_| !flow.legs.is_empty()) else { return };
    let family = service.families().first().copied();
    let is_usable = |address: &IpAddr| family.is_none_or(|family| Family::of(*address) == family);
    let backends = || flow.legs.iter().filter_map(|leg| leg.to.node.as_ref().zip(leg.to.pod.as_ref()));
    let is_local = service.spec.external_traffic_policy == "Local";
    let mut doors: Vec<(String, IpAddr)> = match context.source.list::<Node>(Query::everywhere()).await {
        Ok(nodes) => {
            let serves = |node: &&Node| !is_local || backends().any(|(name, _)| *name == node.meta().name);
            let nodes = nodes.iter().filter(|node| node.is_ready() && !node.meta().is_virtual_node()).filter(serves);
            nodes
                .filter_map(|node| Some((node.meta().name.clone(), node.addresses_from_outside().find(is_usable)?)))
                .collect()
        }
        Err(unread) => {
            // With `Local`, no other node takes connections.
            if context.args.probe && !is_local {
                let summary = format!("the node port is tried only on the backends' nodes: {}", unread.reason);
                context.record.add(Step { summary, beyond_probes: true, ..unread.step(Stage::Connect) });
            }
            backends()
                .filter_map(|(node, pod)| Some((node.clone(), pod.node_addresses().into_iter().find(is_usable)?)))
                .collect()
        }
    };
    doors.sort();
    doors.dedup();
    if !context.args.probe {
        return;
    }
    let untried = doors.split_off(doors.len().min(context.args.max_nodes.into()));
    let tried = doors.iter().map(|(node, address)| format!("{node} is {address}"));
    let which = if is_local { ", which have backends, since externalTrafficPolicy is Local" } else { "" };
    let summary = format!("the node port {port} is tried on {}{which}", list(doors.iter().map(|(node, _)| node)));
    context
        .record
        .add(Stage::Service.step(if doors.is_empty() { State::Unknown } else { State::Ok }, summary).details(tried));
    if !untried.is_empty() {
        let summary = format!("the node port was not tried on {}", list(untried.iter().map(|(node, _)| node)));
        let mut step = Stage::Connect.unknown(summary).next("Raise --max-nodes, or give one node's address as TO.");
        step.beyond_probes = true;
        context.record.add(step);
    }
    context.flow.fronts = doors.into_iter().map(|(_, address)| SocketAddr::new(address, port)).collect();
}
