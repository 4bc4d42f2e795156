//! What the agent remembers across restarts: one small JSON file, read and written on a thread of its own.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot::Receiver;
use tokio::sync::oneshot::error::TryRecvError;

use crate::worker::Worker;

/// Raised when a stored field changes its meaning. A new field with a default needs none.
const VERSION: u32 = 1;
const FILE: &str = "state.json";
/// One name, so that a crash loop cannot fill the disk.
const ASIDE: &str = "state.json.unused";
const LARGEST: usize = 1 << 20;
/// The longest that the caller waits for the disk, once at the start and once at the end.
const PATIENCE: Duration = Duration::from_secs(1);
/// After this long, the agent has learnt again most of what a fresh start lost.
const FRESH_START_NOTED_FOR: Duration = Duration::from_secs(60 * 60);

/// Whose state it is. A disk can be cloned, and a machine can join another cluster.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Owner {
    pub node: String,
    pub cluster: String,
}

impl Owner {
    /// Names the cluster by the SHA-256 of its CA's certificates, however the PEM is laid out.
    pub fn new(node: &str, cluster_ca_pem: &str) -> Self {
        let mut digest = ring::digest::Context::new(&ring::digest::SHA256);
        CertificateDer::pem_slice_iter(cluster_ca_pem.as_bytes()).flatten().for_each(|der| digest.update(&der));
        let cluster = digest.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        Self { node: node.to_owned(), cluster }
    }
}

#[derive(Serialize, Deserialize)]
struct Saved<T> {
    version: u32,
    owner: Owner,
    state: T,
}

/// `None` where there is no file.
type Contents = io::Result<Option<Vec<u8>>>;

/// What the caller and the thread share.
#[derive(Default)]
struct Progress {
    /// Only the newest, so a slow disk builds no queue.
    unwritten: Option<Vec<u8>>,
    failure: Option<String>,
    fresh_start: Option<(Instant, String)>,
}

pub struct Store {
    pub owner: Owner,
    folder: PathBuf,
    /// `None`: saving is switched off.
    worker: Option<Worker<PathBuf>>,
    /// The read that `load` stopped waiting for.
    late: Option<Receiver<Contents>>,
    progress: Arc<Mutex<Progress>>,
}

impl Store {
    /// Returns at once. With no folder, nothing is read or saved.
    pub fn open(folder: Option<&Path>, owner: Owner) -> Self {
        let worker = folder.map(Path::to_owned).map(|folder| Worker::start("store", |_| folder));
        let folder = folder.unwrap_or(Path::new("")).into();
        let store = Self { owner, folder, worker, late: None, progress: Arc::default() };
        let progress = store.progress.clone();
        store.run(move |folder| {
            if let Err(error) = check_writable(folder) {
                lock(&progress).failure = Some(cannot_write(folder, &error));
            }
        });
        store
    }

    /// Waits for the disk for at most a second, so call it once, at the start. `None` is a fresh start, unless
    /// [`Store::load_late`] then gives the state.
    pub fn load<T: DeserializeOwned>(&mut self) -> Option<T> {
        self.late = self.run(read);
        self.flush(PATIENCE);
        let contents = self.take_contents()?;
        self.use_or_put_aside(contents)
    }

    /// Never waits. It answers once, when a read that was too slow for `load` has ended. Nothing is saved until then.
    pub fn load_late<T: DeserializeOwned + Default>(&mut self) -> Option<T> {
        let contents = self.take_contents()?;
        Some(self.use_or_put_aside(contents).unwrap_or_default())
    }

    fn take_contents(&mut self) -> Option<Contents> {
        let contents = match self.late.as_mut()?.try_recv() {
            Err(TryRecvError::Empty) => return None,
            ended => ended.unwrap_or(Ok(None)),
        };
        self.late = None;
        Some(contents)
    }

    fn use_or_put_aside<T: DeserializeOwned>(&self, contents: Contents) -> Option<T> {
        let why = match contents {
            Ok(bytes) => match decode(&bytes?, &self.owner) {
                Ok(state) => return Some(state),
                Err(why) => why,
            },
            Err(error) => format!("cannot be read ({error})"),
        };
        let note = format!("The agent started afresh: {} {why}.", self.folder.join(FILE).display());
        lock(&self.progress).fresh_start = Some((Instant::now(), note));
        let progress = self.progress.clone();
        self.run(move |folder| {
            if fs::rename(folder.join(FILE), folder.join(ASIDE)).is_ok()
                && let Some((_, note)) = &mut lock(&progress).fresh_start
            {
                note.push_str(&format!(" It is kept aside as {ASIDE}."));
            }
        });
        None
    }

