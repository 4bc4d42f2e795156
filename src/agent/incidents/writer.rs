//! The thread that does all of the incidents' disk work. It never holds the lock while it waits for the disk.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};

use nodenet_core::model::{INCIDENT_FORMAT, Part};
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::folder::{self, Folder};
use super::journal::{Evidence, LARGEST_INCIDENT};
use super::{Shared, public};
use crate::agent::store;
use crate::sinks::http::Audience;

/// After a failed write.
const RETRY_AFTER: Duration = Duration::from_secs(10);

pub enum Job {
    Write,
    /// The permit travels with the bytes, to bound how many incidents are in memory.
    Read(String, Audience, OwnedSemaphorePermit, oneshot::Sender<Option<Sending>>),
    /// Write what is left, and say when that is done.
    Stop(Sender<()>),
}

pub struct Sending {
    json: Vec<u8>,
    _permit: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Sending {
    fn as_ref(&self) -> &[u8] {
        &self.json
    }
}

pub struct IncidentWriter {
    pub shared: Arc<Shared>,
    /// `None`: nothing is saved.
    pub folder: Option<Folder>,
}

impl IncidentWriter {
    pub fn run(&self, loaded: oneshot::Sender<()>, jobs: &Receiver<Job>) {
        self.load();
        let _ = loaded.send(());
        let mut failed_at: Option<Instant> = None;
        while let Ok(job) = jobs.recv() {
            match job {
                Job::Write => {
                    self.shared.lock().is_asked = false;
                    if failed_at.is_none_or(|at| at.elapsed() >= RETRY_AFTER) {
                        failed_at = (!self.write(false)).then(Instant::now);
                    }
                }
                Job::Read(id, audience, permit, answer) => {
                    let json = self.whole(&id);
                    let json = if audience == Audience::Node { json } else { json.and_then(public::whole) };
                    drop(answer.send(json.map(|json| Sending { json, _permit: permit })))
                }
                Job::Stop(done) => {
                    self.write(true);
                    let _ = done.send(());
                }
            }
        }
    }

    fn load(&self) {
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
    fn write(&self, stopping: bool) -> bool {
        let Some(folder) = &self.folder else { return true };
        self.shared.lock().writing_since = Some(Instant::now());
        let outcome = self.write_incidents(folder).and_then(|()| self.write_baseline(folder, stopping));
        let failure = outcome.err().map(|error| store::why_unwritable(&folder.path, &error));
        let mut state = self.shared.lock();
        if let (Some(why), None) = (&failure, &state.failure) {
            tracing::warn!("incidents are not saved: {why}");
        }
        (state.writing_since, state.failure) = (None, failure);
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

    /// The JSON of a `WholeIncident`, spliced from its files so that fields of other releases survive.
    fn whole(&self, id: &str) -> Option<Vec<u8>> {
        let (mut incident, unsaved, room) = {
            let mut state = self.shared.lock();
            let entry = state.journal.entry(id)?;
            (entry.record(), entry.unsaved.clone(), entry.bytes().min(LARGEST_INCIDENT))
        };
        let mut json = Vec::with_capacity(usize::try_from(room).ok()?);
        json.extend(format!(r#"{{"incident_format":{INCIDENT_FORMAT}"#).bytes());
        incident.kept.retain(|&part| {
            let start = json.len();
            json.extend(format!(r#","{}":"#, <&str>::from(part)).bytes());
            let left = LARGEST_INCIDENT.saturating_sub(start as u64);
            let is_added = match (unsaved.get(&part), &self.folder) {
                (Some(evidence), _) => {
                    folder::room_for(evidence) <= left && serde_json::to_writer(&mut json, evidence).is_ok()
                }
                (None, Some(folder)) => folder.read_part(id, part, left, &mut json).is_ok(),
                (None, None) => false,
            };
            if !is_added {
                json.truncate(start);
            }
            is_added
        });
        json.extend(format!(",\"incident\":{}}}\n", serde_json::to_string(&incident).ok()?).bytes());
        Some(json)
    }
}
