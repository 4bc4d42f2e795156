//! From every node's findings to the cluster's causes. What several nodes say of one fault is joined into one.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use nodenet_core::model::{Finding, Scope, Severity};
use serde::Serialize;

use super::links::Link;
use super::report::NodeReport;
use super::zones;
use super::zones::Cut;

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

/// What a finding is counted under.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Heading<'a> {
    Id(&'a str),
    /// By its place in the list of cuts.
    Zones(usize),
    /// Nodes that many complain of in this way.
    Suspects(Link),
}

struct NodeFinding<'a> {
    node: &'a NodeReport,
    finding: &'a Finding,
    /// `None` while it stands for itself.
    joined_to: Option<Heading<'a>>,
    /// It adds nothing to its cause but a node that suffers.
    is_echo: bool,
}

impl<'a> NodeFinding<'a> {
    /// What it complains of in the node that is its subject, unless it has been joined to a cause already.
    fn complaint(&self) -> Option<Link> {
        complaint_in(self.finding).filter(|_| self.joined_to.is_none())
    }

    /// It tells how other nodes answer, and not why.
    fn is_symptom(&self) -> bool {
        Link::of_symptom(&self.finding.id).is_some()
    }

    fn join(&mut self, heading: Heading<'a>, is_echo: bool) {
        (self.joined_to, self.is_echo) = (Some(heading), is_echo);
    }
}

fn complaint_in(finding: &Finding) -> Option<Link> {
    let link = match finding.id.as_str() {
        "apiserver-unreachable" => Some(Link::Lost),
        "dns-replica-failing" | "dns-port-blocked" => Some(Link::PodsLost),
        id => Link::of_symptom(id),
    };
    link.filter(|_| !finding.subject.is_empty())
}

/// Whether it tells how the node that is its subject answers.
pub fn is_complaint(finding: &Finding) -> bool {
    complaint_in(finding).is_some()
}

/// Whether a node's own fault would do what another node, `by`, complains of in it.
pub fn accounts_for(fault: &Finding, by: &str, complaint: &Finding) -> bool {
    Link::by(fault).zip(complaint_in(complaint)).is_some_and(|(harm, link)| harm.includes(link))
        && !is_complaint(fault)
        && (fault.subject.is_empty() || fault.subject == by)
        && (fault.family.is_empty() || fault.family == complaint.family)
}

/// Worst and widest first.
pub fn of(nodes: &[NodeReport], zone_of: &BTreeMap<&str, &str>) -> Vec<ClusterFinding> {
    let each = nodes.iter().flat_map(|node| node.findings.iter().map(move |finding| (node, finding)));
    let mut all: Vec<_> =
        each.map(|(node, finding)| NodeFinding { node, finding, joined_to: None, is_echo: false }).collect();
    all.sort_by_key(|said| (said.finding.severity, said.finding.since));

    // A named cause says most, and a cut between zones says more than that some node reaches none of its peers.
    join_to_own_faults(&mut all, |own| !own.is_symptom());
    let cuts = zones::cuts(nodes, zone_of);
    join_across_zones(&mut all, &cuts, zone_of);
    join_to_own_faults(&mut all, |own| own.is_symptom() && own.finding.subject.is_empty());
    join_by_suspect(&mut all, nodes);

    let mut by_heading: BTreeMap<Heading, Vec<&NodeFinding>> = BTreeMap::new();
    for said in &all {
        by_heading.entry(said.joined_to.unwrap_or(Heading::Id(&said.finding.id))).or_default().push(said);
    }
    let mut causes: Vec<_> =
        by_heading.into_iter().filter_map(|(heading, said)| cause(heading, &said, &cuts)).collect();
    // What a node suffers from another node comes after that node's own fault, however many suffer it.
    let names: BTreeSet<_> = nodes.iter().map(|node| &node.node).collect();
    let blames_a_node = |cause: &ClusterFinding| {
        cause.witness.is_some() && cause.subjects.iter().any(|subject| names.contains(subject))
    };
    causes.sort_by_cached_key(|cause| (cause.severity, blames_a_node(cause), Reverse(cause.nodes.len())));
    causes
}

/// Files complaints of a node under that node's own finding, where it would do what they complain of.
fn join_to_own_faults(all: &mut [NodeFinding], may_be_a_cause: impl Fn(&NodeFinding) -> bool) {
    let mut faults: BTreeMap<&str, Vec<&Finding>> = BTreeMap::new();
    for own in all.iter().filter(|own| own.joined_to.is_none() && may_be_a_cause(own)) {
        faults.entry(&own.node.node).or_default().push(own.finding);
    }
    for said in all.iter_mut().filter(|said| said.complaint().is_some()) {
        let mut there = faults.get(&*said.finding.subject).into_iter().flatten();
        if let Some(&fault) = there.find(|fault| accounts_for(fault, &said.node.node, said.finding)) {
            said.join(Heading::Id(&fault.id), true);
        }
    }
}

