//! What Node objects claim for themselves, and where two claim the same.

use std::fmt::Display;
use std::net::IpAddr;

use ipnetwork::IpNetwork;

use crate::model::{Family, NextStep, Node, step};
use crate::prose::{list, shell_word};

/// Of the nodes that claim one thing, so many are named.
const MOST_NAMED: usize = 5;

pub struct Collision<'a> {
    /// At least two, ordered by name.
    pub nodes: Vec<&'a Node>,
    pub family: Family,
    /// What they all claim, where that is an address.
    pub address: Option<IpAddr>,
    pub summary: String,
    pub evidence: Vec<String>,
}

impl Collision<'_> {
    /// Empty for more than two, of which each agent knows others.
    pub fn subject(&self) -> String {
        if let [one, other] = self.nodes[..] { format!("{},{}", one.name, other.name) } else { String::new() }
    }

    pub fn involves(&self, node: &str) -> bool {
        self.nodes.iter().any(|it| it.name == node)
    }

    pub fn next_steps(&self, id: &str) -> [NextStep; 2] {
        let [one, other] = self.nodes[..] else {
            return [
                step("Compare the Nodes.").command("kubectl get nodes -o wide"),
                step("Change no route. Give each its own as the runbook shows.").runbook(id),
            ];
        };
        let [one, other] = [one, other].map(|node| shell_word(&node.name));
        [
            step("Compare the two Nodes.").command(format!("kubectl describe node {one} {other}")),
            step("Change no route. Mend the newer of the two as the runbook shows.").runbook(id),
        ]
    }
}

/// Each range that overlaps another is in at least one pair. There are never more pairs than ranges.
pub fn of_pod_cidrs<'a>(nodes: &[&'a Node]) -> Vec<Collision<'a>> {
    let mut ranges: Vec<(IpNetwork, &Node)> =
        nodes.iter().flat_map(|node| node.pod_cidrs.iter().map(move |cidr| (*cidr, *node))).collect();
    ranges.sort_by_key(|(cidr, node)| (cidr.network(), cidr.prefix(), &node.name));
    let mut collisions = Vec::new();
    // Two CIDRs overlap only where one holds the other, and the wider sorts first.
    let mut widest: Option<(IpNetwork, &Node)> = None;
    for (cidr, node) in ranges {
        match widest.filter(|(wide, _)| wide.contains(cidr.network())) {
            Some((wide, owner)) if owner.name != node.name => {
                let harm = "have overlapping pod CIDRs, so only one of them can get those pods' traffic";
                collisions.push(collision(vec![(owner, &wide), (node, &cidr)], Family::of(cidr.ip()), harm));
            }
            Some(_) => {}
            None => widest = Some((cidr, node)),
        }
    }
    collisions
}

/// A Node that is not Ready may have left its address to its successor, so it does not count.
pub fn of_addresses<'a>(nodes: &[&'a Node]) -> Vec<Collision<'a>> {
    let (mut addresses, mut macs) = (Vec::new(), Vec::new());
    for &node in nodes.iter().filter(|node| node.ready && !node.leaving) {
        let published = node.tunnel_ends.iter().filter_map(|end| end.address);
        let own = node.addresses.iter().copied().chain(published).filter(is_unique_in_a_cluster);
        addresses.extend(own.map(|address| (Family::of(address), address.to_string(), node)));
        macs.extend(node.tunnel_ends.iter().map(|end| (end.family, format!("the tunnel MAC {}", end.mac), node)));
    }
    let mut collisions = equal_claims(addresses, "have the same address, so traffic for one reaches the other");
    collisions.extend(equal_claims(macs, "publish the same tunnel MAC, so traffic for one's pods reaches the other"));
    collisions
}

fn is_unique_in_a_cluster(address: &IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => !address.is_link_local(),
        IpAddr::V6(address) => !address.is_unicast_link_local(),
    }
}

