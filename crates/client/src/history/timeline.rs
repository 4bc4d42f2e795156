//! The cluster's incidents, and what is missing from them. `-o json` prints this, so field names are public.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use nodenet_core::correlate::{LONGEST_LAG, unreached_peer};
use nodenet_core::incidents::{self, ClusterIncident};
use nodenet_core::model::{Incident, IncidentList, Node, REPORT_SCHEMA};
use nodenet_core::prose::moment;
use serde::Serialize;

use super::sources::Sources;
use crate::api::ClusterName;
use crate::fleet::Unreached;

#[derive(Serialize)]
pub struct Timeline {
    schema: u32,
    pub cluster: Option<ClusterName>,
    /// When the records were read.
    pub time: Timestamp,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// It has no holes.
    pub complete: bool,
    pub holes: Vec<Hole>,
    pub notes: Vec<String>,
    /// Oldest first.
    pub incidents: Vec<ClusterIncident>,
    pub nodes: Vec<NodeHistory>,
}

/// The time that is asked about.
#[derive(Clone, Copy, Default)]
pub struct Window {
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

/// A node whose own records are missing.
#[derive(Serialize)]
pub struct Hole {
    pub node: String,
    pub reason: String,
}

#[derive(Serialize)]
pub struct NodeHistory {
    pub node: String,
    #[serde(flatten)]
    pub gap: Option<Unreached>,
    pub notes: Vec<String>,
}

impl Window {
    pub fn last(span: Duration, now: Timestamp) -> Self {
        Self { since: now.checked_sub(span).ok(), until: None }
    }

    /// What to ask agents for. A cause may have ended a little before the complaints of it.
    pub fn asked_since(self) -> Option<Timestamp> {
        self.since?.checked_sub(LONGEST_LAG).ok()
    }

    fn holds(self, incident: &ClusterIncident) -> bool {
        incident.was_open_within(self.since.unwrap_or(Timestamp::MIN), self.until.unwrap_or(Timestamp::MAX))
    }
}

impl Timeline {
    pub fn of(sources: Sources, window: Window) -> Self {
        let Sources { cluster, time, lists, facts, has_every_node, is_narrowed, recovered, why_no_events } = sources;
        let (mut records, mut nodes) = (recovered, Vec::new());
        for (node, answer) in lists {
            let (list, gap) = answer.map_or_else(|gap| (IncidentList::default(), Some(gap)), |list| (list, None));
            records.extend(list.incidents.into_iter().map(|record| Incident { node: node.as_str().into(), ..record }));
            nodes.push(NodeHistory { node, gap, notes: list.notes.iter().map(String::from).collect() });
        }
        let mut incidents = incidents::join(&records, &facts, time);
        incidents.retain(|incident| window.holds(incident));

        let unheard = nodes.iter().filter_map(|node| Some((&*node.node, node.gap.as_ref()?.reason().to_owned())));
        let mut holes = departed(&incidents, &records, &nodes, &facts, has_every_node);
        // Of the nodes that were not chosen, only the Events tell who has left.
        let has_left = |node: &str| records.iter().any(|record| record.from_events && record.node == node);
        holes.retain(|node, _| !is_narrowed || has_left(node) || nodes.iter().any(|asked| asked.node == *node));
        holes.extend(unheard);
        let holes: Vec<Hole> = holes.into_iter().map(|(node, reason)| Hole { node: node.into(), reason }).collect();
        let note = |why| format!("the Nodes' Events are unknown, and so is what nodes that have left found: {why}");
        let (Window { since, until }, notes) = (window, why_no_events.into_iter().map(note).collect());
        Self {
            schema: REPORT_SCHEMA,
            cluster,
            time,
            since,
            until,
            complete: holes.is_empty(),
            holes,
            notes,
            incidents,
            nodes,
        }
    }
}

/// The nodes that had a part in these incidents, and have taken their own records with them.
fn departed<'a>(
    incidents: &'a [ClusterIncident],
    records: &[Incident],
    asked: &[NodeHistory],
    facts: &[Node],
    has_every_node: bool,
) -> BTreeMap<&'a str, String> {
    let mut created: BTreeMap<&str, Option<Timestamp>> = asked.iter().map(|node| (&*node.node, None)).collect();
    created.extend(facts.iter().map(|node| (&*node.name, node.created)));
    let is_older_than_its_node =
        |record: &&Incident| created.get(&*record.node).is_some_and(|created| Some(record.start) < *created);
    // A machine that only registered anew still has its records.
    let kept_older: BTreeSet<&str> = records
        .iter()
        .filter(|record| !record.from_events)
        .filter(is_older_than_its_node)
        .map(|it| &*it.node)
        .collect();
    let hole = |record: &'a Incident| {
        let node = if record.from_events { &*record.node } else { unreached_peer(&record.finding)? };
        let reason = match created.get(node) {
            None if has_every_node => "it has left the cluster, and its own records with it".into(),
            None => "it had left the cluster, or was not asked".into(),
            Some(Some(created)) if record.start < *created && !kept_older.contains(node) => {
                format!("its Node was made anew at {}, and it has no records from before", moment(*created))
            }
            Some(_) => return None,
        };
        Some((node, reason))
    };
    incidents.iter().flat_map(|incident| &incident.records).filter_map(hole).collect()
}
