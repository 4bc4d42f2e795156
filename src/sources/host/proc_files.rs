//! Keeps procfs's files open, since finding and opening one costs the kernel more than reading it again.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use rustix::fs::{PROC_SUPER_MAGIC, fstatfs};

use crate::sources::files::{LARGEST_FILE, read_bounded};

/// The node's own settings and counters, and the settings of a few links.
const MOST_KEPT: usize = 28;

pub struct ProcFiles {
    folder: PathBuf,
    kept: RefCell<BTreeMap<String, File>>,
}

impl ProcFiles {
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), kept: RefCell::default() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub fn close_all(&self) {
        self.kept.take();
    }

    pub fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        let mut kept = self.kept.borrow_mut();
        // A file whose link or module has gone fails to read, and its successor is opened below.
        if let Some(bytes) = kept.get(name).and_then(|file| read_again(file, name.starts_with("sys/"))) {
            return Ok(bytes);
        }
        kept.remove(name);
        let path = self.path(name);
        let bytes = read_bounded(&path)?;
        // Anywhere else, an open file would outlive its replacement.
        let is_procfs = |file: &File| fstatfs(file).is_ok_and(|system| system.f_type == PROC_SUPER_MAGIC);
        if kept.len() < MOST_KEPT {
            kept.extend(File::open(path).ok().filter(is_procfs).map(|file| (name.to_owned(), file)));
        }
        Ok(bytes)
    }
}

/// A sysctl comes whole in one read, and a table a page at a time.
fn read_again(file: &File, is_sysctl: bool) -> Option<Vec<u8>> {
    let (mut bytes, mut page) = (Vec::new(), [0; 4096]);
    // The kernel allocates as much as a sysctl's reader asks for.
    let page = if is_sysctl { &mut page[..64] } else { &mut page[..] };
    while bytes.len() as u64 <= LARGEST_FILE {
        let length = file.read_at(page, bytes.len() as u64).ok()?;
        bytes.extend_from_slice(&page[..length]);
        if length == 0 || (is_sysctl && length < page.len()) {
            return Some(bytes);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kept_file_gives_what_it_holds_now() {
        let proc = ProcFiles::new("/proc");
        let [first, second, third] = [(); 3].map(|()| proc.read("sys/kernel/random/uuid").unwrap());
        assert!(first != second && second != third && third.len() == first.len());
        assert_eq!(proc.read("filesystems").unwrap(), proc.read("filesystems").unwrap());
        assert_eq!(proc.kept.borrow().len(), 2);
    }

    #[test]
    fn a_plain_file_is_opened_each_time() {
        let folder = tempfile::tempdir().unwrap();
        let proc = ProcFiles::new(folder.path());
        std::fs::write(proc.path("count"), "1").unwrap();
        assert_eq!(proc.read("count").unwrap(), b"1");
        std::fs::remove_file(proc.path("count")).unwrap();
        assert!(proc.read("count").is_err());
    }
}
