//! Asking every agent for its snapshot and incidents. Their bytes go into the bundle as they are.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use jiff::Timestamp;
use nodenet_core::model::{Incident, IncidentList, Node};
use nodenet_core::prose::count;
use nodenet_io::clock;

use super::writer::{Ticker, Writer};
use crate::fleet::{Fleet, Unreached};
use crate::history::{IncidentLists, Sources, Window, agents};
use crate::saved::layout::Kind;
use crate::saved::{Manifest, Member, layout};
use crate::{Failure, cluster, fleet, output, saved};

/// Half of what a reader takes, which leaves the snapshots their room.
const ROOM_FOR_INCIDENTS: (u64, usize) = (saved::LARGEST_BUNDLE / 2, saved::MOST_FILES / 2);

struct Collector<'a> {
    fleet: &'a Fleet<'a>,
    since: Option<Timestamp>,
    writer: RefCell<Result<Writer, Failure>>,
    /// In bytes and in files.
    room: Cell<(u64, usize)>,
    lists: RefCell<IncidentLists>,
}

pub async fn run(args: &fleet::Args, since: Option<Timestamp>, writer: Writer) -> Result<Manifest, Failure> {
    let (fleet, taken) = (Fleet::connect(args).await?, clock::now());
    let members = fleet.members().await?;
    let facts = match fleet.api() {
        Some(api) => cluster::all_nodes(api).await?,
        None => Vec::new(),
    };
    let by_name: BTreeMap<&str, &Node> = facts.iter().map(|node| (&*node.name, node)).collect();
    output::remark(&format!("collecting from {}", count(members.len(), "node", "nodes")));
    let collector = Collector {
        fleet: &fleet,
        since: Window { since, until: None }.asked_since(),
        writer: Ok(writer).into(),
        room: ROOM_FOR_INCIDENTS.into(),
        lists: RefCell::default(),
    };
    let ticker = RefCell::new(Ticker::new());
    let nodes: Vec<Member> = fleet
        .ask_each(&members, async |member| {
            let mut notes = Vec::new();
            let gap = collector.node(member, &mut notes).await.err();
            gap.iter().for_each(|gap| collector.note_list(member, Err(gap.clone())));
            ticker.borrow_mut().advance(|done| format!("collected {done} of {} nodes", members.len()));
            Member {
                node: member.node.as_str().into(),
                gap,
                notes,
                facts: by_name.get(&*member.node).copied().cloned(),
            }
        })
        .await;
    let writer = collector.writer.into_inner()?;
    let mut sources = Sources::new(taken, collector.lists.into_inner(), facts);
    sources.add_events(&fleet).await;
    let (Sources { recovered, why_no_events, .. }, narrowed) = (sources, fleet.is_narrowed());
    let manifest =
        Manifest { cluster: fleet.cluster(), since, recovered, why_no_events, narrowed, ..Manifest::new(taken, nodes) };
    if let Some(Member { node, gap: Some(gap), .. }) = manifest.nodes.first()
        && manifest.nodes.iter().all(|member| member.gap.is_some())
    {
        return Err(Failure::Unknown(format!("no agent gave its snapshot; {node}: {}", gap.reason())));
    }
    writer.finish(&manifest).map(|()| manifest)
}

impl Collector<'_> {
    fn add(&self, member: &fleet::Member, kind: Kind, json: &[u8]) {
        let mut writer = self.writer.borrow_mut();
        if let Ok(Err(failure)) = writer.as_mut().map(|writer| writer.add(&layout::path_of(&member.node, kind), json)) {
            *writer = Err(failure);
        }
    }

    fn note_list(&self, member: &fleet::Member, list: Result<IncidentList, Unreached>) {
        self.lists.borrow_mut().insert(member.node.clone(), list);
    }

    fn has_failed(&self) -> bool {
        self.writer.borrow().is_err()
    }

    async fn node(&self, member: &fleet::Member, notes: &mut Vec<String>) -> Result<(), Unreached> {
        if self.has_failed() {
            return Ok(());
        }
        let snapshot = agents::snapshot(self.fleet, member).await?;
        self.add(member, Kind::Snapshot, &snapshot);
        drop(snapshot);
        match agents::list(self.fleet, member, self.since).await {
            Ok((list, json)) => {
                self.add(member, Kind::List, &json);
                notes.extend(self.incidents(member, &list.incidents).await.err());
                self.note_list(member, Ok(list));
            }
            Err(gap) => {
                notes.push(format!("its incidents are missing: {}", gap.reason()));
                self.note_list(member, Err(gap));
            }
        }
        Ok(())
    }

    /// The newest first, in case the room runs out.
    async fn incidents(&self, member: &fleet::Member, incidents: &[Incident]) -> Result<(), String> {
        for (left, Incident { id, .. }) in incidents.iter().enumerate().rev().filter(|(_, it)| Incident::is_id(&it.id))
        {
            let lacking = |why: &str| format!("{} of its incidents have only their record: {why}", left + 1);
            let (bytes, files) = self.room.get();
            if bytes == 0 || files == 0 || self.has_failed() {
                return Err(lacking("the bundle is full; choose fewer with --since or --node"));
            }
            if let Some(json) = agents::whole(self.fleet, member, id).await.map_err(|gap| lacking(gap.reason()))? {
                self.room.update(|(bytes, files)| (bytes.saturating_sub(json.len() as u64), files.saturating_sub(1)));
                self.add(member, Kind::Incident(id), &json);
            }
        }
        Ok(())
    }
}
