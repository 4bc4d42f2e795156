//! Which incidents there are, which must go, and what is still to be written. No I/O and no clock.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use nodenet_core::analysis::differences;
use nodenet_core::model::{Finding, Incident, Part, Report, Snapshot, Status};
use serde::Serialize;

use super::baseline::Baseline;
use super::public::PublicPart;

/// Their records are all in memory.
const MOST_INCIDENTS: usize = 300;
/// What waits for a slow or broken disk, or stays in memory where there is none.
const MOST_UNSAVED_SNAPSHOTS: usize = 6;
/// An incident is served from memory, whole.
pub const LARGEST_INCIDENT: u64 = 8 << 20;
/// The folder of an incident and its record, roughly.
const OVERHEAD: u64 = 16 << 10;

#[derive(Clone, Copy)]
pub struct Limits {
    pub size: u64,
    pub age: Duration,
}

#[derive(Clone, Serialize)]
#[serde(untagged)]
pub enum Evidence {
    Report(Arc<Report>),
    Snapshot(Arc<Snapshot>),
}

pub struct Entry {
    pub incident: Incident,
    pub public: Option<PublicPart>,
    /// The parts on disk, and the room that each takes.
    pub saved: BTreeMap<Part, u64>,
    pub unsaved: BTreeMap<Part, Evidence>,
    /// The record differs from its file.
    pub changed: bool,
    /// It may have a folder.
    pub on_disk: bool,
    /// It was open when an earlier agent stopped, and this one has not seen its fault yet.
    resumed: bool,
}

/// A folder that this agent cannot use. A later release may, so it stays while there is room.
pub struct ForeignFolder {
    pub id: String,
    pub bytes: u64,
    pub modified: Timestamp,
}

pub struct Journal {
    limits: Limits,
    /// Oldest first.
    pub entries: Vec<Entry>,
    pub foreign_folders: Vec<ForeignFolder>,
    pub baseline: Baseline,
    pub baseline_bytes: u64,
    /// What is to be deleted: an incident's part, or all of it.
    pub to_delete: Vec<(String, Option<Part>)>,
}

impl Evidence {
    pub fn into_report(self) -> Option<Report> {
        if let Self::Report(report) = self { Some(Arc::unwrap_or_clone(report)) } else { None }
    }

    pub fn into_snapshot(self) -> Option<Snapshot> {
        if let Self::Snapshot(snapshot) = self { Some(Arc::unwrap_or_clone(snapshot)) } else { None }
    }

    pub fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Report(one), Self::Report(other)) => Arc::ptr_eq(one, other),
            (Self::Snapshot(one), Self::Snapshot(other)) => Arc::ptr_eq(one, other),
            _ => false,
        }
    }
}

impl Entry {
    pub fn loaded(incident: Incident, public: Option<PublicPart>, saved: BTreeMap<Part, u64>) -> Self {
        let resumed = incident.end.is_none();
        Self { incident, public, saved, unsaved: BTreeMap::new(), changed: false, on_disk: true, resumed }
    }

    fn opened(finding: &Finding, snapshot: &Snapshot, healthy: Option<&Arc<Snapshot>>) -> Self {
        let incident = Incident {
            last_healthy: healthy.map(|healthy| healthy.taken),
            differences: healthy.map(|healthy| differences::between(healthy, snapshot)).unwrap_or_default(),
            ..Incident::opened(snapshot.node.clone(), finding.clone(), fastrand::u32(..))
        };
        let public = PublicPart::at_opening(finding, snapshot, healthy.map(Arc::as_ref)).ok();
        let unsaved = healthy.map(|healthy| (Part::HealthySnapshot, Evidence::Snapshot(healthy.clone())));
        let (saved, unsaved) = (BTreeMap::new(), unsaved.into_iter().collect());
        Self { incident, public, saved, unsaved, changed: true, on_disk: false, resumed: false }
    }

    /// The record, with what can be given of its evidence.
    pub fn record(&self) -> Incident {
        Incident { kept: self.saved.keys().chain(self.unsaved.keys()).copied().collect(), ..self.incident.clone() }
    }

    pub fn bytes(&self) -> u64 {
        OVERHEAD + self.saved.values().sum::<u64>()
    }

    /// Returns whether the finding has grown worse.
    fn follow(&mut self, finding: &Finding, snapshot: &Snapshot, now: Timestamp) -> bool {
        let gist = |incident: &Incident| (incident.spells.last().copied(), incident.finding.flapping);
        let before = gist(&self.incident);
        let is_worse = self.incident.follow(finding, now);
        self.changed |= is_worse || gist(&self.incident) != before;
        if is_worse {
            self.public = self.public.take().and_then(|public| public.worsened(finding, snapshot).ok());
        }
        is_worse
    }

    fn close(&mut self, now: Timestamp) {
        self.incident.close(now);
        (self.incident.end_unseen, self.changed) = (std::mem::take(&mut self.resumed), true);
    }
}

impl Journal {
    pub fn new(limits: Limits) -> Self {
        let (entries, foreign_folders, baseline, to_delete) = Default::default();
        Self { limits, entries, foreign_folders, baseline, baseline_bytes: 0, to_delete }
    }

    /// The most that one incident, or the last healthy snapshot, may take.
    pub fn share(&self) -> u64 {
        LARGEST_INCIDENT.min(self.limits.size / 4)
    }

    pub fn entry(&mut self, id: &str) -> Option<&mut Entry> {
        self.entries.iter_mut().find(|entry| entry.incident.id == id)
    }

