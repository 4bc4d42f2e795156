//! Spares reading files that have not changed. One inotify instance serves the process, since a user has only 128.

use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::Duration;

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::io::Errno;
use tokio::time::Instant;

/// The net under changes that raise no event, such as a new mount.
const FULL_REFRESH: Duration = Duration::from_secs(30);
/// Files are read in every round for this long after a change, which outlasts the lease reader's own caching.
const UNSETTLED: Duration = Duration::from_secs(10);

pub struct FileWatch {
    /// Without it, everything counts as just changed.
    inotify: Option<OwnedFd>,
    last_change: Mutex<Instant>,
}

impl FileWatch {
    fn new() -> Arc<Self> {
        let inotify = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).ok();
        Arc::new(Self { inotify, last_change: Mutex::new(Instant::now()) })
    }

    pub fn shared() -> Arc<Self> {
        static SHARED: LazyLock<Arc<FileWatch>> = LazyLock::new(FileWatch::new);
        SHARED.clone()
    }

    /// Call this before reading the file or folder. It blocks if the path does.
    pub fn add(&self, path: &Path) {
        self.add_for(path, WatchFlags::MODIFY | WatchFlags::ATTRIB);
    }

    /// For a folder on the way to a file, of which only the names matter.
    pub fn add_names(&self, folder: &Path) {
        self.add_for(folder, WatchFlags::empty());
    }

    fn add_for(&self, path: &Path, more: WatchFlags) {
        let Some(inotify) = &self.inotify else { return };
        let names = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
        let itself = WatchFlags::DELETE_SELF | WatchFlags::MOVE_SELF;
        match inotify::add_watch(inotify, path, names | itself | more | WatchFlags::MASK_ADD) {
            // The folder above says when it comes.
            Ok(_) | Err(Errno::NOENT | Errno::NOTDIR) => {}
            Err(_) => *self.last_change.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now(),
        }
    }

    fn last_change(&self) -> Instant {
        let mut last = self.last_change.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(inotify) = &self.inotify else { return Instant::now() };
        // What is left of a storm is news at the next call.
        let events = std::iter::from_fn(|| rustix::io::read(inotify, &mut [0; 4096]).ok());
        if events.take(256).count() > 0 {
            *last = Instant::now();
        }
        *last
    }
}

/// The outcome of reading watched files, for as long as it holds.
pub struct Remembered<T> {
    watch: Arc<FileWatch>,
    last: Option<(Instant, T)>,
}

impl<T: Clone> Remembered<T> {
    pub fn new(watch: Arc<FileWatch>) -> Self {
        Self { watch, last: None }
    }

    pub fn forget(&mut self) {
        self.last = None;
    }

    /// Only an outcome that `is_whole` is kept, so that a failed read is tried again. Cancel-safe.
    pub async fn or_read(&mut self, read: impl Future<Output = T>, is_whole: impl FnOnce(&T) -> bool) -> T {
        let settled = self.watch.last_change() + UNSETTLED;
        self.last.take_if(|(began, _)| *began < settled || began.elapsed() > FULL_REFRESH);
        if let Some((_, known)) = &self.last {
            return known.clone();
        }
        let (began, fresh) = (Instant::now(), read.await);
        self.last = is_whole(&fresh).then(|| (began, fresh.clone()));
        fresh
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;
    use crate::sources::files::NodeFiles;

    #[tokio::test(start_paused = true)]
    async fn a_file_is_read_again_after_any_change_on_its_way_and_otherwise_seldom() {
        let (root, watch, reads) = (tempfile::tempdir().unwrap(), FileWatch::new(), Cell::new(0));
        let at = |path: &str| root.path().join(path);
        let files = NodeFiles::new(root.path().into(), Default::default()).watched_by(watch.clone());
        let mut remembered = Remembered::new(watch);
        let mut round = async || {
            tokio::time::advance(Duration::from_secs(5)).await;
            let read = async {
                reads.set(reads.get() + 1);
                String::from_utf8(files.read("/etc/link".as_ref()).unwrap_or_default()).unwrap()
            };
            remembered.or_read(read, |_| true).await
        };
        let write = |path, text| fs::write(at(path), text).unwrap();
        let changes: [(&dyn Fn(), &str); 7] = [
            (&|| ["etc", "a", "b"].into_iter().for_each(|name| fs::create_dir(at(name)).unwrap()), ""),
            (&|| symlink("/a/file", at("etc/link")).unwrap(), ""),
            (&|| write("a/file", "made"), "made"),
            (&|| write("a/file", "written over"), "written over"),
            (&|| (write("b/file", "renamed"), fs::rename(at("b/file"), at("a/file")).unwrap()).1, "renamed"),
            (&|| fs::rename(at("a"), at("c")).unwrap(), ""),
            (&|| (write("b/file", "another folder"), fs::rename(at("b"), at("a")).unwrap()).1, "another folder"),
        ];
        for (change, expected) in changes {
            change();
            for _ in 0..4 {
                assert_eq!(round().await, expected);
            }
            let before = reads.get();
            round().await;
            assert_eq!(reads.get(), before);
        }
        reads.set(0);
        for _ in 0..14 {
            round().await;
        }
        assert_eq!(reads.get(), 2);
    }
}
