//! Where each probe goes, by what the snapshot shows of the node and the cluster.

use std::net::{IpAddr, SocketAddr};

use super::{Class, Crossing, Path, trace};
use crate::model::{
    Aim, DNS_PORT, Destination, Encapsulation, Endpoint, Family, Link, Machine, Observed, Owner, ProbeId, ProbeKind,
    ProbeResult, Protocol, RouteLookup, Service, Snapshot, Topology, Vantage,
};

/// Empty for a probe that crosses no network.
pub fn paths(snapshot: &Snapshot, probe: &ProbeResult) -> Vec<Path> {
    let (id, topology) = (&probe.id, &topology(snapshot));
    let class = |family: Family| Class {
        family,
        vantage: id.vantage,
        transport: id.protocol.transport(),
        port: id.address.map(|address| address.port()),
        large: id.protocol == Protocol::Https || id.kind == ProbeKind::PeerMtu,
    };
    let lookup = |outside: bool| {
        let ways = nameservers(snapshot).into_iter();
        ways.map(|to| trace_query(id.vantage, to, outside, topology)).collect()
    };
    let aim = id.kind.traits().aim;
    let mut paths: Vec<Path> = match (aim, id.address) {
        (Aim::Loopback, _) => Vec::new(),
        (Aim::ClusterName, _) => lookup(false),
        (Aim::OutsideName, _) => lookup(true),
        _ if probe.failure.as_ref().is_some_and(|failure| failure.resolving) => lookup(true),
        (_, None) => id.family.iter().map(|family| trace(class(*family), &Destination::Anywhere, topology)).collect(),
        (_, Some(address)) => {
            let class = class(Family::of(address.ip()));
            let mut paths: Vec<Path> =
                destinations(snapshot, id, address).iter().map(|to| trace(class, to, topology)).collect();
            // The agent that answers is no backend: it stands for its machine.
            if (aim, id.vantage) == (Aim::Peer, Vantage::Host) {
                paths.iter_mut().for_each(|path| drop(path.steps.pop()));
            }
            paths
        }
    };
    // A kept connection passes a firewall that stops new ones.
    if (id.kind, id.protocol) == (ProbeKind::ApiEndpoint, Protocol::Https) {
        let steps = paths.iter_mut().flat_map(|path| &mut path.steps);
        steps.filter(|step| step.crossing == Crossing::Sure).for_each(|step| step.crossing = Crossing::Maybe);
    }
    paths
}

/// A DNS query's way to one of the nameservers, and on to its upstream for a name outside the cluster.
pub(super) fn trace_query(vantage: Vantage, nameserver: Destination, outside: bool, topology: &Topology) -> Path {
    let family = nameserver.address().map_or(Family::Ipv4, Family::of);
    let class = Class { family, vantage, transport: Protocol::Udp, port: Some(DNS_PORT), large: false };
    trace(class, &if outside { Destination::UpstreamOf(nameserver.into()) } else { nameserver }, topology)
}

/// All that [`trace`] needs.
pub fn topology(snapshot: &Snapshot) -> Topology {
    Topology {
        bridge: snapshot.network().is_some_and(|network| network.bridge.is_some()),
        bridge_netfilter_ipv4: snapshot.bridge_netfilter(Family::Ipv4),
        bridge_netfilter_ipv6: snapshot.bridge_netfilter(Family::Ipv6),
        ..Topology::default()
    }
}

/// With what it takes to hold a finding's breaks against connections that no probe makes.
pub fn full_topology(snapshot: &Snapshot) -> Topology {
    let owned = |probe: &ProbeResult| Some((probe.ip()?, owner(&probe.id)?));
    let mut topology = Topology { nameservers: nameservers(snapshot), ..topology(snapshot) };
    topology.probed.extend(snapshot.probes.iter().filter_map(owned));
    topology.udp_tunnel =
        topology.probed.iter().any(|(ip, owner)| matches!(owner, Owner::PodOn(_)) && is_tunnelled(snapshot, *ip));
    topology
}

fn owner(id: &ProbeId) -> Option<Owner> {
    match (id.kind.traits().aim, id.vantage) {
        _ if id.kind == ProbeKind::NodeResolver => Some(Owner::Outside),
        _ if id.kind.is_aside() => None,
        (Aim::Pod, _) | (Aim::Peer, Vantage::Pod) => id.node.clone().map(Owner::PodOn),
        (Aim::Peer | Aim::Machine, _) => id.node.clone().map(Owner::Node),
        (Aim::ClusterIp, _) => Some(Owner::Service),
        _ => None,
    }
}

fn is_tunnelled(snapshot: &Snapshot, ip: IpAddr) -> bool {
    snapshot.link_toward(ip).and_then(Link::encapsulation).is_some_and(Encapsulation::is_in_udp)
}

