//! A path as people read it.

use std::net::IpAddr;

use super::{Crossing, Path};
use crate::model::{Flows, Hop, HopKind, HopState, Link, Machine, PathHop, Snapshot};

/// The hops in order. One that the packet may not cross at all is shown only where it is at fault.
pub fn describe(
    snapshot: &Snapshot,
    path: &Path,
    state_of: impl Fn(&Hop) -> HopState,
    flows_of: impl Fn(&Hop) -> Option<Flows>,
) -> Vec<PathHop> {
    let far_node = path.steps.iter().find_map(|step| step.hop.far_node());
    let destination = path.steps.iter().rev().find_map(|step| match step.hop {
        Hop::Route(ip) => Some(ip),
        _ => None,
    });
    let link = destination.and_then(|ip| snapshot.link_toward(ip));
    let tunnel = link.filter(|link| link.is_tunnel());
    let mut hops: Vec<PathHop> = Vec::new();
    for (index, step) in path.steps.iter().enumerate() {
        let state = state_of(&step.hop);
        let is_at_fault = matches!(state, HopState::Broken | HopState::Suspect);
        let is_notional = step.hop == Hop::PodNetwork && tunnel.is_none();
        // Nothing is known of the way beyond a cache that has no Service behind it.
        let is_guess = step.crossing == Crossing::BehindCache && step.hop == Hop::Uplink && destination.is_none();
        let is_aside = step.crossing == Crossing::Maybe
            && path.steps.first().is_some_and(|first| first.crossing == Crossing::Sure);
        if (is_notional || is_guess || is_aside) && !is_at_fault {
            continue;
        }
        let (kind, name) = kind_and_name(snapshot, &step.hop, link, tunnel);
        let node = match step.hop {
            Hop::Route(_) | Hop::PodNetwork | Hop::Network(_) | Hop::FarHost(_) | Hop::FarPods(_) => far_node,
            Hop::Backend(_) => {
                far_node.or(Some(&*snapshot.node).filter(|_| !path.steps.iter().any(|step| step.hop == Hop::Uplink)))
            }
            Hop::Upstream => None,
            _ => Some(&*snapshot.node),
        };
        let address = match step.hop {
            Hop::ServiceNat(ip) | Hop::Backend(ip) => Some(ip),
            _ => None,
        };
        // A replica on this node crosses some hops again on its way upstream.
        if !(is_at_fault && path.steps[..index].iter().any(|earlier| earlier.hop == step.hop)) {
            let flows = flows_of(&step.hop).filter(|flows| is_at_fault && (flows.conditions() > 0 || flows.only_large));
            hops.push(PathHop { hop: kind, name: name.into(), state, node: node.map(Into::into), address, flows });
        }
    }
    hops
}

fn kind_and_name(snapshot: &Snapshot, hop: &Hop, link: Option<&Link>, tunnel: Option<&Link>) -> (HopKind, String) {
    let bridge = || snapshot.network().and_then(|network| network.bridge.as_deref()).unwrap_or("the bridge");
    let name = |machine: &Machine| match machine {
        Machine::Node(name) => name.to_string(),
        Machine::At(ip) => ip.to_string(),
    };
    match hop {
        Hop::Pod => (HopKind::Pod, "pod".into()),
        Hop::Host => (HopKind::Host, "host".into()),
        Hop::Bridge => (HopKind::Bridge, bridge().into()),
        Hop::Input => (HopKind::Host, "input firewall".into()),
        Hop::ServiceNat(ip) => (HopKind::ServiceNat, format!("Service {ip}")),
        Hop::BridgeNetfilter => (HopKind::Bridge, format!("netfilter on {}", bridge())),
        Hop::Firewall => (HopKind::Firewall, "forward firewall".into()),
        Hop::Forwarding => (HopKind::Forwarding, "forwarding".into()),
        Hop::Hairpin => (HopKind::Bridge, "hairpin".into()),
        Hop::Route(_) => (HopKind::Route, "route".into()),
        Hop::PodNetwork => (HopKind::Tunnel, tunnel.map_or("pod network", |link| &link.name).into()),
        Hop::Uplink => {
            let is_uplink = |link: &&Link| snapshot.uplinks().any(|uplink| uplink.index == link.index);
            (
                HopKind::Uplink,
                link.filter(is_uplink).or(snapshot.uplinks().next()).map_or("uplink", |link| &link.name).into(),
            )
        }
        Hop::Network(machine) => (HopKind::Network, format!("network to {}", name(machine))),
        Hop::FarHost(machine) => (HopKind::Host, format!("host {}", name(machine))),
        Hop::FarPods(machine) => (HopKind::Forwarding, format!("forwarding on {}", name(machine))),
        Hop::Backend(ip) if is_cluster_ip(snapshot, *ip) => (HopKind::Backend, "its endpoints".into()),
        Hop::Backend(ip) => (HopKind::Backend, ip.to_string()),
        Hop::Upstream => (HopKind::Upstream, "upstream resolver".into()),
    }
}

fn is_cluster_ip(snapshot: &Snapshot, ip: IpAddr) -> bool {
    snapshot.cluster.api.service.is_some_and(|api| api.ip() == ip)
        || (snapshot.dns_service().is_some_and(|service| service.addresses.contains(&ip))
            && snapshot.link_holding(ip).is_none())
}
