//! All that a timeline is made of, from a live cluster or from a bundle.

use std::collections::BTreeMap;
use std::path::Path;

use jiff::Timestamp;
use nodenet_core::model::{INCIDENT_FORMAT, Incident, IncidentList, Node};
use nodenet_io::clock;

use super::{Window, agents, events};
use crate::api::ClusterName;
use crate::fleet::{Fleet, Member, Unreached};
use crate::saved::layout::Kind;
use crate::saved::{Document, Item, Manifest, layout, refusal};
use crate::{Failure, saved};

/// By node.
pub type IncidentLists = BTreeMap<String, Result<IncidentList, Unreached>>;

pub struct Sources {
    pub cluster: Option<ClusterName>,
    /// When they were read.
    pub time: Timestamp,
    pub lists: IncidentLists,
    /// What is known of the Nodes, which may be more nodes than were asked, or none.
    pub facts: Vec<Node>,
    /// A node that `facts` lacks has left. A bundle has only the Nodes that it collected.
    pub has_every_node: bool,
    /// A bundle's nodes were chosen from among more.
    pub is_narrowed: bool,
    /// What the Events tell of nodes that no longer tell it themselves.
    pub recovered: Vec<Incident>,
    pub why_no_events: Option<String>,
}

impl Sources {
    pub fn new(time: Timestamp, lists: IncidentLists, facts: Vec<Node>) -> Self {
        let has_every_node = !facts.is_empty();
        let (cluster, is_narrowed, recovered, why_no_events) = Default::default();
        Self { cluster, time, lists, facts, has_every_node, is_narrowed, recovered, why_no_events }
    }

    pub async fn of_agents(fleet: &Fleet<'_>, members: &[Member], facts: Vec<Node>, window: Window) -> Self {
        let ask = async |member: &Member| {
            (member.node.clone(), agents::list(fleet, member, window.asked_since()).await.map(|(list, _)| list))
        };
        let lists = fleet.ask_each(members, ask).await;
        Self { cluster: fleet.cluster(), ..Self::new(clock::now(), lists, facts) }
    }

    /// Only the Nodes tell which node has gone, so without them this adds nothing.
    pub async fn add_events(&mut self, fleet: &Fleet<'_>) {
        let Some(api) = fleet.api().filter(|_| self.has_every_node) else { return };
        match events::recover(api, self).await {
            Ok(records) => self.recovered = records,
            Err(why) => self.why_no_events = Some(why),
        }
        if fleet.is_narrowed() {
            self.keep_to_asked_nodes();
        }
    }

    /// Of the recovered records, keeps those of the asked nodes and of the nodes that they complain of.
    fn keep_to_asked_nodes(&mut self) {
        let records = || self.lists.values().flatten().flat_map(|list| &list.incidents);
        let is_wanted = |node: &str| self.lists.contains_key(node) || records().any(|it| it.finding.subject == node);
        self.recovered.retain(|record| is_wanted(&record.node));
    }

    /// Of the `chosen` nodes, or of all. With the time before which the bundle leaves incidents out.
    pub fn saved(path: &Path, chosen: &[String]) -> Result<(Self, Option<Timestamp>), Failure> {
        let (mut lists, manifest) = read(path)?;
        // A lone incident does not say when it was read.
        let Manifest { cluster, taken, since, nodes, narrowed, recovered, why_no_events, .. } =
            manifest.unwrap_or_else(|| Manifest::new(latest_moment(&lists), Vec::new()));
        let mut facts = Vec::new();
        for member in nodes {
            facts.extend(member.facts);
            let why = member.notes.first().cloned().unwrap_or("the bundle has no list of its incidents".into());
            let list = lists.remove(&layout::folder_of(&member.node));
            lists.insert(member.node.into(), list.unwrap_or(Err(member.gap.unwrap_or(Unreached::Missing(why)))));
        }
        let name = path.display().to_string();
        if let Some(absent) = chosen.iter().find(|node| !lists.contains_key(*node)) {
            return Err(refusal(&name, format!("it has no node named {absent}")));
        }
        lists.retain(|node, _| chosen.is_empty() || chosen.contains(node));
        if lists.is_empty() {
            return Err(refusal(&name, "it has no nodes"));
        }
        let mut sources = Self {
            cluster,
            recovered,
            why_no_events,
            has_every_node: false,
            is_narrowed: narrowed,
            ..Self::new(taken, lists, facts)
        };
        if !chosen.is_empty() {
            sources.keep_to_asked_nodes();
        }
        Ok((sources, since))
    }
}

fn read(path: &Path) -> Result<(IncidentLists, Option<Manifest>), Failure> {
    let (mut lists, mut manifest) = (IncidentLists::new(), None::<Manifest>);
    saved::read(path, &|kind| kind == Kind::List, &mut |Item { name, folder, document }| {
        match (document, folder) {
            (Ok(Document::Manifest(found)), _) => manifest = Some(*found),
            (Ok(Document::List(list)), folder) => drop(lists.insert(folder.unwrap_or(list.node.to_string()), Ok(list))),
            (Ok(Document::Incident(whole)), _) => {
                let (node, incidents) = (whole.incident.node.clone(), vec![whole.incident]);
                let list = IncidentList { incident_format: INCIDENT_FORMAT, node, incidents, notes: Vec::new() };
                lists.insert(list.node.to_string(), Ok(list));
            }
            (Err(cause), folder) => drop(lists.insert(folder.unwrap_or(name), Err(Unreached::Silent(cause)))),
            (Ok(Document::Snapshot(_)), _) => {
                return Err(refusal(&name, "a snapshot holds no incidents; a bundle does"));
            }
        }
        saved::check_nodes(lists.len().max(manifest.as_ref().map_or(0, |manifest| manifest.nodes.len())))
    })?;
    Ok((lists, manifest))
}

fn latest_moment(lists: &IncidentLists) -> Timestamp {
    let records = lists.values().flatten().flat_map(|list| &list.incidents);
    let spells = records.flat_map(|record| &record.spells);
    spells.map(|spell| spell.end.unwrap_or(spell.start)).max().unwrap_or_default()
}
