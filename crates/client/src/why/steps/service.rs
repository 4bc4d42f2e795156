//! The Service step: its port, its backends, and which of them this client can get.

use std::net::{IpAddr, SocketAddr};

use ipnetwork::IpNetwork;
use nodenet_core::analysis::policy::PortRef;
use nodenet_core::analysis::service;
use nodenet_core::analysis::service::{Client, Flaw, Front, Way};
use nodenet_core::model::Family;
use nodenet_k8s::{Service, ServicePort, ServiceType};

use super::backends::{Backends, Endpoint};
use super::{api_server, backends, service_summary};
use crate::why::cause::FlowCause;
use crate::why::flow::{Context, Flow, FlowEnd, Leg, Stop, needed};
use crate::why::phrases::{did_you_mean, kubectl, list};
use crate::why::question::To;
use crate::why::report::{Stage, State, Step};

/// Unless the cluster is set up otherwise.
const FIRST_NODE_PORT: u16 = 30000;

pub struct Visit {
    pub service: Service,
    pub entry: Entry,
    /// One pod's name under a headless Service.
    pub host: Option<String>,
}

/// How the client comes to the Service.
#[derive(Clone, PartialEq)]
pub enum Entry {
    Name,
    ClusterIp(IpAddr),
    ExternalIp(IpAddr),
    Balancer(Option<IpAddr>),
    /// With the node and its address, if the client has named one.
    NodePort(Option<(String, IpAddr)>),
}

impl Visit {
    pub fn new(service: Service, entry: Entry) -> Self {
        Self { service, entry, host: None }
    }

    pub fn describe_command(&self) -> String {
        kubectl(&self.service.metadata.namespace, "describe", &format!("service/{}", self.service.metadata.name))
    }

    fn address(&self) -> Option<IpAddr> {
        match self.entry {
            Entry::ClusterIp(address) | Entry::ExternalIp(address) | Entry::NodePort(Some((_, address))) => {
                Some(address)
            }
            Entry::Balancer(address) => address,
            Entry::Name | Entry::NodePort(None) => None,
        }
    }

    /// The node whose proxy chooses the backend, if that is known.
    fn proxy_node<'a>(&self, flow: &'a Flow, client: &'a FlowEnd) -> Option<&'a String> {
        // kube-proxy sends traffic from inside the cluster to any endpoint, whatever externalTrafficPolicy says.
        if self.is_internal() {
            client.node.as_ref()
        } else {
            flow.entry_node.as_ref().filter(|_| flow.entry_node != client.node)
        }
    }

    /// Whether the traffic policy that applies to this entry is `Local`.
    pub fn is_local(&self) -> bool {
        let spec = &self.service.spec;
        "Local" == if self.is_internal() { &spec.internal_traffic_policy } else { &spec.external_traffic_policy }
    }

    pub fn is_internal(&self) -> bool {
        matches!(self.entry, Entry::Name | Entry::ClusterIp(_))
    }
}

/// Gives the name that an ExternalName leads on to.
pub async fn follow(context: &mut Context<'_>, mut visit: Visit, to: &mut To) -> Result<Option<String>, Stop> {
    if let Front::Alias(name) = visit.service.front(&[], false) {
        if !matches!(to.port, Some(PortRef::Number(_))) {
            let port = choose_port(&visit, to)?;
            (to.port, to.transport) = (Some(PortRef::Number(port.port)), Some(port.protocol));
            (context.flow.port, context.flow.transport) = (Some(port.port), port.protocol);
        }
        let key = visit.service.key();
        context.record.add(
            Stage::Service
                .ok(format!("{key} is an ExternalName for {name}, so the client dials that, on the same port")),
        );
        return Ok(Some(name.into()));
    }
    if context.flow.client().is_outside() {
        let objection = enter_from_outside(context, &mut visit);
        context.record.steps.extend(objection);
    }
    let service = &visit.service;
    context.flow.service = Some(service.clone());
    let addresses =
        if visit.entry == Entry::Name { service.cluster_ips() } else { visit.address().into_iter().collect() };
    let fronts = |port: u16| addresses.iter().map(|address| SocketAddr::new(*address, port)).collect();
    context.flow.fronts = context.flow.port.map_or(Vec::new(), fronts);
    let port = choose_port(&visit, to)?;
    let dialled =
        if matches!(visit.entry, Entry::NodePort(_)) { port.node_port.unwrap_or(port.port) } else { port.port };
    (context.flow.port, context.flow.transport, context.flow.fronts) = (Some(dialled), port.protocol, fronts(dialled));

    let mut backends = needed(Stage::Service, backends::read(context.source, service, &port).await)?;
    if backends.all.is_empty() && api_server::is_its_service(context.source, service) {
        api_server::lead_there(context);
        return Ok(None);
    }
    if let Some(step) = service_summary::without_backends(context.source, &visit, &backends).await {
        return Err(step.into());
    }
    if let Some(host) = &visit.host {
        let names: Vec<String> = backends.all.iter().filter_map(|endpoint| endpoint.hostname.clone()).collect();
        backends.keep_named(host);
        if backends.all.is_empty() {
            let summary = format!("no endpoint of {} is named {host}{}", service.key(), did_you_mean(host, names));
            let step = Stage::Service.failed(FlowCause::NoReadyEndpoint, summary);
            return Err(step
                .next("Give the pod that name, by its hostname and subdomain or a StatefulSet's serviceName.")
                .into());
        }
    }
    if service.is_headless() {
        backends.all.iter_mut().for_each(|backend| backend.port = Some(port.port));
    }
    if let Entry::NodePort(Some((node, _))) = &visit.entry {
        context.flow.entry_node = Some(node.clone());
    }
    let flow = &context.flow;
    backends
        .read_zones(context.source, flow.clients.iter().filter_map(|client| visit.proxy_node(flow, client)).collect())
        .await;
    let step = route(context, &visit, &port, &backends);
    context.flow.may_skip_legs = backends.unread_zone.is_some();
    let unread = backends.unread_zone.map(|unread| {
        format!("zone hints may keep the client from some of these, but its zone is not known: {}", unread.reason)
    });
    context.record.add(step.details(unread));
    Ok(None)
}

