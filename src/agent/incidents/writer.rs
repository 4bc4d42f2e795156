//! All of the incidents' disk work, done on a worker. It never holds the lock while it waits for the disk.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nodenet_core::model::{INCIDENT_FORMAT, Part, WholeIncident};
use nodenet_sys::heap;

use super::folder::{self, Folder};
use super::journal::{Evidence, LARGEST_INCIDENT};
use super::{Shared, public};
use crate::agent::store;
use crate::sinks::http::Audience;

/// After a failed write.
const RETRY_AFTER: Duration = Duration::from_secs(10);

pub struct IncidentWriter {
    shared: Arc<Shared>,
    /// `None`: nothing is saved.
    folder: Option<Folder>,
    failed_at: Option<Instant>,
}

impl IncidentWriter {
    pub fn new(shared: Arc<Shared>, folder: Option<Folder>) -> Self {
        Self { shared, folder, failed_at: None }
    }

    pub fn write_what_is_due(&mut self) {
        self.shared.lock().is_asked = false;
        if self.failed_at.is_none_or(|at| at.elapsed() >= RETRY_AFTER) {
            self.failed_at = (!self.write(false)).then(Instant::now);
            // Opening and writing an incident takes several copies of a snapshot.
            heap::trim();
        }
    }

    pub fn load(&self) {
        let Some(folder) = &self.folder else { return };
        let share = self.shared.lock().journal.share();
        let contents = folder.load(share);
        let mut state = self.shared.lock();
        match contents {
            Ok(contents) => {
                let journal = &mut state.journal;
                journal.entries.extend(contents.entries);
                journal.entries.sort_by_key(|entry| entry.incident.start);
                journal.foreign_folders = contents.foreign_folders;
                journal.baseline_bytes = contents.baseline_bytes.min(share);
                contents.baseline.into_iter().for_each(|snapshot| journal.baseline.restore(snapshot));
                state.unread = None;
            }
            Err(error) => state.unread = Some(format!("{} cannot be read: {error}.", folder.path.display())),
        }
    }

    /// Returns whether everything is written.
    pub fn write(&self, stopping: bool) -> bool {
        let Some(folder) = &self.folder else { return true };
        let outcome = self.write_incidents(folder).and_then(|()| self.write_baseline(folder, stopping));
        let failure = outcome.err().map(|error| store::why_unwritable(&folder.path, &error));
        let mut state = self.shared.lock();
        if let (Some(why), None) = (&failure, &state.failure) {
            tracing::warn!("incidents are not saved: {why}");
        }
        state.failure = failure;
        state.failure.is_none()
    }

    fn delete_marked(&self, folder: &Folder) {
        let to_delete = std::mem::take(&mut self.shared.lock().journal.to_delete);
        for (id, part) in to_delete {
            if let Err(error) = folder.remove(&id, part) {
                tracing::warn!(incident = id, %error, "an old incident cannot be deleted");
            }
        }
    }

    /// Every record goes before any evidence, since the disk may have room for little.
    fn write_incidents(&self, folder: &Folder) -> io::Result<()> {
        loop {
            self.delete_marked(folder);
            let mut state = self.shared.lock();
            let entries = &mut state.journal.entries;
            if let Some(entry) = entries.iter_mut().find(|entry| entry.changed) {
                (entry.changed, entry.on_disk) = (false, true);
                let (incident, public) = (entry.incident.clone(), entry.public.clone());
                drop(state);
                folder.write_record(&incident, public).inspect_err(|_| {
                    self.shared.lock().journal.entry(&incident.id).into_iter().for_each(|entry| entry.changed = true);
                })?;
                continue;
            }
            let next = entries.iter().find_map(|entry| {
                let (part, evidence) = entry.unsaved.first_key_value()?;
                Some((entry.incident.id.clone(), *part, evidence.clone()))
            });
            drop(state);
            let Some((id, part, evidence)) = next else { return Ok(()) };
            self.write_part(folder, &id, part, &evidence)?;
        }
    }

    fn write_part(&self, folder: &Folder, id: &str, part: Part, evidence: &Evidence) -> io::Result<()> {
        let room = folder::room_for(evidence);
        if !self.shared.lock().journal.make_room(id, part, room) {
            return Ok(());
        }
        self.delete_marked(folder);
        let written = folder.write_part(id, part, evidence);
        if let Some(entry) = self.shared.lock().journal.entry(id) {
            match written {
                Ok(()) => entry.unsaved.retain(|other, waiting| *other != part || !waiting.is(evidence)),
                Err(_) => drop(entry.saved.remove(&part)),
            }
        }
        written
    }

    fn write_baseline(&self, folder: &Folder, stopping: bool) -> io::Result<()> {
        let Some(snapshot) = self.shared.lock().journal.baseline.due(stopping).cloned() else { return Ok(()) };
        let room = folder::room_for(&snapshot);
        let fits = self.shared.lock().journal.make_room_for_baseline(room);
        self.delete_marked(folder);
        folder.write_baseline(fits.then_some(&*snapshot))?;
        self.shared.lock().journal.baseline.saved = Some(snapshot.taken);
        Ok(())
    }

    pub fn whole_as_json(&self, id: &str, audience: Audience) -> Option<Vec<u8>> {
        let whole = match audience {
            Audience::Node => self.whole(id)?,
            Audience::Anyone => public::whole(self.whole(id)?).ok()?,
        };
        let mut json = Vec::with_capacity(usize::try_from(folder::room_for(&whole)).ok()?);
        serde_json::to_writer(&mut json, &whole).ok()?;
        json.push(b'\n');
        Some(json)
    }

    /// A part that is damaged, or that would make the incident too large, is left out.
    fn whole(&self, id: &str) -> Option<WholeIncident> {
        let (mut incident, saved, unsaved) = {
            let mut state = self.shared.lock();
            let entry = state.journal.entry(id)?;
            (entry.record(), entry.saved.clone(), entry.unsaved.clone())
        };
        let (mut parts, mut left) = (BTreeMap::new(), LARGEST_INCIDENT);
        incident.kept.retain(|&part| {
            let found = match (unsaved.get(&part), saved.get(&part), &self.folder) {
                (Some(evidence), ..) => Some((evidence.clone(), folder::room_for(evidence))),
                (None, Some(&room), Some(folder)) => folder.read_part(id, part, left).map(|evidence| (evidence, room)),
                _ => None,
            };
            let Some((evidence, room)) = found.filter(|(_, room)| *room <= left) else { return false };
            left -= room;
            parts.insert(part, evidence);
            true
        });
        let mut take = |part| parts.remove(&part);
        Some(WholeIncident {
            incident_format: INCIDENT_FORMAT,
            incident,
            report: take(Part::Report).and_then(Evidence::into_report),
            snapshot: take(Part::Snapshot).and_then(Evidence::into_snapshot),
            worst_report: take(Part::WorstReport).and_then(Evidence::into_report),
            worst_snapshot: take(Part::WorstSnapshot).and_then(Evidence::into_snapshot),
            healthy_snapshot: take(Part::HealthySnapshot).and_then(Evidence::into_snapshot),
        })
    }
}
