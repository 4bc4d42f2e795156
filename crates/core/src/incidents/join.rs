//! Joining the nodes' records into the cluster's incidents.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::pieces::{self, Piece};
use super::{ClusterIncident, Place};
use crate::correlate::{Blame, Cut, Fault, Groups, TimedFinding, Topology, complaint_of, correlate, is_of_mesh};
use crate::diagnose::definition;
use crate::model::{Check, Incident, Node, Part, Scope, Spell};

/// Oldest first. `facts` gives the zones, and `now` is when the records were read.
pub fn join(records: &[Incident], facts: &[Node], now: Timestamp) -> Vec<ClusterIncident> {
    let pieces = pieces::of(records, now);
    let timed: Vec<TimedFinding> = pieces.iter().map(timed).collect();
    let faults = correlate(&timed, &Topology::of(facts));
    let outages: Vec<Outage> = faults.into_iter().filter_map(|fault| Outage::of(fault, &pieces)).collect();
    let mut incidents: Vec<_> = recurrences(&outages).iter().filter_map(|outages| incident(outages, now)).collect();
    incidents.sort_by_key(|incident| incident.start);
    incidents
}

fn timed<'a>(piece: &Piece<'a>) -> TimedFinding<'a> {
    let Incident { node, finding, openings, .. } = piece.record;
    // A record has the families of its worst spell only.
    let family = Some(&*finding.family).filter(|family| !family.is_empty() || *openings == 1);
    TimedFinding { node, finding, family, start: piece.start, end: Some(piece.end) }
}

/// One fault, one time.
struct Outage<'a> {
    /// Of the finding that says most.
    lead: Piece<'a>,
    /// What tells of the fault itself, and so gives its time.
    reports: Vec<Piece<'a>>,
    symptoms: Vec<Piece<'a>>,
    place: Place,
    at: Vec<&'a str>,
    cut: Option<Cut>,
}

impl<'a> Outage<'a> {
    fn of(fault: Fault, pieces: &[Piece<'a>]) -> Option<Self> {
        let pick = |indexes: &[usize]| Vec::from_iter(indexes.iter().map(|index| pieces[*index]));
        let (mut reports, mut symptoms) = (pick(&fault.reports), pick(&fault.symptoms));
        let lead = *reports.first()?;
        // What stood in for the cause on a node is the fault itself, and no complaint of it.
        reports.extend(symptoms.extract_if(.., |Piece { record, .. }| {
            !is_of_mesh(&record.finding) && complaint_of(&record.finding).is_none()
        }));
        let (place, at) = locate(&fault, &reports);
        let cut = if let Blame::BetweenZones(cut) = fault.blame { Some(cut) } else { None };
        Some(Self { lead, reports, symptoms, place, at, cut })
    }

    fn pieces(&self) -> impl Iterator<Item = &Piece<'a>> {
        self.reports.iter().chain(&self.symptoms)
    }

    fn spells(&self) -> Vec<Spell> {
        // Where nobody saw the cause end, the end of what it did to others is the better guess.
        let felt_until = self.symptoms.iter().map(|symptom| symptom.end).max();
        let spell = |piece: &Piece| match felt_until.filter(|_| piece.is_end_unseen()) {
            Some(until) => Piece { end: until.clamp(piece.start, piece.end), ..*piece }.spell(),
            None => piece.spell(),
        };
        let mut spells = merged(self.reports.iter().filter(|piece| piece.is_listed).map(spell));
        // Nothing suffers from a fault before it is there.
        if let Some(first) = spells.first_mut() {
            first.start = self.symptoms.iter().map(|symptom| symptom.start).fold(first.start, Timestamp::min);
        }
        let severity = self.pieces().map(|piece| piece.severity).min();
        spells.into_iter().map(|spell| Spell { severity, ..spell }).collect()
    }
}

fn locate<'a>(fault: &Fault, reports: &[Piece<'a>]) -> (Place, Vec<&'a str>) {
    let findings = || reports.iter().map(|piece| &piece.record.finding);
    let reporters = || reports.iter().map(|piece| &*piece.record.node);
    let accused = || findings().filter(|finding| complaint_of(finding).is_some()).map(|finding| &*finding.subject);
    let is_shared = findings().next().is_some_and(|finding| {
        finding.scope == Scope::Cluster || definition(&finding.id).is_some_and(|it| it.checks == [Check::Targets])
    });
    let is_complaint = findings().next().and_then(complaint_of).is_some();
    match (&fault.blame, &fault.accused) {
        (Blame::BetweenZones(_), _) => (Place::BetweenZones, Vec::new()),
        // Several suspects in one fault are the ends of a cut.
        (Blame::Suspects(nodes, _), _) if nodes.len() == 1 => {
            (Place::Nodes, distinct(accused().filter(|node| nodes.contains(*node))))
        }
        (_, Some(node)) => (Place::Nodes, distinct(accused().filter(|it| it == node))),
        _ if is_complaint => (Place::BetweenNodes, distinct(reporters().chain(accused()))),
        _ if is_shared => (Place::Shared, Vec::new()),
        _ => (Place::Nodes, distinct(reporters())),
    }
}

