//! From lost probes to the fewest faults that explain them.

use std::collections::{BTreeMap, BTreeSet};

use nodenet_core::analysis::path::{Class, Crossing, Path, PathObservation, Step, locate};
use nodenet_core::model::{Family, Flows, Hop, Machine, Protocol, Uptime, Vantage};
use nodenet_core::prose::list;

use super::tally::{Fault, Nodes};
use super::trial::{Outcome, Trial, Tried, Via};

/// Enough to ask the agents about.
const MOST_WITNESSES: usize = 8;

/// Failed trials, and the nodes that are to blame for them.
struct Blame<'a> {
    nodes: Nodes,
    /// Such as " to its pods".
    way: String,
    lost: Vec<&'a Tried>,
}

/// For trials whose other end is known to work.
pub fn at_senders(tried: &[Tried]) -> Vec<Fault> {
    at_one_end(tried, |trial| &trial.from.node)
}

pub fn at_receivers(tried: &[Tried]) -> Vec<Fault> {
    at_one_end(tried, |trial| &trial.to.as_ref().unwrap_or(&trial.from).node)
}

fn at_one_end(tried: &[Tried], end: fn(&Trial) -> &String) -> Vec<Fault> {
    faults(tried, |alike| {
        let lost = Vec::from_iter(alike.iter().copied().filter(|it| it.failure().is_some()));
        let nodes = lost.iter().map(|it| end(&it.trial).clone()).collect();
        vec![Blame { nodes, way: String::new(), lost }]
    })
}

/// For trials between nodes, which either end or the network between them may lose.
pub fn on_paths(tried: &[Tried]) -> Vec<Fault> {
    let found = faults(tried, by_tomography);
    // Random loss spares some trials, which then seem to clear the node that the others all share.
    let lost = Vec::from_iter(tried.iter().filter(|it| it.failure().is_some()));
    match shared_nodes(&lost) {
        shared if shared.len() == 1 && found.len() > 1 => Vec::from_iter(Blame::new(shared, lost).fault()),
        _ => found,
    }
}

/// A node port may pass a trial on to another node. If only such trials fail, and at every entry, that node loses them.
pub fn on_node_ports(tried: &[Tried]) -> Vec<Fault> {
    let entries =
        |its: &[&Tried]| Nodes::from_iter(its.iter().filter_map(|it| Some(it.trial.to.as_ref()?.node.clone())));
    let passed_on = Vec::from_iter(tried.iter().filter(|it| it.trial.backend.is_some()));
    let lost = Vec::from_iter(tried.iter().filter(|it| it.failure().is_some()));
    let backends: Option<Nodes> = lost.iter().map(|it| Some(it.trial.backend.as_ref()?.node.clone())).collect();
    let failing = entries(&lost);
    let Some(mut nodes) = backends.filter(|_| failing == entries(&passed_on)) else { return on_paths(tried) };
    // A single entry is as suspect as the backend.
    if failing.len() == 1 {
        nodes.extend(failing);
    }
    Vec::from_iter(Blame { nodes, way: ", when another node passes them on to the pod".into(), lost }.fault())
}

fn shared_nodes(lost: &[&Tried]) -> Nodes {
    let ends = lost.iter().map(|it| Nodes::from_iter(it.trial.nodes().cloned()));
    ends.reduce(|shared, own| &shared & &own).unwrap_or_default()
}

