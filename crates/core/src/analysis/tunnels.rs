//! The tunnels that carry pods' traffic, compared with what the nodes publish.

use std::net::IpAddr;

use crate::model::{Encapsulation, Family, Link, Node, ProbeKind, ProbeResult, Snapshot, TunnelEnd, Vantage};

/// The probes whose silence says that the way to another node's pods is broken.
fn is_to_a_far_pod(snapshot: &Snapshot, probe: &ProbeResult, family: Family) -> bool {
    matches!((probe.id.kind, probe.id.vantage), (ProbeKind::DnsReplica, _) | (ProbeKind::Peer, Vantage::Pod))
        && probe.id.family == Some(family)
        && probe.id.node.as_ref().is_some_and(|node| *node != snapshot.node)
}

pub fn remember(snapshot: &mut Snapshot) {
    let before = std::mem::take(&mut snapshot.history.routing.ways);
    for family in Family::ALL {
        let (mut ways, mut proven) = (Vec::new(), Vec::new());
        for probe in snapshot.probes.iter().filter(|probe| is_to_a_far_pod(snapshot, probe, family)) {
            let Some(address) = probe.ip().filter(|address| snapshot.link_toward(*address).is_some()) else { continue };
            let tunnel = toward(snapshot, address).map(|link| link.name.clone());
            let unchanged = before.get(&address).filter(|(earlier, _)| *earlier == tunnel);
            let since = unchanged.map_or(snapshot.uptime, |(_, since)| *since);
            // A pass from before the route changed says nothing of the new way.
            if probe.passed() && probe.at > since {
                proven.push(tunnel.clone());
            }
            ways.push((address, (tunnel, since)));
        }
        let history = &mut snapshot.history.routing;
        history.ways.extend(ways);
        match proven.into_iter().max() {
            Some(Some(name)) => _ = history.pod_tunnels.insert(family, name),
            // Some overlays reach the nodes of their own subnet directly, so the tunnel counts while a pod is lost.
            Some(None) if !snapshot.loses_probes() => _ = snapshot.history.routing.pod_tunnels.remove(&family),
            _ => {}
        }
    }
}

pub fn toward(snapshot: &Snapshot, address: IpAddr) -> Option<&Link> {
    snapshot.link_toward(address).filter(|link| link.is_tunnel())
}

/// Such as "flannel.1 (VXLAN, UDP port 8472)".
pub fn describe(link: &Link) -> String {
    let how = match link.encapsulation() {
        Some(Encapsulation::Vxlan { port: Some(port) }) => format!("VXLAN, UDP port {port}"),
        Some(Encapsulation::Geneve { port: Some(port) }) => format!("Geneve, UDP port {port}"),
        Some(Encapsulation::WireGuard) => "WireGuard".into(),
        Some(Encapsulation::Ip { name, protocols }) => format!("{name}, IP protocol {protocols}"),
        Some(Encapsulation::ByProgram) => "a tunnel that a program runs".into(),
        _ => link.kind.to_string(),
    };
    format!("{} ({how})", link.name)
}

/// What the node publishes of its end of this tunnel. A CNI that was replaced leaves its own on the Node for good.
fn end_of<'n>(node: &'n Node, link: &Link, family: Family) -> Option<&'n TunnelEnd> {
    let vni = link.vxlan.as_ref().and_then(|vxlan| vxlan.vni);
    let is_of_another = |end: &TunnelEnd| end.vni.zip(vni).is_some_and(|(published, own)| published != own);
    node.tunnel_ends.iter().find(|end| end.family == family && !is_of_another(end))
}

