//! Which of the client's pods are probed from, and which agents each of them asks.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use crate::why::flow::{Flow, FlowEnd};
use crate::why::report::{Record, State};

/// For one pod to ask, besides its own node's.
const MOST_OTHER_AGENTS: usize = 16;

/// One client on each node, by index. Those that something is read against come first, so that the probe puts it to the test.
pub fn one_on_each_node(flow: &Flow, record: &Record) -> Vec<usize> {
    let with = |state| record.steps.iter().filter(move |step| step.state == state);
    let troubled =
        with(State::Failed).chain(with(State::Unknown)).flat_map(|step| step.concerns.clients.iter().copied());
    let mut nodes = BTreeSet::new();
    troubled.chain(0..flow.clients.len()).filter(|client| nodes.insert(&flow.clients[*client].node)).collect()
}

/// For each of these clients. Its own node answers it even when that is cut off, and the other nodes are shared out.
pub fn agents_to_ask<'a>(
    flow: &Flow,
    clients: &[usize],
    nodes: impl Iterator<Item = &'a str>,
    port: u16,
) -> Vec<BTreeMap<String, Vec<SocketAddr>>> {
    let mut shares = vec![BTreeMap::new(); clients.len()];
    let mut turns = (0..clients.len()).cycle().take(clients.len() * MOST_OTHER_AGENTS);
    for node in nodes {
        let is_there = |end: &&FlowEnd| end.node.as_deref() == Some(node);
        let ends = flow.clients.iter().chain(flow.legs.iter().map(|leg| &*leg.to));
        let Some(pod) = ends.filter(is_there).find_map(|end| end.pod.as_ref()) else { continue };
        let own = clients.iter().position(|client| is_there(&&flow.clients[*client]));
        if let Some(share) = own.or_else(|| turns.next()) {
            shares[share].insert(node.into(), pod.node_addresses().into_iter().map(|ip| (ip, port).into()).collect());
        }
    }
    shares
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::why::report::Stage;

    fn on(node: u8) -> FlowEnd {
        let pod = json!({"spec": {"nodeName": format!("w{node}")}, "status": {"hostIP": format!("192.0.2.{node}")}});
        FlowEnd::of(serde_json::from_value(pod).unwrap())
    }

    #[test]
    fn each_node_sends_once_and_a_troubled_pod_speaks_for_its_node() {
        let flow = Flow { clients: [1, 2, 2, 3, 1].map(on).into(), ..Flow::default() };
        let mut denied = Stage::Egress.step(State::Failed, "");
        denied.concerns.clients.insert(2);
        assert_eq!(one_on_each_node(&flow, &Record::default()), [0, 1, 3]);
        assert_eq!(one_on_each_node(&flow, &Record { steps: vec![denied], ..Record::default() }), [2, 0, 3]);
    }

    #[test]
    fn a_pod_asks_its_own_node_and_a_share_of_the_others() {
        let mut flow = Flow { clients: [1, 2].map(on).into(), ..Flow::default() };
        flow.lead_to(on(3), 80);
        let shares = agents_to_ask(&flow, &[0, 1], ["w2", "w3", "w1", "w9"].into_iter(), 9977);
        assert_eq!(
            Vec::from_iter(shares.iter().map(|share| Vec::from_iter(share.keys()))),
            [&["w1", "w3"][..], &["w2"]]
        );
        assert_eq!(shares[0]["w3"], ["192.0.2.3:9977".parse().unwrap()]);
    }
}
