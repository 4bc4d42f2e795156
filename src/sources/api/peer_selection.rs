//! Which nodes this one takes as its peers. It decides; `peers` does the reading.

use std::collections::BTreeMap;
use std::net::IpAddr;

use nodenet_core::model::{Endpoint, Node, Peer};
use nodenet_k8s::Backend;

#[derive(Debug, Clone, PartialEq)]
pub struct Member {
    pub node: Node,
    /// Its canary, once for each family.
    pub canary: Vec<Backend>,
}

impl Member {
    pub fn peer(&self) -> Peer {
        let mut canary_addresses: Vec<_> = self.canary.iter().map(|backend| backend.endpoint.address).collect();
        // With the canary off, the Service lists the agents, which are on the host network.
        canary_addresses.retain(|address| !self.node.addresses.contains(address));
        Peer { node: self.node.clone(), canary_addresses }
    }

    /// Everything that is probed on it.
    pub fn backends(&self) -> impl Iterator<Item = Backend> {
        let host = self.node.addresses.iter().map(|&address| Backend {
            endpoint: Endpoint {
                address,
                ready: true,
                draining: false,
                node: Some(self.node.name.clone()),
                pod: None,
                hints: None,
            },
            zone: None,
            slice: None,
        });
        host.chain(self.canary.iter().cloned())
    }

    pub fn has_address(&self, wanted: impl Fn(&IpAddr) -> bool) -> bool {
        self.node.addresses.iter().chain(self.canary.iter().map(|backend| &backend.endpoint.address)).any(wanted)
    }
}

/// The ready canaries of other nodes, by node. A node has two for a moment in a rollout; only one is taken.
pub fn canaries<'a>(backends: &'a [Backend], own_node: &str) -> BTreeMap<&'a str, Vec<Backend>> {
    let mut by_node = BTreeMap::<_, Vec<Backend>>::new();
    for backend in backends.iter().filter(|backend| backend.endpoint.ready) {
        if let Some(node) = backend.endpoint.node.as_deref().filter(|node| *node != own_node) {
            let canary = by_node.entry(node).or_default();
            if canary.first().is_none_or(|first| first.endpoint.pod == backend.endpoint.pod) {
                canary.push(backend.clone());
            }
        }
    }
    by_node
}

/// Half of the picks are from other zones only and half from all, so that paths within a zone are probed too.
pub fn pick(candidates: Vec<Vec<Backend>>, own_zone: Option<&str>) -> Option<Vec<Backend>> {
    let elsewhere = |canary: &&Vec<Backend>| {
        canary.iter().any(|backend| backend.zone.is_some() && backend.zone.as_deref() != own_zone)
    };
    let far: Vec<_> = candidates.iter().filter(elsewhere).collect();
    fastrand::choice(far).filter(|_| fastrand::bool()).or_else(|| fastrand::choice(&candidates)).cloned()
}

/// The place in `members`, oldest first, to give up. Failing ones stay in view, but one place always turns.
pub fn next_to_leave(members: &[Member], failing: impl Fn(&IpAddr) -> bool) -> Option<usize> {
    members.iter().position(|member| !member.has_address(&failing)).or(members.len().checked_sub(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn canary(number: u8, zone: &str) -> Backend {
        let endpoint = Endpoint {
            address: [10, 0, 0, number].into(),
            ready: true,
            draining: false,
            node: Some(format!("n{number}").into()),
            pod: Some(format!("ns/canary-{number}").into()),
            hints: None,
        };
        Backend { endpoint, zone: Some(zone.into()), slice: None }
    }

    #[test]
    fn only_ready_canaries_of_other_nodes_are_candidates() {
        let mut backends = vec![canary(1, "a"), canary(2, "a"), canary(3, "a"), canary(2, "a"), canary(2, "a")];
        backends[2].endpoint.ready = false;
        backends[3].endpoint.address = "fd00::2".parse().unwrap();
        backends[4].endpoint.pod = Some("ns/its-successor".into());
        assert_eq!(canaries(&backends, "n1"), [("n2", vec![backends[1].clone(), backends[3].clone()])].into());
    }

    #[test]
    fn other_zones_are_preferred_but_not_exclusively() {
        fastrand::seed(1);
        let candidates: Vec<_> =
            (0..10).map(|number| vec![canary(number, if number < 5 { "a" } else { "b" })]).collect();
        let picks = (0..1000).filter_map(|_| pick(candidates.clone(), Some("a")));
        let far = picks.filter(|picked| picked[0].zone.as_deref() == Some("b")).count();
        assert!((700..800).contains(&far), "{far}");
        assert!(pick(candidates[..1].to_vec(), Some("a")).is_some());
        assert_eq!(pick(Vec::new(), None), None);
    }

    #[test]
    fn failing_peers_stay_while_one_place_keeps_turning() {
        let members: Vec<_> =
            (0..3).map(|number| Member { node: Node::default(), canary: vec![canary(number, "a")] }).collect();
        assert_eq!(next_to_leave(&members, |_| false), Some(0));
        assert_eq!(next_to_leave(&members, |address| *address == IpAddr::from([10, 0, 0, 0])), Some(1));
        assert_eq!(next_to_leave(&members, |_| true), Some(2));
        assert_eq!(next_to_leave(&[], |_| true), None);
    }
}