/// Each kind of trial is located by itself, in each family. Then those with the same blame are told as one.
fn faults<'a>(tried: &'a [Tried], blame: impl Fn(&[&'a Tried]) -> Vec<Blame<'a>>) -> Vec<Fault> {
    let mut kinds: BTreeMap<_, Vec<&Tried>> = BTreeMap::new();
    for it in tried.iter().filter(|it| !matches!(it.outcome, Outcome::Unknown(_))) {
        kinds.entry((&it.trial.what, it.trial.family())).or_default().push(it);
    }
    let mut merged: BTreeMap<_, Vec<&Tried>> = BTreeMap::new();
    for Blame { nodes, way, lost } in kinds.values().flat_map(|alike| blame(alike)) {
        merged.entry((nodes, way)).or_default().extend(lost);
    }
    merged.into_iter().filter_map(|((nodes, way), lost)| Blame { nodes, way, lost }.fault()).collect()
}

pub fn both(words: BTreeSet<String>) -> String {
    Vec::from_iter(words).join(" and ")
}

/// The engine's hops are one node's view. Across nodes, each node's pods are far pods, and each end is a backend.
fn path(trial: &Trial) -> Path {
    let (from, to) = (&trial.from, trial.to.as_ref().unwrap_or(&trial.from));
    let pods = |node: &str| Hop::FarPods(Machine::node(node));
    let mut hops = vec![Hop::Backend(from.client.addresses[0]), pods(&from.node)];
    if !trial.stays_on_its_node() {
        hops.extend([Hop::PodNetwork, pods(&to.node)]);
    }
    hops.push(Hop::Backend(to.server.addresses[0]));
    // A bridge may carry it, past whatever stops the node's other traffic.
    let crossing = if trial.stays_on_its_node() { Crossing::Maybe } else { Crossing::Sure };
    // Only like trials are compared, so any one class will do for them all.
    let class =
        Class { family: Family::Ipv4, vantage: Vantage::Pod, transport: Protocol::Tcp, port: None, large: false };
    Path { class, steps: hops.into_iter().map(|hop| Step { hop, crossing, wrapped: false }).collect() }
}

fn by_tomography<'a>(alike: &[&'a Tried]) -> Vec<Blame<'a>> {
    // With nothing that arrives, no node stands out.
    let nodes = Nodes::from_iter(alike.iter().flat_map(|it| it.trial.nodes().cloned()));
    let has_one_within = alike.iter().any(|it| it.trial.stays_on_its_node());
    if nodes.len() > 1 && has_one_within && alike.iter().all(|it| it.failure().is_some()) {
        return vec![Blame { nodes, way: " on every path, also within a node".into(), lost: alike.to_vec() }];
    }
    let paths = Vec::from_iter(alike.iter().map(|it| [path(&it.trial)]));
    let observations = Vec::from_iter(alike.iter().zip(&paths).map(|(it, paths)| PathObservation {
        paths,
        arrived_at: it.failure().is_none().then_some(Uptime(1)),
        lost_since: it.failure().map(|_| Uptime(0)),
        lost_in_a_row: 1,
    }));
    let mut left = Vec::from_iter(alike.iter().copied().zip(&paths).filter(|(it, _)| it.failure().is_some()));
    let mut blames = Vec::new();
    for suspect in locate(&observations) {
        let hops = BTreeSet::from_iter(suspect.candidates.iter().map(|candidate| &candidate.hop));
        let crosses = |path: &Path| hops.iter().any(|hop| path.crossing(hop, Flows::ALL).is_some());
        let lost = Vec::from_iter(left.extract_if(.., |(_, [path])| crosses(path)).map(|(it, _)| it));
        let nodes = lost.iter().flat_map(|it| suspected_ends(&it.trial, &hops)).collect();
        blames.push(Blame::new(nodes, lost));
    }
    // What is left shares no hop that nothing else has got past.
    let (within, between): (Vec<_>, Vec<_>) =
        left.iter().map(|(it, _)| *it).partition(|it| it.trial.stays_on_its_node());
    for lost in [within, between] {
        let all = Nodes::from_iter(lost.iter().flat_map(|it| it.trial.nodes().cloned()));
        let shared = shared_nodes(&lost);
        blames.push(Blame::new(if shared.is_empty() { all } else { shared }, lost));
    }
    blames
}

fn suspected_ends(trial: &Trial, hops: &BTreeSet<&Hop>) -> Vec<String> {
    let (from, to) = (&trial.from, trial.to.as_ref().unwrap_or(&trial.from));
    let has = |node: &str, address| {
        [Hop::PodNetwork, Hop::FarPods(Machine::node(node)), Hop::Backend(address)].iter().any(|hop| hops.contains(hop))
    };
    let has_receiver = has(&to.node, to.server.addresses[0]);
    // The sender is known to reach that node's pods, so where both would explain it, the port is closed.
    let has_sender = has(&from.node, from.client.addresses[0]) && !(has_receiver && trial.via == Via::NodePort);
    [(has_sender, from), (has_receiver, to)]
        .into_iter()
        .filter(|(has, _)| *has)
        .map(|(_, it)| it.node.clone())
        .collect()
}

impl<'a> Blame<'a> {
    fn new(nodes: Nodes, lost: Vec<&'a Tried>) -> Self {
        let across = || lost.iter().map(|it| &it.trial).filter(|trial| !trial.stays_on_its_node());
        let sends = across().any(|trial| nodes.contains(&trial.from.node));
        let receives = across().any(|trial| trial.nodes().skip(1).any(|node| nodes.contains(node)));
        let way = match (sends, receives) {
            (false, false) => " between pods on the same node".into(),
            (false, true) => " from other nodes".into(),
            (true, false) => " to other nodes".into(),
            (true, true) if nodes.len() == 1 => " to and from other nodes".into(),
            (true, true) if nodes.len() == 2 => format!(" between {}", both(nodes.clone())),
            (true, true) if across().count() >= 2 * nodes.len() - 2 => " between these nodes".into(),
            (true, true) => {
                let pairs = across().map(|trial| Vec::from_iter(trial.nodes().cloned()).join(" to "));
                format!(" from {}", list(pairs, 3))
            }
        };
        Self { nodes, way, lost }
    }

