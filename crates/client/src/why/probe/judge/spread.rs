//! Which clients and backends a trouble strikes, and what they share that the others lack.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;
use nodenet_core::analysis::selector::Labels;
use nodenet_k8s::Named;
use nodenet_k8s::kind::NODE;

use super::path::Path;
use super::{Case, Origin};
use crate::why::flow::FlowEnd;
use crate::why::phrases::list;
use crate::why::source::Source;

pub type NodeLabels = BTreeMap<String, Labels>;

/// Only where the clients fare differently, and only if the user may.
pub async fn read_nodes(case: &Case<'_>, source: &Source) -> NodeLabels {
    let is_troubled = |origin: &Origin| {
        case.name_trouble(origin).is_some()
            || case.paths.iter().any(|path| path.origin.client == origin.client && !path.troubles.is_empty())
    };
    if !(1..case.origins.len()).contains(&case.origins.iter().filter(|origin| is_troubled(origin)).count()) {
        return NodeLabels::new();
    }
    let nodes = case.origins.iter().filter_map(|origin| case.flow.clients[origin.client].node.as_ref());
    let labels =
        async |name: &String| Some((name.clone(), source.get_as::<Named>(NODE, "", name).await.ok()??.metadata.labels));
    join_all(nodes.map(labels)).await.into_iter().flatten().collect()
}

fn placed(end: &FlowEnd) -> String {
    end.node.as_ref().filter(|_| end.pod.is_some()).map_or(end.name.clone(), |node| format!("{} on {node}", end.name))
}

impl Case<'_> {
    pub fn senders(&self, origins: &[&Origin]) -> String {
        let name = |end: &FlowEnd| if self.origins.len() > 1 { placed(end) } else { end.name.clone() };
        list(origins.iter().map(|origin| name(&self.flow.clients[origin.client])))
    }

    /// Lines on the clients that were spared, if there are any.
    pub fn contrast(&self, hit: &[&Origin]) -> Vec<String> {
        let is_spared = |origin: &&Origin| hit.iter().all(|other| other.client != origin.client);
        let spared: Vec<&Origin> = self.origins.iter().filter(is_spared).collect();
        if spared.is_empty() {
            return Vec::new();
        }
        let traits = |origin: &&Origin| self.traits(&self.flow.clients[origin.client]);
        let mut shared = hit.first().map(traits).unwrap_or_default();
        shared.retain(|own| {
            hit.iter().all(|other| traits(other).contains(own))
                && spared.iter().all(|other| !traits(other).contains(own))
        });
        let addresses = hit.iter().flat_map(|origin| &self.flow.clients[origin.client].addresses);
        vec![
            format!("it is not seen from {}", self.senders(&spared)),
            match (&shared[..], hit.len()) {
                ([], _) => format!("they share nothing that the others lack; their addresses are {}", list(addresses)),
                (_, 1) => format!("only that pod has {}; it sends from {}", list(shared), list(addresses)),
                _ => format!("only those pods have {}; they send from {}", list(shared), list(addresses)),
            },
        ]
    }

    /// The likeliest to matter come first.
    fn traits(&self, client: &FlowEnd) -> Vec<String> {
        let mut traits: Vec<String> = client.node.iter().map(|node| format!("the node {node}")).collect();
        if let Some(pod) = &client.pod {
            traits.extend(pod.spec.host_network.then(|| "hostNetwork".into()));
            traits.extend(pod.sidecar().map(|sidecar| format!("the sidecar {sidecar}")));
            traits.extend(pod.containers().map(|container| format!("the image {}", container.image)));
            let labels = pod.metadata.labels.iter().filter(|(_, value)| *value != pod.name());
            traits.extend(labels.map(|(key, value)| format!("the label {key}={value}")));
        }
        let of_node = client.node.iter().filter_map(|node| self.node_labels.get(node)).flatten();
        let of_node = of_node.filter(|(key, _)| *key != "kubernetes.io/hostname");
        traits.extend(of_node.map(|(key, value)| format!("a node with {key}={value}")));
        traits
    }

    /// Where these paths lead, set against all that were tried: one backend, one node, or all.
    pub fn receivers(&self, hit: &[&Path]) -> String {
        let ends = |paths: &mut dyn Iterator<Item = &Path>| -> BTreeMap<_, _> {
            paths.filter_map(|path| Some((path.connection.address, path.to()?.clone()))).collect()
        };
        let (struck, all) = (ends(&mut hit.iter().copied()), ends(&mut self.paths.iter()));
        let nodes: BTreeSet<_> = struck.values().map(|end| end.node.as_deref()).collect();
        let name = |(socket, end): (&std::net::SocketAddr, &FlowEnd)| match end.pod {
            Some(_) => placed(end),
            None => socket.to_string(),
        };
        let (names, kind) =
            (list(struck.iter().map(name)), if self.flow.service.is_some() { "backends" } else { "addresses" });
        match (struck.len(), nodes.first()) {
            (0, _) => list(hit.iter().map(|path| path.connection.address)),
            (1, _) if all.len() == 1 => names,
            (count, Some(Some(node))) if count == all.len() && nodes.len() == 1 => {
                format!("all {count} {kind}, which are on {node}")
            }
            (count, _) if count == all.len() => format!("all {count} {kind}"),
            (count @ 2.., Some(Some(node)))
                if nodes.len() == 1
                    && all.values().filter(|end| end.node.as_deref() == Some(node)).count() == count =>
            {
                format!("the {count} {kind} on {node} and none of the {} elsewhere", all.len() - count)
            }
            (count, _) => format!("{count} of {} {kind} ({names})", all.len()),
        }
    }
}
