//! Which nodes are tested, and which of them probe each other.

use std::collections::{BTreeMap, BTreeSet};

use nodenet_core::model;
use nodenet_core::prose::{count, list};
use nodenet_k8s::kind::NODE;
use nodenet_k8s::{Meta, Node, Object};

use crate::Failure;
use crate::api::{Api, Query, Unread};

/// A larger cluster is sampled.
const MOST_NODES: usize = 20;
const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";
const POOL_LABELS: [&str; 8] = [
    CONTROL_PLANE,
    "cloud.google.com/gke-nodepool",
    "eks.amazonaws.com/nodegroup",
    "kubernetes.azure.com/agentpool",
    "karpenter.sh/nodepool",
    "kops.k8s.io/instancegroup",
    "doks.digitalocean.com/node-pool",
    "node.kubernetes.io/instance-type",
];

#[derive(clap::Args)]
#[group(id = "nodes")]
pub struct Args {
    /// Test only this node; may be repeated, or comma-separated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    node: Vec<String>,
    /// Test only the nodes with these labels, such as topology.kubernetes.io/zone=a
    #[arg(short = 'l', long, value_name = "LABELS")]
    selector: Option<String>,
    /// Test every node, and not a sample, where there are more than 20
    #[arg(long)]
    all_nodes: bool,
}

pub struct Selection {
    /// Neighbours are from different zones and pools, as far as there are any.
    pub nodes: Vec<model::Node>,
    /// What was left out, and why.
    pub notes: Vec<String>,
    /// Why the only node has got no peer, though the cluster may have one.
    pub peerless: Option<String>,
}

struct Candidate {
    node: model::Node,
    group: Group,
    unfit: Option<&'static str>,
}

/// A zone and a pool.
type Group = (Option<String>, Option<(&'static str, String)>);

impl Candidate {
    fn of(node: Node) -> Self {
        let meta: &Meta = node.meta();
        let pool = POOL_LABELS.into_iter().find_map(|key| Some((key, meta.label(key)?.to_owned())));
        let group = (meta.zone().map(str::to_owned), pool);
        let is_linux = meta.label("kubernetes.io/os").is_none_or(|os| os == "linux");
        let is_virtual = meta.is_virtual_node();
        let node = node.slim();
        let flaws = [(!is_linux, "not Linux"), (is_virtual, "virtual"), (node.leaving, "being removed")];
        Self { node, group, unfit: flaws.into_iter().find_map(|(has, flaw)| has.then_some(flaw)) }
    }
}

pub async fn select(api: &Api, args: &Args, needs_two: bool) -> Result<Selection, Failure> {
    let mut selection = asked_for(api, args).await?;
    let is_narrowed = args.selector.is_some() || !args.node.is_empty();
    if needs_two && is_narrowed && matches!(&selection.nodes[..], [only] if only.ready) {
        match api.list_as(NODE, Query::default(), Candidate::of).await {
            Ok(candidates) => selection.add_peer(candidates),
            Err(error) => {
                let why = Unread::of(&error, api, "list", "nodes", None).reason;
                selection.peerless =
                    Some(format!("nothing was sent across nodes; name a second with --node, as {why}"));
            }
        }
    }
    Ok(selection)
}

impl Selection {
    /// A worker if there is one, since the control plane may be fenced off on purpose.
    fn add_peer(&mut self, candidates: Vec<Candidate>) {
        let is_new = |it: &Candidate| self.nodes.iter().all(|node| node.name != it.node.name);
        let fit = candidates.into_iter().filter(|it| it.unfit.is_none() && it.node.ready && is_new(it));
        if let Some(peer) = fit.min_by_key(|it| matches!(it.group.1, Some((CONTROL_PLANE, _)))) {
            self.notes.push(format!("{} was added, as the other end of traffic across nodes", peer.node.name));
            self.nodes.push(peer.node);
        }
    }
}

async fn asked_for(api: &Api, args: &Args) -> Result<Selection, Failure> {
    match api.list_as(NODE, Query { labels: args.selector.clone(), ..Query::default() }, Candidate::of).await {
        Ok(candidates) => choose(candidates, args).map_err(Failure::Unknown),
        Err(error) if error.is_forbidden() && args.selector.is_none() && !args.node.is_empty() => {
            let named = |name: &String| model::Node { name: name.as_str().into(), ready: true, ..Default::default() };
            Ok(Selection {
                nodes: BTreeSet::from_iter(&args.node).into_iter().map(named).collect(),
                notes: Vec::new(),
                peerless: None,
            })
        }
        Err(mut error) => {
            if error.is_forbidden() {
                error.cause.push_str("; --node needs no such right");
            }
            Err(error.about("nodes", api))
        }
    }
}

fn choose(mut candidates: Vec<Candidate>, args: &Args) -> Result<Selection, String> {
    let among = args.selector.as_ref().map(|labels| format!(" with the labels {labels}")).unwrap_or_default();
    for name in &args.node {
        let candidate = candidates.iter().find(|it| it.node.name.as_str() == name);
        if let Some(flaw) = candidate.ok_or_else(|| format!("there is no node named {name}{among}"))?.unfit {
            return Err(format!("{name} cannot be tested: it is {flaw}"));
        }
    }
    candidates.retain(|it| args.node.is_empty() || args.node.iter().any(|name| it.node.name.as_str() == name));
    let (mut groups, mut unfit) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
    for Candidate { node, group, unfit: flaw } in candidates {
        match flaw {
            Some(flaw) => unfit.entry(flaw).or_default().push(node.name),
            None => groups.entry(group).or_default().push(node),
        }
    }
    let mut notes = Vec::from_iter(unfit.iter().map(|(flaw, names)| format!("left out as {flaw}: {}", list(names, 5))));
    let (all, group_count) = (groups.values().map(Vec::len).sum::<usize>(), groups.len());
    let most = if args.all_nodes || !args.node.is_empty() { all } else { MOST_NODES.max(group_count) };
    if all > most {
        // A node that is not Ready is in every sample, so that chance does not decide the verdict.
        for nodes in groups.values_mut() {
            fastrand::shuffle(nodes);
            nodes.sort_by_key(|node| !node.ready);
        }
        let groups = count(group_count, "group", "groups");
        notes.push(format!("a sample of {most} of {all} nodes, from {groups} by zone and pool; --all-nodes tests all"));
    }
    let (ready, unready): (Vec<_>, Vec<_>) = in_turns(groups.into_values()).into_iter().partition(|node| node.ready);
    let nodes = Vec::from_iter(ready.into_iter().take(most).chain(unready));
    if nodes.is_empty() {
        Err(format!("there is no Linux node{among} to test"))
    } else {
        Ok(Selection { nodes, notes, peerless: None })
    }
}

/// The first of each group, then the second of each, and so on.
fn in_turns<T>(groups: impl Iterator<Item = Vec<T>>) -> Vec<T> {
    let mut ranked = Vec::from_iter(groups.flat_map(|group| group.into_iter().enumerate()));
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, item)| item).collect()
}