/// The outages that are one fault coming back: at the same place, and in a record that opened again.
fn recurrences<'o, 'a>(outages: &'o [Outage<'a>]) -> Vec<Vec<&'o Outage<'a>>> {
    let (mut groups, mut firsts) = (Groups::new(outages.len()), BTreeMap::new());
    let mut places = BTreeMap::new();
    for (index, outage) in outages.iter().enumerate() {
        let place = (outage.place, BTreeSet::from_iter(&outage.at), outage.cut.as_ref().map(Cut::zones));
        let place = *places.entry(place).or_insert(index);
        for piece in outage.reports.iter().filter(|piece| piece.record.is_of(&outage.lead.record.finding)) {
            groups.join(*firsts.entry((place, piece.index)).or_insert(index), index);
        }
    }
    let mut by_group: BTreeMap<usize, Vec<&Outage>> = BTreeMap::new();
    outages.iter().enumerate().for_each(|(index, outage)| by_group.entry(groups.of(index)).or_default().push(outage));
    by_group.into_values().collect()
}

fn incident(outages: &[&Outage], now: Timestamp) -> Option<ClusterIncident> {
    let Outage { place, at, cut, .. } = outages.first()?;
    let records = records(outages)?;
    let lead = records.first()?;
    let spells = merged(outages.iter().flat_map(|outage| outage.spells()));
    let (start, end) = (spells.first()?.start, spells.last()?.end);
    let listed = spells.iter().map(|spell| spell.length(now).as_secs()).fold(0, u64::saturating_add);
    let has_unlisted = lead.unlisted_spells() > 0;
    let nodes = distinct(at.iter().copied().chain(records.iter().map(|record| &*record.node)));
    let nodes: Vec<String> = nodes.into_iter().map(String::from).collect();
    Some(ClusterIncident {
        id: lead.id.clone(),
        place: *place,
        at: nodes[..at.len()].into(),
        felt_on: nodes[at.len()..].into(),
        nodes,
        cut: cut.clone(),
        start,
        end,
        end_unseen: lead.end_unseen && end.is_some() && lead.end >= end,
        open_seconds: if has_unlisted { listed.max(lead.time_open(now).as_secs()) } else { listed },
        openings: u32::try_from(spells.len()).ok()?.max(if has_unlisted { lead.openings } else { 0 }),
        severity: spells.iter().filter_map(|spell| spell.severity).min()?,
        spells,
        finding: lead.finding.clone(),
        last_healthy: lead.last_healthy,
        differences: lead.differences.clone(),
        records,
    })
}

/// The one that says most, and then the others as they came.
fn records(outages: &[&Outage]) -> Option<Vec<Incident>> {
    let sort = &outages.first()?.lead.record.finding;
    let reports = outages.iter().flat_map(|outage| &outage.reports).filter(|piece| piece.record.is_of(sort));
    let can_replay = |piece: &Piece| piece.record.kept.contains(&Part::Snapshot);
    let lead = reports.min_by_key(|piece| (!piece.has_evidence(), piece.start, !can_replay(piece)))?;
    let mut by_record: BTreeMap<usize, Vec<&Piece>> = BTreeMap::new();
    for piece in outages.iter().flat_map(|outage| outage.pieces()) {
        by_record.entry(piece.index).or_default().push(piece);
    }
    let lead = narrowed(&by_record.remove(&lead.index)?)?;
    let mut others: Vec<Incident> = by_record.values().filter_map(|pieces| narrowed(pieces)).collect();
    others.sort_by_key(|record| record.start);
    Some([lead].into_iter().chain(others).collect())
}

/// A record with only these of its pieces.
fn narrowed(pieces: &[&Piece]) -> Option<Incident> {
    let whole = pieces.first()?.record;
    let spells = merged(pieces.iter().filter(|piece| piece.is_listed).map(|piece| piece.spell()));
    let (start, end) = (spells.first()?.start, spells.last()?.end);
    let has_unlisted = start == whole.start;
    Some(Incident {
        start,
        end,
        end_unseen: whole.end_unseen && end == whole.end,
        worsened: whole.worsened.filter(|time| *time >= start && end.is_none_or(|end| *time <= end)),
        openings: u32::try_from(spells.len()).ok()?.saturating_add(if has_unlisted {
            whole.unlisted_spells()
        } else {
            0
        }),
        unlisted_seconds: if has_unlisted { whole.unlisted_seconds } else { 0 },
        spells,
        ..whole.clone()
    })
}

/// Oldest first, with those that overlap or touch made one.
fn merged(spells: impl Iterator<Item = Spell>) -> Vec<Spell> {
    let mut spells: Vec<Spell> = spells.collect();
    spells.sort_by_key(|spell| spell.start);
    spells.dedup_by(|next, kept| {
        let meets = kept.end.is_none_or(|end| next.start <= end);
        if meets {
            kept.end = kept.end.zip(next.end).map(|(one, other)| one.max(other));
            kept.severity = kept.severity.min(next.severity);
        }
        meets
    });
    spells
}

fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = BTreeSet::new();
    names.filter(|name| seen.insert(*name)).collect()
}
