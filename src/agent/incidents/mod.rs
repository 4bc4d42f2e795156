//! The incidents that the agent keeps in its own folder. The agent's loop never waits for the disk.

mod baseline;
mod folder;
mod journal;
mod public;
#[cfg(test)]
mod tests;
mod writer;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use jiff::Timestamp;
use nodenet_core::model::{INCIDENT_FORMAT, IncidentList, Report, Snapshot};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::timeout;

use self::folder::Folder;
use self::journal::{Entry, Journal, Limits};
use self::writer::IncidentWriter;
use super::store::Owner;
use crate::config::Settings;
use crate::sinks::http::{Audience, Incidents, Unavailable};
use crate::worker::Worker;

/// With the state's own second, an agent still stops within two.
const STOP_PATIENCE: Duration = Duration::from_millis(700);
const READ_PATIENCE: Duration = Duration::from_secs(5);
/// For each audience, so that clients off the node cannot keep those on it waiting.
const MOST_BEING_SENT: [usize; 2] = [2, 1];

struct State {
    journal: Journal,
    /// Why the incidents of earlier agents are missing.
    unread: Option<String>,
    failure: Option<String>,
    /// A write is in the queue. One does all that is due, so a slow disk builds no backlog.
    is_asked: bool,
}

/// What the agent's loop, the server and the writer share.
struct Shared {
    node: String,
    has_folder: bool,
    state: Mutex<State>,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What the server reads through.
struct IncidentReader {
    shared: Arc<Shared>,
    writer: Worker<IncidentWriter>,
    being_sent: [Arc<Semaphore>; 2],
}

/// The permit travels with the job and then with the bytes, to bound the queue and the incidents in memory.
struct Sending {
    json: Vec<u8>,
    _permit: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Sending {
    fn as_ref(&self) -> &[u8] {
        &self.json
    }
}

/// Dropping it saves what is left, and waits a moment for that.
pub struct IncidentStore {
    reader: Arc<IncidentReader>,
    loaded: Option<oneshot::Receiver<()>>,
}

impl IncidentStore {
    /// Returns at once. With no `dataDir`, incidents stay in memory.
    pub fn start(settings: &Settings, owner: Owner) -> Self {
        let folder = settings.data_dir.as_deref().map(|data_dir| Folder::new(data_dir, owner));
        let state = State {
            journal: Journal::new(Limits { size: settings.history.max_size, age: settings.history.max_age }),
            unread: folder.as_ref().map(|folder| format!("{} has not been read yet.", folder.path.display())),
            failure: None,
            is_asked: false,
        };
        let shared =
            Arc::new(Shared { node: settings.node_name.clone(), has_folder: folder.is_some(), state: state.into() });
        let writer = IncidentWriter::new(shared.clone(), folder);
        let writer = Worker::start("incidents", |_| writer);
        let loaded = writer.submit(|writer| writer.load());
        let being_sent = MOST_BEING_SENT.map(|most| Arc::new(Semaphore::new(most)));
        Self { reader: Arc::new(IncidentReader { shared, writer, being_sent }), loaded: Some(loaded) }
    }

    /// Waits for the incidents of earlier agents, so that the first report can continue one.
    pub async fn settle(&mut self, patience: Duration) {
        if let Some(loaded) = self.loaded.take() {
            let _ = timeout(patience, loaded).await;
        }
    }

    pub fn observe(&self, snapshot: &Arc<Snapshot>, report: &Report) {
        let IncidentReader { shared, writer, .. } = &*self.reader;
        let mut state = shared.lock();
        state.journal.observe(snapshot, report);
        if shared.has_folder && state.journal.has_chores() && !state.is_asked {
            state.is_asked = true;
            writer.submit(IncidentWriter::write_what_is_due);
        }
    }

    pub fn reader(&self) -> Arc<dyn Incidents> {
        self.reader.clone()
    }
}

impl Drop for IncidentStore {
    fn drop(&mut self) {
        self.reader.writer.submit(|writer| writer.write(true));
        self.reader.writer.flush(STOP_PATIENCE);
    }
}

impl Incidents for IncidentReader {
    fn list(&self, since: Timestamp, most: usize, audience: Audience) -> IncidentList {
        let state = self.shared.lock();
        let stuck = self.writer.trouble().map(|why| format!("the disk does not answer ({why})"));
        let why_unsaved = (!self.shared.has_folder).then(|| "the agent has no folder (the setting dataDir)".to_owned());
        let why_unsaved = why_unsaved.or(stuck).or(state.failure.clone());
        let foreign_folders = Some(state.journal.foreign_folders.len()).filter(|count| *count > 0);
        let notes = [
            state.unread.clone(),
            why_unsaved.map(|why| format!("New incidents are lost when the agent restarts: {why}.")),
            foreign_folders.map(|count| {
                format!("Left out as damaged, from a later release, or from another node or cluster: {count}.")
            }),
        ];
        let record = |entry: &Entry| match audience {
            Audience::Node => Some(entry.record()),
            Audience::Anyone => public::record(entry.record(), entry.public.as_ref()).ok(),
        };
        let recent = state.journal.entries.iter().rev().filter(|entry| entry.incident.lasted_until(since));
        let shown = nodenet_render::incidents::first_few(recent, most, |entry| &entry.incident);
        let mut incidents: Vec<_> = shown.into_iter().filter_map(record).collect();
        incidents.reverse();
        incidents.sort_by_key(|incident| incident.start);
        let (node, notes) = (self.shared.node.clone(), notes.into_iter().flatten().map(Into::into).collect());
        IncidentList { incident_format: INCIDENT_FORMAT, node: node.into(), incidents, notes }
    }

    fn whole<'a>(&'a self, id: &'a str, audience: Audience) -> BoxFuture<'a, Result<Option<Bytes>, Unavailable>> {
        let read = async move {
            let permit = self.being_sent[audience as usize].clone().acquire_owned().await.ok()?;
            let id = id.to_owned();
            let read = move |writer: &mut IncidentWriter| {
                writer.whole_as_json(&id, audience).map(|json| Sending { json, _permit: permit })
            };
            Some(self.writer.submit(read).await.ok()?.map(Bytes::from_owner))
        };
        Box::pin(async move { timeout(READ_PATIENCE, read).await.ok().flatten().ok_or(Unavailable) })
    }
}
