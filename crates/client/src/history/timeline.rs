//! Joining the nodes' records into the cluster's incidents. `-o json` prints this, so field names are public.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use nodenet_core::model::{Difference, Finding, Incident, IncidentList, Name, Part, REPORT_SCHEMA, Scope, Severity};
use serde::Serialize;

use crate::cluster::{accounts_for, is_complaint};
use crate::fleet::Unreached;

/// Nodes notice one fault at different times, and their clocks differ.
const SLACK: SignedDuration = SignedDuration::from_secs(30);
/// The same fault of their own on two nodes is one incident if it began this close together, as in a rollout.
const TOGETHER: SignedDuration = SignedDuration::from_mins(5);

/// By node.
pub type IncidentLists = BTreeMap<String, Result<IncidentList, Unreached>>;

#[derive(Serialize)]
pub struct Timeline {
    schema: u32,
    pub since: Option<Timestamp>,
    /// Every node gave its records.
    pub complete: bool,
    /// Oldest first.
    pub incidents: Vec<ClusterIncident>,
    pub nodes: Vec<Node>,
}

#[derive(Serialize)]
pub struct Node {
    pub node: String,
    #[serde(flatten)]
    pub gap: Option<Unreached>,
    pub notes: Vec<String>,
}

/// One fault, as every node felt it. Its id, finding and differences are those of the record that says most of its cause.
#[derive(Serialize)]
pub struct ClusterIncident {
    pub id: String,
    /// Where it began, then the others as they came.
    pub nodes: Vec<String>,
    pub start: Timestamp,
    pub end: Option<Timestamp>,
    pub severity: Severity,
    pub finding: Finding,
    pub last_healthy: Option<Timestamp>,
    pub differences: Vec<Difference>,
    /// That record first.
    pub records: Vec<Incident>,
}

impl Timeline {
    pub fn of(heard: IncidentLists, since: Option<Timestamp>) -> Self {
        let (mut records, mut nodes) = (Vec::new(), Vec::new());
        for (node, answer) in heard {
            let (list, gap) = answer.map_or_else(|gap| (IncidentList::default(), Some(gap)), |list| (list, None));
            let recent = list.incidents.into_iter().filter(|it| since.is_none_or(|since| it.lasted_until(since)));
            records.extend(recent.map(|record| Incident { node: node.as_str().into(), ..record }));
            nodes.push(Node { node, gap, notes: list.notes.iter().map(String::from).collect() });
        }
        let complete = nodes.iter().all(|node| node.gap.is_none());
        Self { schema: REPORT_SCHEMA, since, complete, incidents: join(records), nodes }
    }
}

/// Sets of records, by their places in the list.
struct Groups(Vec<usize>);

impl Groups {
    fn of(&mut self, mut record: usize) -> usize {
        while self.0[record] != record {
            self.0[record] = self.0[self.0[record]];
            record = self.0[record];
        }
        record
    }

    fn join(&mut self, one: usize, other: usize) {
        let (one, other) = (self.of(one), self.of(other));
        self.0[one.max(other)] = one.min(other);
    }
}

fn reaches(end: Option<Timestamp>, time: Timestamp) -> bool {
    end.is_none_or(|end| time.duration_since(end) <= SLACK)
}

fn overlap(one: &Incident, other: &Incident) -> bool {
    reaches(one.end, other.start) && reaches(other.end, one.start)
}

fn join(mut records: Vec<Incident>) -> Vec<ClusterIncident> {
    records.sort_by_key(|record| record.start);
    let mut groups = Groups((0..records.len()).collect());
    join_alike(&records, &mut groups);
    let symptoms = join_to_causes(&records, &mut groups);
    let mut joined: BTreeMap<usize, Vec<(bool, Incident)>> = BTreeMap::new();
    for (index, record) in records.into_iter().enumerate() {
        joined.entry(groups.of(index)).or_default().push((symptoms.contains(&index), record));
    }
    joined.into_values().filter_map(ClusterIncident::of).collect()
}

/// Joins the records that say the same at the same time.
fn join_alike(records: &[Incident], groups: &mut Groups) {
    // The latest of each sort, and when the last of those that were joined to it ends.
    let mut latest: BTreeMap<(&str, &str), (usize, Option<Timestamp>)> = BTreeMap::new();
    for (index, Incident { finding, start, end, .. }) in records.iter().enumerate() {
        let is_shared = finding.scope == Scope::Cluster || is_complaint(finding);
        let sort = (&*finding.id, &*finding.subject);
        let goes_on = |(before, until): &(usize, Option<Timestamp>)| {
            reaches(*until, *start) && (is_shared || start.duration_since(records[*before].start) <= TOGETHER)
        };
        let mut until = *end;
        if let Some((before, earlier)) = latest.get(&sort).copied().filter(goes_on) {
            groups.join(before, index);
            until = until.zip(earlier).map(|(one, other)| one.max(other));
        }
        latest.insert(sort, (index, until));
    }
}