    /// Never waits: the thread writes it. Dropping the store waits a moment for that.
    pub fn save<T: Serialize>(&mut self, state: &T) {
        if self.worker.is_none() || self.late.is_some() {
            return;
        }
        let bytes = match serde_json::to_vec(&Saved { version: VERSION, owner: self.owner.clone(), state }) {
            Ok(bytes) if bytes.len() <= LARGEST => bytes,
            refused => {
                let why = refused.map_or_else(|error| error.to_string(), |_| "it is larger than 1 MiB".into());
                return lock(&self.progress).failure = Some(format!("The agent's state is not saved: {why}."));
            }
        };
        if lock(&self.progress).unwritten.replace(bytes).is_some() {
            return;
        }
        let progress = self.progress.clone();
        self.run(move |folder| {
            let Some(bytes) = lock(&progress).unwritten.take() else { return };
            let failure = write(folder, &bytes).err().map(|error| cannot_write(folder, &error));
            lock(&progress).failure = failure;
        });
    }

    /// A sentence for the report, while the disk is slow or fails, and for an hour after a saved file could not be used.
    pub fn note(&self) -> Option<String> {
        if self.late.is_some() {
            let file = self.folder.join(FILE);
            return Some(format!("{} is still being read, and nothing is saved until it has been.", file.display()));
        }
        let progress = lock(&self.progress);
        let stuck = self.worker.as_ref().and_then(Worker::trouble);
        let stuck = stuck.map(|why| cannot_write(&self.folder, &io::Error::other(why)));
        let fresh_start = progress.fresh_start.clone().filter(|(since, _)| since.elapsed() < FRESH_START_NOTED_FOR);
        let notes = [fresh_start.map(|(_, note)| note), stuck.or_else(|| progress.failure.clone())];
        notes.into_iter().flatten().reduce(|first, second| format!("{first} {second}"))
    }

    fn run<T: Send + 'static>(&self, job: impl FnOnce(&Path) -> T + Send + 'static) -> Option<Receiver<T>> {
        Some(self.worker.as_ref()?.submit(|folder| job(folder)))
    }

    /// Whether the thread finished what it was given within `patience`.
    fn flush(&self, patience: Duration) -> bool {
        self.worker.as_ref().is_none_or(|worker| worker.flush(patience))
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.flush(PATIENCE);
    }
}

fn lock(progress: &Mutex<Progress>) -> MutexGuard<'_, Progress> {
    progress.lock().unwrap_or_else(PoisonError::into_inner)
}

fn check_writable(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    Ok(rustix::fs::access(folder, rustix::fs::Access::WRITE_OK)?)
}

fn read(folder: &Path) -> Contents {
    let path = folder.join(FILE);
    match fs::metadata(&path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(None),
        // Opening a pipe would wait for a writer.
        Ok(metadata) if !metadata.is_file() => return Err(io::Error::other("not a regular file")),
        _ => {}
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(LARGEST as u64 + 1).read_to_end(&mut bytes)?;
    Ok(Some(bytes))
}

/// The error ends a sentence that starts with the file's name.
fn decode<T: DeserializeOwned>(bytes: &[u8], owner: &Owner) -> Result<T, String> {
    #[derive(Deserialize)]
    struct Header {
        version: u32,
        #[serde(default)]
        owner: serde_json::Value,
    }
    if bytes.len() > LARGEST {
        return Err("is larger than 1 MiB".into());
    }
    let damaged = |error: serde_json::Error| if error.is_eof() { "is cut short" } else { "is corrupt" };
    let header: Header = serde_json::from_slice(bytes).map_err(damaged)?;
    if header.version > VERSION {
        return Err(format!("has version {}, and this agent reads up to {VERSION}", header.version));
    }
    match Owner::deserialize(header.owner).map_err(damaged)? {
        saved if saved.cluster != owner.cluster => Err("belongs to a cluster with another CA".into()),
        saved if saved.node != owner.node => Err("belongs to another node".into()),
        _ => Ok(serde_json::from_slice::<Saved<T>>(bytes).map_err(damaged)?.state),
    }
}

fn write(folder: &Path, bytes: &[u8]) -> io::Result<()> {
    replace(folder, FILE, |file| file.write_all(bytes))
}

/// After a crash at any point, the file is the old one or the new one, whole.
pub fn replace(folder: &Path, name: &str, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let draft = folder.join(format!("{name}.new"));
    fs::create_dir_all(folder)?;
    let _ = fs::remove_file(&draft);
    let mut file = BufWriter::new(File::options().write(true).create_new(true).mode(0o600).open(&draft)?);
    let written = fill(&mut file).and_then(|()| file.flush()).and_then(|()| file.get_ref().sync_all());
    written.and_then(|()| fs::rename(&draft, folder.join(name))).inspect_err(|_| drop(fs::remove_file(&draft)))?;
    File::open(folder)?.sync_all()
}

fn cannot_write(folder: &Path, error: &io::Error) -> String {
    format!("Nothing is saved across restarts: {}.", why_unwritable(folder, error))
}

pub fn why_unwritable(folder: &Path, error: &io::Error) -> String {
    let folder = folder.display();
    match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => format!("the disk that holds {folder} is full"),
        ErrorKind::PermissionDenied => format!(
            "user {} may not write to {folder}, as happens with security.nonRoot. Give that user the node's folder, or \
             set hostPaths.data to \"\"",
            rustix::process::geteuid().as_raw()
        ),
        _ => format!("cannot write to {folder} (the setting dataDir): {error}"),
    }
}

#[cfg(test)]
mod tests;
