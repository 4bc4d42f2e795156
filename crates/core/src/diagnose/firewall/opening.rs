//! Which packets the advice lets through, and how each tool spells that.

use std::net::IpAddr;

use ipnetwork::IpNetwork;

use super::culprit::{is_cluster_ip, protocol_name};
use crate::diagnose::view::View;
use crate::model::{Blockage, DNS_PORT, Family, Hook, Journey, Packet, TCP, UDP};

/// Clusters rarely give their pods less. Nothing that the agent reads holds the true range.
const USUAL_POD_PREFIX: [u8; 2] = [16, 56];
/// Addresses that share less than this are in different pools.
const WIDEST_POD_PREFIX: [u8; 2] = [10, 40];

/// What is not set matches any.
#[derive(Clone, Copy, Default)]
pub struct Opening {
    pub from: Option<IpNetwork>,
    pub to: Option<IpNetwork>,
    pub protocol: Option<u8>,
    pub from_port: Option<u16>,
    pub to_port: Option<u16>,
}

fn network(ip: IpAddr, prefix: u8) -> Option<IpNetwork> {
    IpNetwork::new(IpNetwork::new(ip, prefix).ok()?.network(), prefix).ok()
}

/// The narrowest usual range that holds this node's canary and its peers'.
pub fn pod_range(view: &View, family: Family) -> Option<IpNetwork> {
    let peers = view.cluster.peers.items().iter().flat_map(|peer| &peer.canary_addresses);
    let canaries = view.canary.pod().into_iter().flat_map(|pod| &pod.addresses).chain(peers);
    let known: Vec<IpAddr> = canaries.copied().filter(|ip| Family::of(*ip) == family).collect();
    let (own, index) = (*known.first()?, usize::from(family == Family::Ipv6));
    let mut ranges =
        (WIDEST_POD_PREFIX[index]..=USUAL_POD_PREFIX[index]).rev().filter_map(|prefix| network(own, prefix));
    ranges.find(|range| known.iter().all(|ip| range.contains(*ip))).or(network(own, USUAL_POD_PREFIX[index]))
}

pub fn openings(view: &View, journey: &Journey, blockage: &Blockage, pods: Option<IpNetwork>) -> Vec<Opening> {
    let Packet { protocol, source, destination, port } = blockage.packet;
    let pod_side = |ip: IpAddr| pods.filter(|pods| pods.contains(ip) && view.node_with(ip).is_none());
    let subnets = || view.uplinks().flat_map(|link| &link.addresses).map(|address| address.cidr);
    let node_side =
        |ip: IpAddr| subnets().find(|subnet| subnet.contains(ip)).and_then(|subnet| network(ip, subnet.prefix()));
    let around = |ip: IpAddr| Some(pod_side(ip).or(node_side(ip)).unwrap_or(ip.into()));

    // A rule that picks out something beyond the cluster may be meant, so only that probe's way is opened.
    let takes_all = ["policy", "drop", "reject"].iter().any(|start| blockage.rule.rule.starts_with(start));
    let is_inside = |ip: IpAddr| pod_side(ip).is_some() || view.node_with(ip).is_some() || is_cluster_ip(view, ip);
    let stays_inside = is_inside(source) && is_inside(destination);
    let passes_through = ![Hook::Input, Hook::Output].contains(&blockage.hook);
    if let Some(pods) =
        pod_side(source).or(pod_side(destination)).filter(|_| passes_through && (takes_all || stays_inside))
    {
        return vec![
            Opening { from: Some(pods), ..Opening::default() },
            Opening { to: Some(pods), ..Opening::default() },
        ];
    }
    let from_server = journey.is_reply && !journey.is_tunnelled;
    let port = Some(port).filter(|port| *port != 0);
    let opening = |protocol| Opening {
        from: around(source).filter(|_| blockage.hook != Hook::Output),
        to: around(destination).filter(|_| blockage.hook != Hook::Input),
        protocol: Some(protocol),
        from_port: port.filter(|_| from_server),
        to_port: port.filter(|_| !from_server),
    };
    // DNS and the mesh use both, and one trace may have met only one.
    let has_both = port.is_some() && [Some(DNS_PORT), view.settings.mesh_port].contains(&port);
    if has_both { [UDP, TCP].map(opening).into() } else { vec![opening(protocol)] }
}

fn part<T: std::fmt::Display>(before: &str, value: Option<T>) -> String {
    value.map(|value| format!(" {before} {value}")).unwrap_or_default()
}

impl Opening {
    /// Such as "udp packets from 10.0.0.0/24 on port 53".
    pub fn in_words(&self) -> String {
        let protocol = self.protocol.map(|protocol| format!("{} ", protocol_name(protocol))).unwrap_or_default();
        let from = part("from", self.from) + &part("from port", self.from_port);
        format!("{protocol}packets{from}{}{}", part("to", self.to), part("on port", self.to_port))
    }

    pub fn for_ufw(&self) -> String {
        let side = |word, range: Option<IpNetwork>, port: Option<u16>| {
            let range = range.map(|range| range.to_string()).or(port.map(|_| "any".into()));
            part(word, range) + &part("port", port)
        };
        // ufw has no name for IP-in-IP, the one protocol here without ports.
        let protocol = self.protocol.filter(|_| self.from_port.or(self.to_port).is_some()).map(protocol_name);
        side("from", self.from, self.from_port) + &side("to", self.to, self.to_port) + &part("proto", protocol)
    }

    pub fn for_iptables(&self) -> String {
        let addresses = part("-s", self.from) + &part("-d", self.to);
        let ports = part("--sport", self.from_port) + &part("--dport", self.to_port);
        format!("{addresses}{}{ports} -j ACCEPT", part("-p", self.protocol.map(protocol_name)))
    }

    pub fn for_nft(&self) -> String {
        let ip = if self.from.or(self.to).is_some_and(|range| range.is_ipv6()) { "ip6" } else { "ip" };
        let addresses = part(&format!("{ip} saddr"), self.from) + &part(&format!("{ip} daddr"), self.to);
        let ports = part("th sport", self.from_port) + &part("th dport", self.to_port);
        format!("{addresses}{}{ports} accept", part("meta l4proto", self.protocol.map(protocol_name)))
    }
}