/// Joins each record to the one that accounts for it, and returns those that have one.
fn join_to_causes(records: &[Incident], groups: &mut Groups) -> BTreeSet<usize> {
    let mut by_node: BTreeMap<&str, Vec<(usize, &Incident)>> = BTreeMap::new();
    records
        .iter()
        .enumerate()
        .for_each(|(index, record)| by_node.entry(&record.node).or_default().push((index, record)));
    let mut symptoms = BTreeSet::new();
    for (index, record) in records.iter().enumerate() {
        let Incident { node, finding, start, .. } = record;
        let meanwhile_on = |node: &str| {
            let others = by_node.get(node).into_iter().flatten();
            others.filter(|(other, it)| *other != index && overlap(record, it)).copied().collect::<Vec<_>>()
        };
        // A symptom that was open until its cause was found, or outlasted it.
        let hands_over = |it: &Incident| {
            let meet = |end: Option<Timestamp>, start| end.is_some_and(|end| end.duration_since(start).abs() <= SLACK);
            it.finding.explains.contains(&finding.id) && (meet(record.end, it.start) || meet(it.end, *start))
        };
        let there = if is_complaint(finding) { meanwhile_on(&finding.subject) } else { Vec::new() };
        let elsewhere = there.iter().filter(|(_, it)| accounts_for(&it.finding, node, finding)).copied();
        let causes = meanwhile_on(node).into_iter().filter(|(_, it)| hands_over(it)).chain(elsewhere);
        if let Some((cause, _)) = causes.min_by_key(|(_, it)| it.start.duration_since(*start).abs()) {
            groups.join(cause, index);
            symptoms.insert(index);
        }
        // Both sides of a cut complain, though in a large mesh seldom of each other.
        let is_prompt = |it: &Incident| is_complaint(&it.finding) && it.start.duration_since(*start).abs() <= SLACK;
        let answers = |it: &Incident| it.finding.id == finding.id && (it.finding.subject == *node || is_prompt(it));
        there.iter().filter(|(_, it)| answers(it)).for_each(|(other, _)| groups.join(*other, index));
    }
    symptoms
}

impl ClusterIncident {
    /// `records` are oldest first, and marked where another accounts for them.
    fn of(mut records: Vec<(bool, Incident)>) -> Option<Self> {
        let mut accusers: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for (_, record) in records.iter().filter(|(_, record)| is_complaint(&record.finding)) {
            accusers.entry(record.finding.subject.to_string()).or_default().insert(record.node.to_string());
        }
        let accused_by = |record: &Incident| match is_complaint(&record.finding) {
            true => accusers.get(&*record.finding.subject).map_or(0, BTreeSet::len),
            false => 0,
        };
        let (lead, _) = records.iter().enumerate().min_by_key(|(_, (is_symptom, record))| {
            let has_no_snapshot = !record.kept.contains(&Part::Snapshot);
            (*is_symptom, is_complaint(&record.finding), Reverse(accused_by(record)), record.start, has_no_snapshot)
        })?;
        records[..=lead].rotate_right(1);
        let records: Vec<Incident> = records.into_iter().map(|(_, record)| record).collect();
        let lead = &records[0];
        // A node that was down has no record, and yet that is where it began.
        let is_party_to_all = |suspect: &&Name| {
            accusers.iter().all(|(accused, by)| accused == *suspect || by.iter().all(|node| node == *suspect))
        };
        let suspect = Some(&lead.finding.subject).filter(|_| accused_by(lead) > 1).filter(is_party_to_all);
        let mut seen = BTreeSet::new();
        let nodes = suspect.into_iter().chain(records.iter().map(|record| &record.node));
        Some(Self {
            id: lead.id.clone(),
            nodes: nodes.filter(|node| seen.insert(*node)).map(String::from).collect(),
            start: records.iter().map(|record| record.start).min()?,
            end: records.iter().try_fold(Timestamp::MIN, |latest, record| Some(latest.max(record.end?))),
            severity: records.iter().map(|record| record.finding.severity).min()?,
            finding: lead.finding.clone(),
            last_healthy: lead.last_healthy,
            differences: lead.differences.clone(),
            records,
        })
    }
}
