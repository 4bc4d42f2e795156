//! Which findings, on any number of nodes, are one fault.
//!
//! `nodenet history` gives it spells that begin and end. `nodenet cluster` gives it those that are open now.

mod causes;
mod entry;
mod groups;
mod harm;
mod repeats;
mod suspects;
mod time;
mod zones;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use self::entry::{Entry, Placement};
pub(crate) use self::groups::Groups;
pub use self::harm::{complaint_of, harm_to_peers, is_of_mesh, unreached_peer};
pub use self::time::{LONGEST_LAG, PROMPT};
pub use self::zones::{Cut, Share};
use crate::model::{Finding, Node, Reachability};

#[derive(Debug, Clone, Copy)]
pub struct TimedFinding<'a> {
    pub node: &'a str,
    pub finding: &'a Finding,
    /// As in a finding. `None` where it is not known of this very time.
    pub family: Option<&'a str>,
    pub start: Timestamp,
    /// `None` while it is open.
    pub end: Option<Timestamp>,
}

impl<'a> TimedFinding<'a> {
    pub fn open(node: &'a str, finding: &'a Finding) -> Self {
        Self { node, finding, family: Some(&finding.family), start: finding.since, end: None }
    }
}

/// What is known of the nodes beside their findings. Either part may be empty.
pub struct Topology<'a> {
    /// By node.
    pub zones: BTreeMap<&'a str, &'a str>,
    /// What the mesh's probes show now, by the node that sends them and its peer.
    pub links: BTreeMap<(&'a str, &'a str), Reachability>,
}

impl<'a> Topology<'a> {
    /// With their zones, and no links.
    pub fn of(nodes: &'a [Node]) -> Self {
        let zones = nodes.iter().filter_map(|node| Some((&*node.name, node.zone.as_deref()?))).collect();
        Self { zones, links: BTreeMap::new() }
    }
}

/// Its findings are given by their places in the list that was correlated.
#[derive(Debug, PartialEq)]
pub struct Fault {
    /// Those that report it, and first the one that says most. Never empty.
    pub reports: Vec<usize>,
    /// Those that add only a node that suffers from it.
    pub symptoms: Vec<usize>,
    pub blame: Blame,
    /// The node that several of its reports complain of, where the others are that node's own.
    pub accused: Option<String>,
}

#[derive(Debug, PartialEq)]
pub enum Blame {
    /// Where its findings say.
    AsReported,
    /// At nodes that many complain of in this way, and that name no cause themselves.
    Suspects(BTreeSet<String>, Reachability),
    BetweenZones(Cut),
}

/// Each finding is in exactly one fault. Faults come in the order of their first findings in the list.
pub fn correlate(findings: &[TimedFinding], topology: &Topology) -> Vec<Fault> {
    let mut entries: Vec<Entry> = findings.iter().enumerate().map(Entry::new).collect();
    let mut groups = Groups::new(entries.len());

    // A named cause says most, and a cut between zones says more than that some node reaches none of its peers.
    causes::join_to_named_causes(&mut entries, &mut groups);
    let cuts = zones::join_across_cuts(&mut entries, &mut groups, topology);
    causes::join_to_isolated_nodes(&mut entries, &mut groups);
    causes::join_to_coinciding_causes(&mut entries, &mut groups);
    suspects::join_by_suspect(&mut entries, &mut groups, topology);
    repeats::join_alike(&entries, &mut groups);
    repeats::join_mutual(&entries, &mut groups);
    repeats::join_slow_to_lossy(&entries, &mut groups);

    let mut by_group: BTreeMap<usize, Vec<&Entry>> = BTreeMap::new();
    entries.iter().for_each(|entry| by_group.entry(groups.of(entry.index)).or_default().push(entry));
    by_group.into_values().map(|entries| fault(entries, &cuts)).collect()
}

fn fault(entries: Vec<&Entry>, cuts: &[Cut]) -> Fault {
    let own_cuts = entries.iter().filter_map(|entry| match entry.placement {
        Placement::Cut(index) => cuts.get(index),
        _ => None,
    });
    let blame = match own_cuts.max_by_key(|cut| cut.across.bad) {
        Some(widest) => Blame::BetweenZones(widest.clone()),
        None => suspects::blame(&entries),
    };
    let is_symptom = |entry: &&Entry| match (entry.placement, &blame) {
        (Placement::Explained | Placement::Replaced, _) => true,
        (_, Blame::AsReported) => false,
        (_, Blame::Suspects(nodes, _)) => !entry.is_of_mesh() || !nodes.contains(entry.subject()),
        (_, Blame::BetweenZones(_)) => !entry.is_of_mesh(),
    };
    let (mut symptoms, mut reports): (Vec<&Entry>, Vec<&Entry>) = entries.into_iter().partition(is_symptom);
    // Records from outside may claim to explain each other.
    if reports.is_empty() {
        std::mem::swap(&mut reports, &mut symptoms);
    }
    let mut accusers: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for entry in reports.iter().filter(|entry| entry.complaint.is_some()) {
        accusers.entry(entry.subject()).or_default().insert(entry.node);
    }
    reports.sort_by_key(|entry| {
        (entry.complaint.map(|_| Reverse(accusers.get(entry.subject()).map(BTreeSet::len))), entry.start)
    });
    let is_party_to_all = |node: &&str| {
        accusers.iter().all(|(accused, by)| if accused == node { by.len() > 1 } else { by.iter().all(|it| it == node) })
    };
    let lead = reports.first().filter(|lead| lead.complaint.is_some());
    let accused = lead.map(|lead| lead.subject()).filter(is_party_to_all).map(String::from);
    let indexes = |entries: Vec<&Entry>| entries.iter().map(|entry| entry.index).collect();
    Fault { reports: indexes(reports), symptoms: indexes(symptoms), blame, accused }
}