    /// Takes in a report, and the snapshot that it is the diagnosis of.
    pub fn observe(&mut self, snapshot: &Arc<Snapshot>, report: &Report) {
        let now = report.time;
        for entry in self.entries.iter_mut().filter(|entry| entry.incident.end.is_none()) {
            if let Some(finding) = report.findings.iter().find(|finding| entry.incident.is_of(finding)) {
                entry.changed |= entry.incident.disown(finding);
                let id = &entry.incident.finding.id;
                entry.resumed &=
                    snapshot.history.onsets.iter().any(|onset| onset.stage.is_restored() && onset.id == *id);
            } else if !(entry.resumed && report.verdict == Status::Unknown) {
                entry.close(now);
            }
        }
        let mut shared_report = None;
        for finding in &report.findings {
            let (index, parts) = match self.entries.iter().rposition(|entry| entry.incident.is_continued_by(finding)) {
                Some(index) if self.entries[index].follow(finding, snapshot, now) => {
                    (index, [Part::WorstReport, Part::WorstSnapshot])
                }
                Some(_) => continue,
                None => {
                    self.entries.push(Entry::opened(finding, snapshot, self.baseline.snapshot.as_ref()));
                    (self.entries.len() - 1, [Part::Report, Part::Snapshot])
                }
            };
            let report = shared_report.get_or_insert_with(|| Arc::new(report.clone())).clone();
            let entry = &mut self.entries[index];
            entry
                .unsaved
                .extend(parts.into_iter().zip([Evidence::Report(report), Evidence::Snapshot(snapshot.clone())]));
            tracing::info!(id = finding.id, incident = entry.incident.id, "kept for nodenet history");
        }
        self.baseline.offer(snapshot, report);
        self.expire(now);
        self.trim();
        self.limit_unsaved();
    }

    pub fn has_chores(&self) -> bool {
        !self.to_delete.is_empty()
            || self.baseline.due(false).is_some()
            || self.entries.iter().any(|entry| entry.changed || !entry.unsaved.is_empty())
    }

    /// Whether a part of this size may be written, once `to_delete` has gone. If not, it is given up.
    pub fn make_room(&mut self, id: &str, part: Part, bytes: u64) -> bool {
        let share = self.share();
        let Some(entry) = self.entry(id) else { return false };
        if entry.bytes() - entry.saved.get(&part).unwrap_or(&0) + bytes > share {
            entry.unsaved.remove(&part);
            return false;
        }
        entry.saved.insert(part, bytes);
        self.trim();
        self.entry(id).is_some_and(|entry| entry.saved.contains_key(&part))
    }

    /// The same for the last healthy snapshot.
    pub fn make_room_for_baseline(&mut self, bytes: u64) -> bool {
        let fits = bytes <= self.share();
        self.baseline_bytes = if fits { bytes } else { 0 };
        self.trim();
        fits
    }

    fn expire(&mut self, now: Timestamp) {
        let Ok(oldest) = now.checked_sub(self.limits.age) else { return };
        let entries = self.entries.extract_if(.., |entry| !entry.incident.lasted_until(oldest));
        self.to_delete.extend(entries.filter(|entry| entry.on_disk).map(|entry| (entry.incident.id, None)));
        let foreign_folders = self.foreign_folders.extract_if(.., |foreign| foreign.modified < oldest);
        self.to_delete.extend(foreign_folders.map(|foreign| (foreign.id, None)));
    }

    fn is_too_large(&self) -> bool {
        let sizes =
            self.entries.iter().map(Entry::bytes).chain(self.foreign_folders.iter().map(|foreign| foreign.bytes));
        sizes.fold(self.baseline_bytes, u64::saturating_add) > self.limits.size
    }

    /// The finding with the most incidents pays, so one that keeps coming back pushes out only its own. Its
    /// warnings are counted apart, so that they do not push out an outage.
    fn trim(&mut self) {
        while self.is_too_large()
            && let Some(foreign) = self.foreign_folders.pop()
        {
            self.to_delete.push((foreign.id, None));
        }
        while self.is_too_large() || self.entries.len() > MOST_INCIDENTS {
            let mut counts: BTreeMap<_, usize> = BTreeMap::new();
            for Incident { finding, .. } in self.entries.iter().map(|entry| &entry.incident) {
                *counts.entry((&finding.id, finding.severity)).or_default() += 1;
            }
            // An open incident would only be made again, so it gives up its evidence and keeps its record.
            let strips = self.is_too_large();
            let can_pay = |entry: &Entry| entry.incident.end.is_some() || (strips && !entry.saved.is_empty());
            let payers = self.entries.iter().enumerate().filter(|(_, entry)| can_pay(entry));
            let payer = payers.min_by_key(|(_, Entry { incident, .. })| {
                let Finding { id, severity, .. } = &incident.finding;
                (Reverse((counts[&(id, *severity)], *severity)), incident.end.is_none(), incident.end)
            });
            let Some((index, _)) = payer else { return };
            let entry = &mut self.entries[index];
            let id = entry.incident.id.clone();
            if entry.incident.end.is_none() {
                entry.unsaved.clear();
                self.to_delete
                    .extend(std::mem::take(&mut entry.saved).into_keys().map(|part| (id.clone(), Some(part))));
            } else if self.entries.remove(index).on_disk {
                self.to_delete.push((id, None));
            }
        }
    }

    /// The newest incidents keep theirs.
    fn limit_unsaved(&mut self) {
        let mut held = BTreeSet::new();
        for entry in self.entries.iter_mut().rev() {
            held.extend(entry.unsaved.values().filter_map(|evidence| match evidence {
                Evidence::Snapshot(snapshot) => Some(Arc::as_ptr(snapshot)),
                Evidence::Report(_) => None,
            }));
            if held.len() > MOST_UNSAVED_SNAPSHOTS {
                entry.unsaved.clear();
            }
        }
    }
}
