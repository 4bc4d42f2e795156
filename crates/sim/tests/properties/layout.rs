//! The names and addresses in a model cluster, and what its sources show while nothing is broken.

use std::net::{IpAddr, SocketAddr};

use nodenet_core::model::*;
use nodenet_sim::fixture::{self, all, network, node, pod_addresses, present};

use super::network::{API_PORT, Destination, Shape};

pub const UPLINK: u32 = 2;
pub const BRIDGE: u32 = 3;
pub const TUNNEL: u32 = 4;
/// The last part of this node's addresses. The other nodes' follow it.
pub const FIRST_NUMBER: u8 = 11;
/// The last parts of the first replica's and canary's addresses on a node. Each successor's is two more.
const REPLICA: u8 = 2;
pub const CANARY: u8 = 3;

pub fn node_name(node: u8) -> String {
    format!("w{}", node + 1)
}

pub fn node_object(node: u8) -> Node {
    fixture::node(&node_name(node), FIRST_NUMBER + node)
}

/// Who has this address, unless it is a ClusterIP.
pub fn owner(ip: IpAddr) -> Option<Destination> {
    // The IPv6 addresses are written with the same digits, so they read as hexadecimal.
    let decimal = |segment: u16| (segment / 16 * 10 + segment % 16) as u8;
    let (is_pod, number, host) = match ip {
        IpAddr::V4(ip) => match ip.octets() {
            [10, 244, number, host] => (true, number, host),
            [198, 51, 100, number] => (false, number, 0),
            _ => return None,
        },
        IpAddr::V6(ip) => match ip.segments() {
            [0xfd00, 0x244, 0, number, .., host] => (true, decimal(number), host as u8),
            [0xfd00, 1, .., number] => (false, decimal(number), 0),
            _ => return None,
        },
    };
    let node = number.checked_sub(FIRST_NUMBER)?;
    Some(match (is_pod, host % 2 == REPLICA % 2) {
        (false, _) => Destination::Agent(node),
        (true, true) => Destination::Replica(node),
        (true, false) => Destination::Canary(node),
    })
}

pub fn sound_sources(shape: Shape) -> Snapshot {
    let mut sources = fixture::healthy();
    let cluster = &mut sources.cluster;
    let peer = |node| Peer { node: node_object(node), canary_addresses: pod_addresses(FIRST_NUMBER + node, CANARY) };
    cluster.peers = Observed::Present(shape.peers().map(peer).collect());
    let replica = |node: &u8| fixture::replica(&node_name(*node), FIRST_NUMBER + node, REPLICA);
    present(&mut cluster.dns_service).as_mut().unwrap().endpoints =
        Observed::Present(shape.replicas.iter().flat_map(replica).collect());
    cluster.api.servers =
        node_object(shape.api_node).addresses.into_iter().map(|ip| SocketAddr::new(ip, API_PORT)).collect();
    let links = present(&mut sources.host.links);
    if shape.has_tunnel {
        links.push(fixture::link(TUNNEL, "flannel.1", "vxlan", "10.244.11.0/32 fd00:244:0:11::/128"));
    }
    if !shape.has_bridge {
        links.retain(|link| link.index != BRIDGE);
        let network = fixture::network(&mut sources);
        (network.plugin, network.bridge) = ("ptp".into(), None);
    }
    keep_families(&mut sources, shape.families);
    sources
}

/// Takes every other family out of the cluster. The API and pods' nameserver use the first of these.
fn keep_families(sources: &mut Snapshot, families: &[Family]) {
    let is_kept = |ip: &IpAddr| families.contains(&Family::of(*ip));
    let in_first = |both: &str| all(both).into_iter().find(|ip| Family::of(*ip) == families[0]).unwrap();
    let Ipam::HostLocal(ipam) = &mut network(sources).ipam else { panic!("no host-local") };
    let ranges = node("w1", 11).pod_cidrs.into_iter().filter(|cidr| is_kept(&cidr.ip()));
    ipam.range_sets = Observed::Present(ranges.map(|cidr| RangeSet(vec![Range::whole(cidr)])).collect());
    let Snapshot { cluster, host, cni, canary: Canary::Connected { pod: canary, .. }, .. } = sources else {
        panic!("no canary")
    };
    cluster.api.service = Some((in_first("10.96.0.1 fd00:96::1"), 443).into());
    cluster.api.servers.retain(|server| Family::of(server.ip()) == families[0]);
    for resolver in [&mut host.resolver, &mut canary.resolver] {
        present(resolver).nameservers = vec![in_first("10.96.0.10 fd00:96::a")];
    }
    canary.addresses.retain(is_kept);
    let peers = present(&mut cluster.peers);
    peers.iter_mut().for_each(|peer| peer.canary_addresses.retain(is_kept));
    for node in peers.iter_mut().map(|peer| &mut peer.node).chain(present(&mut cluster.node)) {
        node.addresses.retain(is_kept);
        node.pod_cidrs.retain(|cidr| is_kept(&cidr.ip()));
    }
    for service in [&mut cluster.dns_service, &mut cluster.canary_service].into_iter().flat_map(present) {
        service.addresses.retain(is_kept);
        if let Observed::Present(endpoints) = &mut service.endpoints {
            endpoints.retain(|endpoint| is_kept(&endpoint.address));
        }
    }
    present(&mut cluster.pods).iter_mut().for_each(|pod| pod.addresses.retain(is_kept));
    present(&mut cluster.service_cidrs).retain(|cidr| is_kept(&cidr.ip()));
    present(&mut host.links).iter_mut().for_each(|link| link.addresses.retain(|address| is_kept(&address.cidr.ip())));
    present(&mut host.default_routes).retain(|route| is_kept(&route.destination.ip()));
    present(&mut cni.leases).retain(|lease| is_kept(&lease.address));
}