/// The name of the tunnel that is meant to carry pods' traffic. The link itself may be down or gone.
pub fn for_pods(snapshot: &Snapshot, family: Family) -> Option<&str> {
    if let Some(name) = snapshot.history.routing.pod_tunnels.get(&family) {
        return Some(name);
    }
    let node = snapshot.own_node()?;
    let is_for_pods = |link: &&Link| {
        let published = end_of(node, link, family);
        let is_published = link.vxlan.as_ref().zip(published).is_some_and(|(vxlan, end)| vxlan.mac == end.mac);
        let in_pod_cidr = |ip| snapshot.pod_cidrs().iter().any(|cidr| cidr.contains(ip));
        let is_addressed = link.addresses_in(family).any(|address| in_pod_cidr(address.ip()));
        // Where pods have answered without one, a tunnel is a leftover.
        let has_worked =
            snapshot.probes.iter().any(|probe| probe.last_passed.is_some() && is_to_a_far_pod(snapshot, probe, family));
        !has_worked && (is_published || (link.is_tunnel() && is_addressed))
    };
    snapshot.host.links.items().iter().find(is_for_pods).map(|link| link.name.as_str())
}

/// An entry that keeps packets for an address from the node that has it.
pub struct WrongEntry {
    pub evidence: String,
    /// The command that shows it, when the link's name is added.
    pub shown_by: &'static str,
    pub link: String,
}

pub fn wrong_entry(snapshot: &Snapshot, address: IpAddr, owner: &Node) -> Option<WrongEntry> {
    let entries = snapshot.host.routing.tunnel_entries.get(&address)?.get()?;
    let tunnel = toward(snapshot, address)?;
    let (link, next_hop, node) = (&tunnel.name, entries.next_hop, &owner.name);
    let published = end_of(owner, tunnel, Family::of(address));
    let neighbour = |evidence| Some(WrongEntry { evidence, shown_by: "ip neighbour show dev", link: link.to_string() });
    let fdb = |evidence| Some(WrongEntry { evidence, shown_by: "bridge fdb show dev", link: link.to_string() });
    let mac = match (&entries.mac, published) {
        (None, _) if entries.floods => return None,
        (None, _) => {
            let right = published.map(|end| format!("; {node} publishes {}", end.mac)).unwrap_or_default();
            return neighbour(format!("{link} has no neighbour entry for {next_hop}{right}"));
        }
        (Some(mac), Some(end)) if *mac != end.mac => {
            let right = &end.mac;
            return neighbour(format!(
                "{link}'s neighbour entry for {next_hop} is {mac}, but {node} publishes {right}"
            ));
        }
        (Some(mac), _) => mac,
    };
    let is_a_third_nodes = |remote: &IpAddr| {
        let mut peers = snapshot.cluster.peers.items().iter().map(|peer| &peer.node);
        !owner.addresses.contains(remote) && peers.any(|peer| peer.addresses.contains(remote))
    };
    match (entries.remote, published.and_then(|end| end.address)) {
        (None, _) if entries.floods => None,
        (None, right) => {
            let right = right.map(|right| format!(", which {node} publishes at {right}")).unwrap_or_default();
            fdb(format!("{link} has no FDB entry for {mac}{right}"))
        }
        (Some(remote), Some(right)) if remote != right => {
            fdb(format!("{link}'s FDB entry sends {mac} to {remote}, but {node} publishes {right}"))
        }
        // With nothing published, a tunnel may well end at an address that the Node does not list.
        (Some(remote), None) if is_a_third_nodes(&remote) => {
            fdb(format!("{link}'s FDB entry sends {mac} to {remote}, which is another node than {node}"))
        }
        _ => None,
    }
}

/// This node's own end has another MAC than the one that other nodes are told to send to.
pub fn own_end_differs(snapshot: &Snapshot, address: IpAddr) -> Option<WrongEntry> {
    let link = toward(snapshot, address)?;
    let published = end_of(snapshot.own_node()?, link, Family::of(address))?;
    let vxlan = link.vxlan.as_ref().filter(|vxlan| !vxlan.external && vxlan.mac != published.mac)?;
    Some(WrongEntry {
        evidence: format!("{} has the MAC {}, but this Node publishes {}", link.name, vxlan.mac, published.mac),
        shown_by: "ip link show dev",
        link: link.name.to_string(),
    })
}
