//! What one node sees of a workload's connection, or of the lookup before it.

use std::net::IpAddr;

use super::probes::trace_query;
use super::trace::outside;
use super::{Class, Crossing, Path, Step, trace};
use crate::model::{Destination, Family, Hop, Machine, Owner, Protocol, Topology, Vantage};

#[derive(Debug, Clone, Copy, Default)]
pub struct End<'a> {
    /// Absent outside the cluster, and for a pod that has no node yet.
    pub node: Option<&'a str>,
    pub address: Option<IpAddr>,
    pub on_pod_network: bool,
}

/// From one client to one backend, in one family and over one transport.
#[derive(Debug, Clone, Copy)]
pub struct Connection<'a> {
    pub client: End<'a>,
    pub backend: End<'a>,
    pub family: Family,
    pub transport: Protocol,
    /// On the backend.
    pub port: u16,
    /// The Service's address that the client dials.
    pub front: Option<IpAddr>,
    /// The node whose node port is dialled.
    pub entry_node: Option<&'a str>,
    pub is_to_itself: bool,
    pub is_to_the_api: bool,
}

/// The parts of one way that lie on a node or lead away from it.
#[derive(Debug, Default)]
pub struct Way {
    pub paths: Vec<Path>,
    /// Whose the addresses in those paths are.
    pub owners: Vec<(IpAddr, Owner)>,
}

impl End<'_> {
    pub fn is_outside(&self) -> bool {
        self.node.is_none() && !self.on_pod_network
    }

    fn vantage(&self) -> Vantage {
        if self.on_pod_network { Vantage::Pod } else { Vantage::Host }
    }

    fn owner(&self) -> Option<(IpAddr, Owner)> {
        let owner = match (self.node, self.on_pod_network) {
            (Some(node), true) => Owner::PodOn(node.into()),
            (Some(node), false) => Owner::Node(node.into()),
            (None, false) => Owner::Outside,
            (None, true) => return None,
        };
        Some((self.address?, owner))
    }
}

fn step(hop: Hop, crossing: Crossing) -> Step {
    Step { hop, crossing, wrapped: false }
}

/// A probe's path leaves this route out, since tomography reads routes from the kernel.
fn add_route_to_the_sender(path: &mut Path, sender: End) {
    let is_routed = |step: &Step| matches!(step.hop, Hop::Forwarding | Hop::Input) && step.crossing == Crossing::Sure;
    let address = sender.address.filter(|address| sender.on_pod_network && Family::of(*address) == path.class.family);
    if path.steps.iter().any(is_routed) {
        path.steps.extend(address.map(|address| step(Hop::Route(address), Crossing::Sure)));
    }
}

impl Connection<'_> {
    /// A hop stands for the way there and the way back, so the backend's node traces its reply.
    pub fn way_on(&self, node: &str, topology: &Topology) -> Way {
        // An EndpointSlice need not say which node an API server is on.
        let known = self.backend.address.and_then(|address| match topology.probed.get(&address)? {
            Owner::Node(name) => Some(name.as_str()),
            _ => None,
        });
        let (client, backend) = (self.client, End { node: self.backend.node.or(known), ..self.backend });
        let entry = self.entry_node.map(|entry| End { node: Some(entry), address: self.front, on_pod_network: false });
        let entry = entry.filter(|entry| entry.node != client.node);
        let is_here = |end: End| end.node == Some(node);
        let path = |from, to, front| self.path(from, to, front, node, topology);
        let reply = |from, to| {
            let mut reply = path(from, to, None);
            reply.steps.retain(|step| !matches!(step.hop, Hop::Backend(_)));
            reply
        };

        let mut paths = Vec::new();
        if is_here(client) && !(self.is_to_itself && self.front.is_none()) {
            paths.push(entry.map_or_else(|| path(client, backend, self.front), |entry| path(client, entry, None)));
        }
        if let Some(entry) = entry.filter(|entry| is_here(*entry)) {
            let mut onward = path(entry, backend, self.front);
            if backend.on_pod_network || !is_here(backend) {
                onward.steps.push(step(Hop::Forwarding, Crossing::Maybe));
            }
            paths.extend([reply(entry, client), onward]);
        }
        if is_here(backend) && (!is_here(client) || entry.is_some()) {
            let mut reply = reply(backend, entry.filter(|entry| !is_here(*entry)).unwrap_or(client));
            reply.steps.extend(backend.address.map(|address| step(Hop::Backend(address), Crossing::Sure)));
            paths.push(reply);
        }
        let ends = [client, backend].into_iter().chain(entry).filter_map(|end| end.owner());
        Way { paths, owners: ends.chain(self.front.map(|front| (front, Owner::Service))).collect() }
    }

    fn path(&self, from: End, to: End, front: Option<IpAddr>, node: &str, topology: &Topology) -> Path {
        let Self { family, transport, port, .. } = *self;
        let address = to.address.unwrap_or(outside(family));
        let machine = to.node.map_or(Machine::At(address), Machine::node);
        let end = match (to.on_pod_network, to.node == Some(node)) {
            (true, true) => Destination::LocalPod { address, is_sender: self.is_to_itself },
            (true, false) => Destination::RemotePod { address, machine, tunnelled: topology.udp_tunnel },
            (false, true) => Destination::OwnHost(address),
            (false, false) => Destination::OtherHost { address, machine },
        };
        let destination = match front {
            Some(address) => Destination::Service { address, port: None, backend: end.into() },
            None => end,
        };
        let class = Class { family, vantage: from.vantage(), transport, port: Some(port), large: true };
        let mut path = trace(class, &destination, topology);
        path.steps.retain(|step| match step.hop {
            // What leaves the cluster is masqueraded.
            Hop::PodNetwork => !to.is_outside(),
            Hop::Route(ip) if ip.is_unspecified() => to.is_outside(),
            _ => true,
        });
        // A finding that does not know a Service's endpoints blames its address.
        path.steps.extend(front.map(|front| step(Hop::Backend(front), Crossing::Sure)));
        add_route_to_the_sender(&mut path, from);
        // The reply may go to another pod that has the sender's address.
        let sender = from.address.filter(|_| from.on_pod_network);
        path.steps.extend(sender.map(|address| step(Hop::Backend(address), Crossing::Maybe)));
        path
    }
}

/// Each way that a client's DNS query can take from its node.
pub fn query_ways(client: End, is_outside_name: bool, topology: &Topology) -> Vec<Way> {
    let way = |nameserver: &Destination| {
        let mut path = trace_query(client.vantage(), nameserver.clone(), is_outside_name, topology);
        path.steps.extend(nameserver.address().map(|address| step(Hop::Backend(address), Crossing::Sure)));
        add_route_to_the_sender(&mut path, client);
        Way { paths: vec![path], owners: client.owner().into_iter().collect() }
    };
    topology.nameservers.iter().map(way).collect()
}