/// Each item with its two neighbours on a ring, both ways. So a node's own fault spoils several pairs, and stands out.
pub fn pairs<T>(ring: &[T]) -> impl Iterator<Item = (&T, &T)> {
    let size = ring.len();
    let neighbours = move |own: usize| BTreeSet::from([(own + 1) % size, (own + size - 1) % size]);
    let of = move |own| neighbours(own).into_iter().filter(move |other| *other != own).map(move |other| (own, other));
    (0..size).flat_map(of).map(|(own, other)| (&ring[own], &ring[other]))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn node(name: &str, labels: &Value, ready: &str) -> Candidate {
        let status = json!({"conditions": [{"type": "Ready", "status": ready}]});
        let node = json!({"metadata": {"name": name, "labels": labels}, "status": status});
        Candidate::of(serde_json::from_value(node).unwrap())
    }

    fn cluster() -> Vec<Candidate> {
        let in_zone = |zone| json!({"topology.kubernetes.io/zone": zone, "karpenter.sh/nodepool": "main"});
        let many = (0..300).map(|number| node(&format!("n{number}"), &in_zone(["a", "b"][number % 2]), "True"));
        let odd = [
            node("far", &in_zone("c"), "True"),
            node("gpu", &json!({"topology.kubernetes.io/zone": "a", "karpenter.sh/nodepool": "gpu"}), "True"),
            node("down", &in_zone("a"), "Unknown"),
            node("win", &json!({"kubernetes.io/os": "windows"}), "True"),
        ];
        many.chain(odd).collect()
    }

    #[test]
    fn a_sample_has_every_zone_and_pool_and_says_what_it_leaves_out() {
        let args = Args { node: Vec::new(), selector: None, all_nodes: false };
        let Selection { nodes, notes, .. } = choose(cluster(), &args).unwrap();
        let names = Vec::from_iter(nodes.iter().map(|node| node.name.as_str()));
        assert_eq!(names.len(), MOST_NODES + 1);
        assert!(["far", "gpu", "down"].iter().all(|name| names.contains(name)), "{names:?}");
        assert_eq!(notes[0], "left out as not Linux: win");
        assert!(notes[1].starts_with("a sample of 20 of 303 nodes, from 4 groups"), "{notes:?}");

        let all = choose(cluster(), &Args { all_nodes: true, ..args }).unwrap();
        assert_eq!((all.nodes.len(), all.notes.len()), (303, 1));
    }

    #[test]
    fn a_named_node_must_be_there_and_fit() {
        let named = |name: &str| choose(cluster(), &Args { node: vec![name.into()], selector: None, all_nodes: false });
        assert_eq!(named("gpu").unwrap().nodes.len(), 1);
        assert_eq!(named("win").err().unwrap(), "win cannot be tested: it is not Linux");
        assert_eq!(named("w9").err().unwrap(), "there is no node named w9");
    }

    #[test]
    fn pairs_grow_linearly() {
        assert_eq!([0, 1, 2, 3, 1000].map(|size| pairs(&vec![(); size]).count()), [0, 0, 2, 6, 2000]);
    }
}
