//! The probes of this node's peers: pod to pod and host to host, in each family that both have.

use std::net::{IpAddr, SocketAddr};

use super::{Cadence, Plan, probe_of};
use crate::model::{Family, ProbeKind, Protocol, Vantage};
use crate::request::ProbeAction;

/// A peer has up to four paths; each round takes one of them for TCP and one for the MTU.
const PATHS: usize = 4;

pub fn plan(plan: &mut Plan) {
    let snapshot = plan.snapshot;
    let Some(port) = snapshot.settings.mesh_port else { return };
    let own_node = snapshot.own_node().map_or(&[][..], |node| &node.addresses);
    let own_pod = snapshot.canary.pod().map_or(&[][..], |canary| &canary.addresses);
    let pod_families = snapshot.pod_families();
    let first_in = |addresses: &[IpAddr], family| addresses.iter().copied().find(|ip| Family::of(*ip) == family);

    for peer in snapshot.cluster.peers.items() {
        let ends = [(Vantage::Pod, own_pod, &peer.canary_addresses), (Vantage::Host, own_node, &peer.node.addresses)];
        let paths = Family::ALL
            .into_iter()
            .flat_map(|family| ends.map(|(vantage, own, theirs)| (family, vantage, own, theirs)));
        let usable = paths.filter(|(family, vantage, own, _)| {
            first_in(own, *family).is_some() && (*vantage == Vantage::Host || pod_families.contains(family))
        });
        let paths: Vec<(Vantage, IpAddr)> =
            usable.filter_map(|(family, vantage, _, theirs)| Some((vantage, first_in(theirs, family)?))).collect();
        for (turn, (vantage, ip)) in paths.iter().copied().enumerate() {
            let address = SocketAddr::new(ip, port);
            let id = |kind, vantage, protocol| probe_of(kind, vantage, protocol, address, Some(&peer.node.name));
            let echo = |protocol| ProbeAction::Echo { address, protocol };
            plan.add(id(ProbeKind::Peer, vantage, Protocol::Udp), echo(Protocol::Udp), Cadence::ALWAYS);
            plan.add(id(ProbeKind::Peer, vantage, Protocol::Tcp), echo(Protocol::Tcp), Cadence::every(PATHS, turn));
            plan.add(
                id(ProbeKind::PeerMtu, vantage, Protocol::Udp),
                ProbeAction::PathMtu { address },
                Cadence::every(paths.len(), turn + 1),
            );
            if vantage == Vantage::Pod {
                plan.add(
                    id(ProbeKind::CanaryPod, Vantage::Host, Protocol::Udp),
                    echo(Protocol::Udp),
                    Cadence::InTrouble,
                );
            }
        }
    }
}