    fn fault(self) -> Option<Fault> {
        let Self { nodes, way, lost } = self;
        let fate = lost.last()?.failure()?;
        let whats = both(lost.iter().map(|it| it.trial.what.clone()).collect());
        let families = both(lost.iter().filter_map(|it| Some(it.trial.family()?.to_string())).collect());
        let over = if families.is_empty() { families } else { format!(" ({families})") };
        let spread = lost.iter().step_by(lost.len().div_ceil(MOST_WITNESSES));
        Some(Fault::new(nodes, format!("{whats}{way}{over}: {fate}"), spread.map(|it| it.trial.clone()).collect()))
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;
    use std::time::Duration;

    use super::super::nodes::pairs;
    use super::super::trial::{Site, TestPod};
    use super::super::wire::Probe;
    use super::*;

    fn site(number: usize) -> Rc<Site> {
        let pod = |host| TestPod { name: String::new(), addresses: vec![[10, 0, number as u8, host].into()] };
        Rc::new(Site { node: format!("n{number}"), number, node_addresses: Vec::new(), client: pod(2), server: pod(3) })
    }

    fn located(size: usize, via: Via, is_lost: impl Fn(usize, usize) -> bool) -> Vec<String> {
        let sites = Vec::from_iter((0..size).map(site));
        let own = sites.iter().map(|site| (site, site)).filter(|_| via == Via::Pod);
        let trials = pairs(&sites).chain(own).flat_map(|(from, to)| {
            let probe = |address| Probe::reaches(address, &to.server, Duration::ZERO);
            Trial::each(from, Some(to), (via, "TCP"), (&to.server.addresses, 80), probe)
        });
        let tried = Vec::from_iter(trials.map(|trial| {
            let is_lost = is_lost(trial.from.number, trial.to.as_ref().unwrap().number);
            Tried {
                trial,
                outcome: if is_lost { Outcome::Failed("lost".into()) } else { Outcome::Passed(Duration::ZERO) },
            }
        }));
        let told = |fault: &Fault| format!("{}:{}", list(&fault.nodes, 3), &fault.cause[3..fault.cause.len() - 13]);
        on_paths(&tried).iter().map(told).collect()
    }

    #[test]
    fn one_nodes_fault_is_told_once_at_that_node() {
        for size in [3, 4, 200] {
            let located = |is_lost: fn(usize, usize) -> bool| located(size, Via::Pod, is_lost);
            assert!(located(|_, _| false).is_empty());
            assert_eq!(located(|from, to| from == 1 || to == 1), ["n1: to and from other nodes"]);
            assert_eq!(located(|from, to| (from == 1) != (to == 1)), ["n1: to and from other nodes"]);
            assert_eq!(located(|from, to| to == 1 && from != 1), ["n1: from other nodes"]);
            assert_eq!(located(|from, _| from == 1), ["n1: to other nodes"]);
            assert_eq!(located(|from, to| from == 1 && to == 1), ["n1: between pods on the same node"]);
            assert_eq!(located(|from, to| from + to == 1), ["n0, n1: between n0 and n1"]);
        }
    }

    #[test]
    fn two_nodes_are_two_faults_and_the_whole_network_is_one() {
        let is_broken = |node| node == 1 || node == 5;
        let told = located(9, Via::Pod, |from, to| is_broken(from) || is_broken(to));
        assert_eq!(told, ["n1: to and from other nodes", "n5: to and from other nodes"]);
        assert_eq!(located(200, Via::Pod, |from, to| from != to), ["n0, n1, n10 and 197 more: between these nodes"]);
        assert_eq!(located(3, Via::Pod, |_, _| true), ["n0, n1, n2: on every path, also within a node"]);
    }

    #[test]
    fn what_every_entry_passes_on_in_vain_is_the_backends_fault() {
        let sites = Vec::from_iter((0..4).map(site));
        let blamed = |is_lost: fn(usize) -> bool| {
            let tried = pairs(&sites).flat_map(|(from, to)| {
                let probe = |address| Probe::reaches(address, &to.server, Duration::ZERO);
                let each = Trial::each(from, Some(to), (Via::NodePort, "TCP"), (&to.server.addresses, 80), probe);
                let backend = (to.number != 0).then_some(&sites[0]);
                each.into_iter().map(move |trial| Tried {
                    trial: Trial { backend: backend.cloned(), ..trial },
                    outcome: if is_lost(to.number) {
                        Outcome::Failed("lost".into())
                    } else {
                        Outcome::Passed(Duration::ZERO)
                    },
                })
            });
            Vec::from_iter(on_node_ports(&Vec::from_iter(tried)).into_iter().flat_map(|fault| fault.nodes))
        };
        assert_eq!(blamed(|entry| entry != 0), ["n0"]);
        assert_eq!(blamed(|entry| entry == 2), ["n2"]);
    }

    #[test]
    fn a_closed_node_port_is_its_own_nodes_even_among_two() {
        assert_eq!(located(2, Via::NodePort, |_, to| to == 1), ["n1: from other nodes"]);
        assert_eq!(located(3, Via::NodePort, |from, _| from == 1), ["n1: to other nodes"]);
    }
}