fn service_at(snapshot: &Snapshot, ip: IpAddr) -> Option<&Service> {
    let targets = snapshot.cluster.target_services.values().filter_map(|service| service.get()?.as_ref());
    snapshot.dns_service().into_iter().chain(targets).find(|service| service.addresses.contains(&ip))
}

/// Through a Service there is one for each backend.
fn destinations(snapshot: &Snapshot, id: &ProbeId, address: SocketAddr) -> Vec<Destination> {
    let (ip, node) = (address.ip(), id.node.as_deref());
    match (id.kind.traits().aim, id.vantage) {
        (Aim::Pod, _) | (Aim::Peer, Vantage::Pod) => vec![pod(snapshot, ip, node)],
        (Aim::Nameserver, _) => nameserver(snapshot, ip),
        (Aim::ClusterIp, _) => service(snapshot, address),
        (Aim::Target, _) if service_at(snapshot, ip).is_some() => service(snapshot, address),
        (Aim::Target, _) => vec![Destination::Address(ip)],
        _ => vec![host(snapshot, ip, node)],
    }
}

fn host(snapshot: &Snapshot, address: IpAddr, node: Option<&str>) -> Destination {
    let is_own = match node {
        Some(node) => node == snapshot.node,
        None => {
            let route = snapshot.host.routes.get(&address).and_then(Observed::get);
            address.is_loopback() || route == Some(&RouteLookup::Local) || snapshot.link_holding(address).is_some()
        }
    };
    if is_own {
        return Destination::OwnHost(address);
    }
    Destination::OtherHost { address, machine: node.map_or(Machine::At(address), Machine::node) }
}

fn pod(snapshot: &Snapshot, address: IpAddr, node: Option<&str>) -> Destination {
    let is_here = match node {
        Some(node) => node == snapshot.node,
        None => snapshot.live_pods().any(|pod| pod.addresses.contains(&address)),
    };
    if is_here {
        let is_sender = snapshot.canary.pod().is_some_and(|canary| canary.addresses.contains(&address));
        return Destination::LocalPod { address, is_sender };
    }
    let machine = node.map_or(Machine::At(address), Machine::node);
    Destination::RemotePod { address, machine, tunnelled: is_tunnelled(snapshot, address) }
}

fn service(snapshot: &Snapshot, dialled: SocketAddr) -> Vec<Destination> {
    let (address, family) = (dialled.ip(), Family::of(dialled.ip()));
    let through = |port, backend: Destination| Destination::Service { address, port, backend: backend.into() };
    let mut ways = Vec::new();
    if snapshot.cluster.api.service == Some(dialled) {
        for server in &snapshot.cluster.api.servers {
            ways.push(through(Some(server.port()), host(snapshot, server.ip(), snapshot.node_with(server.ip()))));
        }
    } else if snapshot.canary_service().is_some_and(|service| service.addresses.contains(&address)) {
        let own = snapshot.canary.pod().into_iter().flat_map(|canary| &canary.addresses);
        let own = own.filter(|own| Family::of(**own) == family);
        ways.extend(own.map(|own| through(None, pod(snapshot, *own, Some(&snapshot.node)))));
    } else if let Some(service) = service_at(snapshot, address) {
        let port = service.ports.iter().find(|port| port.port == dialled.port()).and_then(|port| port.endpoint_port);
        let to = |endpoint: &Endpoint| through(port, pod(snapshot, endpoint.address, endpoint.node.as_deref()));
        ways.extend(snapshot.backends(service, family).into_iter().map(to));
        // A sample of a large Service may miss this node's endpoint.
        if ways.is_empty() && service.endpoints.get().is_some() && !(service.local && service.polled) {
            return vec![through(None, Destination::NoBackend(address))];
        }
    }
    if ways.is_empty() { vec![through(None, Destination::UnknownBackend(address))] } else { ways }
}

fn nameservers(snapshot: &Snapshot) -> Vec<Destination> {
    snapshot.nameservers().iter().flat_map(|ip| nameserver(snapshot, *ip)).collect()
}

fn nameserver(snapshot: &Snapshot, address: IpAddr) -> Vec<Destination> {
    let is_link_local = matches!(address, IpAddr::V4(ip) if ip.is_link_local());
    if snapshot.link_holding(address).is_some() || is_link_local {
        let mut fronts = snapshot.dns_service().into_iter().flat_map(|service| &service.addresses);
        let upstreams = match fronts.find(|front| Family::of(**front) == Family::of(address)) {
            Some(front) => service(snapshot, SocketAddr::new(*front, DNS_PORT)),
            None => vec![Destination::Anywhere],
        };
        return upstreams.into_iter().map(|next| Destination::Cache { address, upstream: next.into() }).collect();
    }
    // With the API out of reach, pods' nameserver is most likely the DNS Service.
    if service_at(snapshot, address).is_some() || snapshot.cluster.dns_service.get().is_none() {
        return service(snapshot, SocketAddr::new(address, DNS_PORT));
    }
    vec![Destination::Nameserver(address)]
}
