//! Joining the nodes' records into the cluster's incidents. `-o json` prints this, so field names are public.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use nodenet_core::correlate::{Blame, Cut, Fault, TimedFinding, Topology, correlate};
use nodenet_core::model::{self, Difference, Finding, Incident, IncidentList, Part, REPORT_SCHEMA, Severity};
use serde::{Serialize, Serializer};

use crate::fleet::Unreached;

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
    pub nodes: Vec<NodeHistory>,
}

#[derive(Serialize)]
pub struct NodeHistory {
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
    #[serde(rename = "zones", serialize_with = "zones_of")]
    pub cut: Option<Cut>,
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
    pub fn of(heard: IncidentLists, facts: &[model::Node], since: Option<Timestamp>) -> Self {
        let (mut records, mut nodes) = (Vec::new(), Vec::new());
        for (node, answer) in heard {
            let (list, gap) = answer.map_or_else(|gap| (IncidentList::default(), Some(gap)), |list| (list, None));
            let recent = list.incidents.into_iter().filter(|it| since.is_none_or(|since| it.lasted_until(since)));
            records.extend(recent.map(|record| Incident { node: node.as_str().into(), ..record }));
            nodes.push(NodeHistory { node, gap, notes: list.notes.iter().map(String::from).collect() });
        }
        let complete = nodes.iter().all(|node| node.gap.is_none());
        Self { schema: REPORT_SCHEMA, since, complete, incidents: join(records, facts), nodes }
    }
}

fn zones_of<S: Serializer>(cut: &Option<Cut>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(cut.iter().flat_map(Cut::zones))
}

fn join(mut records: Vec<Incident>, facts: &[model::Node]) -> Vec<ClusterIncident> {
    // Of records that say as much, the first leads, and it should be one that can be replayed.
    records.sort_by_key(|record| (record.start, !record.kept.contains(&Part::Snapshot)));
    let findings: Vec<_> = (records.iter())
        .map(|Incident { node, finding, start, end, .. }| TimedFinding { node, finding, start: *start, end: *end })
        .collect();
    let faults = correlate(&findings, &Topology::of(facts));
    let mut records: Vec<_> = records.into_iter().map(Some).collect();
    faults.into_iter().filter_map(|fault| ClusterIncident::of(fault, &mut records)).collect()
}

impl ClusterIncident {
    /// Takes the fault's records out of `all`.
    fn of(Fault { reports, symptoms, blame, accused }: Fault, all: &mut [Option<Incident>]) -> Option<Self> {
        let mut indexes = [reports, symptoms].concat();
        indexes.get_mut(1..)?.sort_unstable();
        let records: Vec<Incident> = indexes.into_iter().filter_map(|index| all[index].take()).collect();
        let lead = records.first()?;
        let mut seen = BTreeSet::new();
        // A node that was down has no record, and yet that is where it began.
        let nodes = accused.as_deref().into_iter().chain(records.iter().map(|record| &*record.node));
        Some(Self {
            id: lead.id.clone(),
            nodes: nodes.filter(|node| seen.insert(*node)).map(String::from).collect(),
            cut: if let Blame::BetweenZones(cut) = blame { Some(cut) } else { None },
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