fn join_across_zones(all: &mut [NodeFinding], cuts: &[Cut], zone_of: &BTreeMap<&str, &str>) {
    for (index, cut) in cuts.iter().enumerate() {
        let crosses = |said: &NodeFinding, peer: &str| {
            zone_of.get(&*said.node.node).zip(zone_of.get(peer)).is_some_and(|(one, other)| cut.parts(one, other))
        };
        let belongs = |said: &NodeFinding| match (said.complaint(), Link::of_symptom(&said.finding.id)) {
            (Some(link), _) => link.class() == cut.link && crosses(said, &said.finding.subject),
            // A node whose peers are all in the other zone takes the fault for its own.
            (None, Some(link)) if said.joined_to.is_none() && link.class() == cut.link => {
                let mut bad = said.node.peers.iter().filter(|(_, link)| link.class() == cut.link).peekable();
                bad.peek().is_some() && bad.all(|(peer, _)| crosses(said, peer))
            }
            _ => false,
        };
        if all.iter().any(|said| said.is_symptom() && belongs(said)) {
            for said in all.iter_mut().filter(|said| belongs(said)) {
                said.join(Heading::Zones(index), !said.is_symptom());
            }
        }
    }
}

/// Joins the complaints of a node that names no cause itself, if more of the nodes that probe it complain than not.
fn join_by_suspect(all: &mut [NodeFinding], nodes: &[NodeReport]) {
    let mut accusers: BTreeMap<(&str, Link), BTreeSet<&str>> = BTreeMap::new();
    for said in all.iter().filter(|said| said.is_symptom()) {
        let (node, finding) = (said.node, said.finding);
        if let Some(link) = said.complaint() {
            accusers.entry((&finding.subject, link.class())).or_default().insert(&node.node);
        }
    }
    let mut content: BTreeMap<&str, usize> = BTreeMap::new();
    for (peer, _) in nodes.iter().flat_map(|node| &node.peers).filter(|(_, link)| **link == Link::Works) {
        *content.entry(peer).or_default() += 1;
    }
    accusers.retain(|(suspect, _), accusers| accusers.len() > content.get(suspect).copied().unwrap_or(0).max(1));
    // Nodes that all complain of each other single none out.
    let count = |node: &str, link| accusers.get(&(node, link)).map_or(0, BTreeSet::len);
    let stands_out =
        |node: &str, link| accusers.get(&(node, link)).is_some_and(|by| by.iter().any(|it| count(it, link) == 0));
    for said in all {
        let Some(link) = said.complaint().map(Link::class) else { continue };
        if stands_out(&said.finding.subject, link) {
            said.join(Heading::Suspects(link), !said.is_symptom());
        } else if stands_out(&said.node.node, link) {
            // The suspect sees the same fault from its own side.
            said.join(Heading::Suspects(link), true);
        }
    }
}

fn cause(heading: Heading, all: &[&NodeFinding], cuts: &[Cut]) -> Option<ClusterFinding> {
    let own = || all.iter().filter(|said| !said.is_echo);
    let first = own().next()?;
    let nodes: BTreeSet<_> = own().map(|said| said.node.node.clone()).collect();
    let subjects = own().map(|said| &said.finding.subject).filter(|subject| !subject.is_empty());
    let mut cause = ClusterFinding {
        id: first.finding.id.clone(),
        severity: all.iter().map(|said| said.finding.severity).min()?,
        scope: first.finding.scope,
        since: all.iter().map(|said| said.finding.since).min()?,
        subjects: subjects.map(String::from).collect(),
        suspects: BTreeSet::new(),
        zones: Vec::new(),
        affected: all.iter().map(|said| &said.node.node).filter(|node| !nodes.contains(*node)).cloned().collect(),
        nodes,
        explains: all.iter().map(|said| &said.finding.id).filter(|id| **id != first.finding.id).cloned().collect(),
        witness: Some(first.node.node.clone()),
        example: first.finding.clone(),
    };
    match heading {
        Heading::Id(_) => {}
        Heading::Suspects(_) => {
            cause.affected.retain(|node| !cause.subjects.contains(node));
            cause.suspects = cause.subjects.clone();
        }
        Heading::Zones(index) => {
            let cut = cuts.get(index)?;
            cause.example = cut.describe(&first.node.node, first.finding);
            (cause.scope, cause.witness, cause.zones) = (Scope::Cluster, None, cut.zones());
        }
    }
    Some(cause)
}