fn route(context: &mut Context, visit: &Visit, port: &ServicePort, backends: &Backends) -> Step {
    let (flow, is_local) = (&mut context.flow, visit.is_local());
    let families = visit.address().map_or_else(|| visit.service.families(), |address| vec![Family::of(address)]);
    let front = visit.service.front(&families, is_local);
    flow.masqueraded = !visit.is_internal() && !is_local;
    let all: Vec<_> = backends.all.iter().map(Endpoint::backend).collect();
    let mut flaws: Vec<(Flaw, &FlowEnd)> = Vec::new();
    let mut unserved = Vec::new();
    for (index, client) in flow.clients.iter().enumerate() {
        let node = visit.proxy_node(flow, client).map(String::as_str);
        let zone = node.and_then(|node| backends.zones.get(node)).map(String::as_str);
        match service::meet(front, &all, Client { node, zone, families: &client.families() }) {
            Ok(Way::Backends(chosen)) => {
                flow.legs.extend(chosen.into_iter().filter_map(|chosen| leg(backends, index, chosen)))
            }
            Ok(Way::Alias(_)) => {}
            Err(flaw) => {
                unserved.push(index);
                flaws.push((flaw, client));
            }
        }
    }
    let family = flow.legs.first().and_then(|leg| leg.address).map(Family::of);
    flow.fronts.sort_by_key(|front| Some(Family::of(front.ip())) != family);
    if flaws.is_empty() {
        let step = service_summary::served(flow, visit, port, backends);
        let unplaced = is_local && visit.is_internal() && flow.client().node.is_none();
        return step.details(
            unplaced.then(|| "internalTrafficPolicy is Local, so it works only on a node with a backend".into()),
        );
    }
    let mut step = service_summary::flaw(&flaws, visit, port, backends);
    step.concerns.clients.extend(unserved);
    if flaws[0].0 == Flaw::NoLocalEndpoint && !visit.is_internal() && flaws[0].1.on_pod_network().is_some() {
        step.state = State::Unknown;
        step.details.push("a pod gets through all the same, unless its own node masquerades it; --probe tells".into());
    }
    if flow.legs.is_empty() {
        flow.idle = true;
        let family = backends.all.first().and_then(|backend| backend.address).map(Family::of);
        let one_family = (0..backends.all.len()).filter(|index| backends.all[*index].address.map(Family::of) == family);
        flow.legs.extend(one_family.filter_map(|chosen| leg(backends, 0, chosen)));
    }
    step
}

fn leg(backends: &Backends, client: usize, chosen: usize) -> Option<Leg> {
    let backend = &backends.all[chosen];
    Some(Leg { client, to: backend.end.clone(), address: backend.address, port: backend.port? })
}