fn equal_claims<'a>(mut claims: Vec<(Family, String, &'a Node)>, harm: &str) -> Vec<Collision<'a>> {
    claims.sort_by(|a, b| (a.0, &a.1, &a.2.name).cmp(&(b.0, &b.1, &b.2.name)));
    claims.dedup_by(|a, b| (a.0, &a.1, &a.2.name) == (b.0, &b.1, &b.2.name));
    let shared = |equal: &[(Family, String, &'a Node)]| {
        let [(family, claim, _), _, ..] = equal else { return None };
        let claims = equal.iter().map(|(.., node)| (*node, claim as &dyn Display)).collect();
        Some(Collision { address: claim.parse().ok(), ..collision(claims, *family, harm) })
    };
    claims.chunk_by(|a, b| (a.0, &a.1) == (b.0, &b.1)).filter_map(shared).collect()
}

fn collision<'a>(mut claims: Vec<(&'a Node, &dyn Display)>, family: Family, harm: &str) -> Collision<'a> {
    claims.sort_by_key(|(node, _)| &node.name);
    let line = |(node, claim): &(&Node, &dyn Display)| {
        let created = node.created.map(|time| format!(", created {time},")).unwrap_or_default();
        format!("{}{created} has {claim}{}", node.name, if node.ready { "" } else { " and is not Ready" })
    };
    let names = match claims[..] {
        [(one, _), (other, _)] => format!("{} and {}", one.name, other.name),
        _ => list(claims.iter().map(|(node, _)| &node.name), MOST_NAMED),
    };
    Collision {
        nodes: claims.iter().map(|(node, _)| *node).collect(),
        family,
        address: None,
        summary: format!("{names} {harm}."),
        evidence: claims.iter().take(MOST_NAMED).map(line).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Mac, TunnelEnd};

    fn node(name: &str, cidrs: &[&str], address: &str) -> Node {
        let pod_cidrs = cidrs.iter().map(|cidr| cidr.parse().unwrap()).collect();
        Node { name: name.into(), pod_cidrs, addresses: vec![address.parse().unwrap()], ready: true, ..Node::default() }
    }

    fn subjects(collisions: &[Collision]) -> Vec<String> {
        collisions.iter().map(|it| format!("{} {}", it.subject(), it.family)).collect()
    }

    #[test]
    fn ranges_collide_when_one_holds_another_and_not_when_they_touch() {
        let nodes = [
            node("d", &["10.0.0.0/23", "fd00:1::/64"], "192.0.2.1"),
            node("a", &["10.0.0.0/24", "fd00:2::/64"], "192.0.2.2"),
            node("b", &["10.0.1.128/25", "fd00:3::/64"], "192.0.2.3"),
            node("c", &["10.0.2.0/24", "fd00:3::/64"], "192.0.2.4"),
        ];
        let nodes: Vec<_> = nodes.iter().collect();
        assert_eq!(subjects(&of_pod_cidrs(&nodes)), ["a,d IPv4", "b,d IPv4", "b,c IPv6"]);
        assert!(of_addresses(&nodes).is_empty());
    }

    #[test]
    fn a_cluster_of_clones_gives_a_pair_for_each_range_and_one_collision_for_the_address() {
        let nodes: Vec<_> = (0..5000).map(|n| node(&format!("n{n}"), &["10.0.0.0/24"], "10.0.2.15")).collect();
        let nodes: Vec<_> = nodes.iter().collect();
        assert_eq!((of_pod_cidrs(&nodes).len(), of_addresses(&nodes).len()), (4999, 1));
    }

    #[test]
    fn addresses_and_tunnel_macs_collide_only_between_ready_nodes() {
        let end = |address: &str| TunnelEnd {
            family: Family::Ipv4,
            mac: Mac::of(&[2; 6]),
            address: address.parse().ok(),
            vni: None,
        };
        let a = Node { tunnel_ends: vec![end("192.0.2.1")], ..node("a", &[], "192.0.2.1") };
        let clone = Node { tunnel_ends: vec![end("192.0.2.2")], ..node("clone", &[], "192.0.2.2") };
        let replaced = Node { ready: false, ..node("old", &[], "192.0.2.1") };
        let collisions = of_addresses(&[&a, &clone, &replaced]);
        assert_eq!(subjects(&collisions), ["a,clone IPv4"]);
        assert_eq!(collisions[0].evidence[0], "a has the tunnel MAC 02:02:02:02:02:02");
    }
}
