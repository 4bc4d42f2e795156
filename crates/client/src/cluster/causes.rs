//! The cluster's causes: the faults that are open now, with those of one sort told once.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use nodenet_core::correlate::{Blame, Fault, TimedFinding, Topology, correlate};
use nodenet_core::model::{Finding, Reachability, Scope, Severity};
use serde::Serialize;

use super::report::NodeReport;
use super::zones;

#[derive(Clone, Serialize)]
pub struct ClusterFinding {
    pub id: String,
    pub severity: Severity,
    scope: Scope,
    pub since: Timestamp,
    /// The nodes that report it.
    pub nodes: BTreeSet<String>,
    pub subjects: BTreeSet<String>,
    /// The nodes that many complain of, and that name no cause themselves.
    pub suspects: BTreeSet<String>,
    /// The zones between which it lies.
    pub zones: Vec<String>,
    /// Other nodes, which only suffer from it.
    pub affected: BTreeSet<String>,
    /// The ids of the findings that were joined to it.
    pub explains: BTreeSet<String>,
    /// The node whose finding is `example`, unless that is the cluster's own word.
    #[serde(skip)]
    pub witness: Option<String>,
    /// The worst and earliest of its findings.
    #[serde(skip)]
    pub example: Finding,
}

/// What a fault is told under.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Heading<'a> {
    Id(&'a str),
    Zones(Reachability, Vec<String>),
    Suspects(Reachability),
}

/// Worst and widest first.
pub fn of<'a>(nodes: &'a [NodeReport], mut topology: Topology<'a>) -> Vec<ClusterFinding> {
    let mut open = Vec::new();
    for NodeReport { node, findings, peers, .. } in nodes {
        open.extend(findings.iter().map(|finding| TimedFinding::open(node, finding)));
        topology.links.extend(peers.iter().map(|(peer, link)| ((node.as_str(), peer.as_str()), *link)));
    }
    let mut by_heading: BTreeMap<Heading, Vec<Fault>> = BTreeMap::new();
    for fault in correlate(&open, &topology) {
        let heading = match &fault.blame {
            Blame::AsReported => Heading::Id(&open[fault.reports[0]].finding.id),
            Blame::BetweenZones(cut) => Heading::Zones(cut.class, cut.zones()),
            Blame::Suspects(_, class) => Heading::Suspects(*class),
        };
        by_heading.entry(heading).or_default().push(fault);
    }
    let mut causes: Vec<_> = by_heading.values().filter_map(|faults| merge(faults, &open)).collect();
    // What a node suffers from another node comes after that node's own fault, however many suffer it.
    let names: BTreeSet<_> = nodes.iter().map(|node| &node.node).collect();
    let blames_a_node = |cause: &ClusterFinding| {
        cause.witness.is_some() && cause.subjects.iter().any(|subject| names.contains(subject))
    };
    causes.sort_by_cached_key(|cause| (cause.severity, blames_a_node(cause), Reverse(cause.nodes.len())));
    causes
}

fn merge(faults: &[Fault], open: &[TimedFinding]) -> Option<ClusterFinding> {
    let reports = || faults.iter().flat_map(|fault| &fault.reports).map(|index| &open[*index]);
    let all = || reports().chain(faults.iter().flat_map(|fault| &fault.symptoms).map(|index| &open[*index]));
    let first = reports().min_by_key(|it| (it.finding.severity, it.start, it.node, &it.finding.subject))?;
    let nodes: BTreeSet<String> = reports().map(|it| it.node.into()).collect();
    let subjects = reports().map(|it| &it.finding.subject).filter(|subject| !subject.is_empty());
    let mut cause = ClusterFinding {
        id: first.finding.id.clone(),
        severity: all().map(|it| it.finding.severity).min()?,
        scope: first.finding.scope,
        since: all().map(|it| it.start).min()?,
        subjects: subjects.map(String::from).collect(),
        suspects: BTreeSet::new(),
        zones: Vec::new(),
        affected: all().map(|it| it.node).filter(|node| !nodes.contains(*node)).map(String::from).collect(),
        nodes,
        explains: all().map(|it| &it.finding.id).filter(|id| **id != first.finding.id).cloned().collect(),
        witness: Some(first.node.into()),
        example: first.finding.clone(),
    };
    for fault in faults {
        match &fault.blame {
            Blame::AsReported => {}
            Blame::Suspects(suspects, _) => cause.suspects.extend(suspects.iter().cloned()),
            Blame::BetweenZones(cut) => {
                cause.example = zones::describe(cut, first.node, first.finding);
                (cause.scope, cause.witness, cause.zones) = (Scope::Cluster, None, cut.zones());
            }
        }
    }
    cause.affected.retain(|node| !cause.suspects.contains(node));
    Some(cause)
}