/// A client outside has no use for a ClusterIP, and takes the Service's outside door.
fn enter_from_outside(context: &Context, visit: &mut Visit) -> Option<Step> {
    let (service, client) = (&visit.service, context.flow.client());
    let address = client.addresses.first().copied();
    if visit.entry == Entry::Name {
        visit.entry = match (service.spec.r#type, service.spec.external_ips.first()) {
            (ServiceType::LoadBalancer, _) => {
                let is_usable = |ip: &IpAddr| address.is_none_or(|own| own.is_ipv4() == ip.is_ipv4());
                Entry::Balancer(service.balancer_ips().into_iter().find(is_usable))
            }
            (ServiceType::NodePort, _) => Entry::NodePort(None),
            (_, Some(address)) => Entry::ExternalIp(*address),
            _ => Entry::Name,
        };
    }
    let ranges = &service.spec.load_balancer_source_ranges;
    let admits = |range: &String| {
        range
            .trim()
            .parse::<IpNetwork>()
            .is_ok_and(|range| address.map_or(range.prefix() == 0, |own| range.contains(own)))
    };
    let key = service.key();
    match visit.entry {
        Entry::Name | Entry::ClusterIp(_) if !service.is_headless() => {
            // Manifests cannot say that an address is not a pod's or a node's.
            let state = if context.source.is_live() { State::Failed } else { State::Warning };
            let step = Stage::Service
                .step(state, format!("{key} has only a ClusterIP, which is not routed outside the cluster"));
            Some(
                step.cause(FlowCause::ServiceIsInternal)
                    .next("Make it a LoadBalancer or a NodePort, or put an Ingress in front."),
            )
        }
        Entry::Balancer(_)
            if !ranges.is_empty() && (address.is_some() || service.has_balancer()) && !ranges.iter().any(admits) =>
        {
            let Some(address) = address else {
                let summary = format!("loadBalancerSourceRanges admits only {}", list(ranges));
                let step = Stage::Service.unknown(summary).cause(FlowCause::SourceRangeDenies);
                return Some(step.next("Check that this machine's public address is among them."));
            };
            let step = Stage::Service.failed(
                FlowCause::SourceRangeDenies,
                format!("loadBalancerSourceRanges admits {}, not {address}", list(ranges)),
            );
            Some(step.next(format!("If it should get in, add {} there.", IpNetwork::from(address))))
        }
        Entry::Balancer(_) if context.source.is_live() && !service.metadata.unapplied && !service.has_balancer() => {
            let step = Stage::Service
                .failed(FlowCause::LoadBalancerPending, format!("no load balancer has given {key} an address"));
            Some(step.next_command("Read the Service's Events.", visit.describe_command()))
        }
        _ => None,
    }
}

fn choose_port(visit: &Visit, to: &To) -> Result<ServicePort, Stop> {
    let (ports, key) = (&visit.service.spec.ports, visit.service.key());
    let mut offered = ports.iter().filter(|port| to.transport.is_none_or(|wanted| wanted == port.protocol));
    let number = match &to.port {
        Some(PortRef::Number(number)) => *number,
        Some(PortRef::Name(name)) => {
            let names = ports.iter().map(|port| port.name.clone()).filter(|name| !name.is_empty());
            let typo = || {
                Stop::Usage(format!(
                    "{key} has no port named {name}, only {}{}",
                    list(ports),
                    did_you_mean(name, names)
                ))
            };
            return offered.find(|port| port.name == *name).cloned().ok_or_else(typo);
        }
        None => match (offered.next(), offered.next()) {
            (Some(only), None) => return Ok(only.clone()),
            _ => return Err(Stop::Usage(format!("TO needs a :PORT; {key} has {}", list(ports)))),
        },
    };
    let transport = to.transport.unwrap_or_default();
    let is_dialled = |port: &&ServicePort| match visit.entry {
        Entry::NodePort(Some(_)) => port.node_port == Some(number),
        Entry::NodePort(None) => port.node_port == Some(number) || port.port == number,
        _ => port.port == number,
    };
    if let Some(port) = ports.iter().filter(is_dialled).find(|port| port.protocol == transport) {
        return Ok(port.clone());
    }
    if visit.service.is_headless() {
        return Ok(ServicePort::unlisted(number, transport));
    }
    if visit.entry == Entry::NodePort(None)
        && ports.iter().any(|port| port.node_port.is_none())
        && number >= FIRST_NODE_PORT
    {
        let step =
            Stage::Service.unknown(format!("{key} has a node port with no number yet, which may not be {number}"));
        return Err(step.next(format!("Set nodePort: {number}, or ask about one of {}.", list(ports))).into());
    }
    let hint = ports.iter().find_map(|port| match port.target() {
        _ if port.port == number => Some(format!("{number} is exposed over {}, not {transport}", port.protocol)),
        PortRef::Number(target) if target == number => {
            Some(format!("{number} is the pods' port; clients dial {}", port.port))
        }
        _ => (port.node_port == Some(number))
            .then(|| format!("{number} is a node port, which only nodes' addresses take")),
    });
    let step = Stage::Service
        .failed(FlowCause::PortNotExposed, format!("{key} exposes {}, not {number}/{transport}", list(ports)));
    Err(step.details(hint).next("Dial one of the Service's ports, or add this one to it.").into())
}
