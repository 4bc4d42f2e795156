//! host-local's lease files. Only names and times are read: a file holds its address whatever is in it.

use std::fs::Metadata;
use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use nodenet_core::model::{Lease, Observed};

use crate::sources::files::NodeFiles;

pub const DEFAULT_DATA_DIR: &str = "/var/lib/cni/networks";
/// Twice a /16 that has leaked to the last address.
const MOST_ENTRIES: usize = 131_072;
/// A folder's times are coarse, so a second change just after a scan can leave them as they were.
const SETTLING: Duration = Duration::from_millis(1100);
/// Touching a lease does not change its folder.
const FULL_REFRESH: Duration = Duration::from_secs(9);

/// Scans the folder only when it has changed.
#[derive(Default)]
pub struct LeaseReader {
    last: Option<Scan>,
}

struct Scan {
    stamp: Stamp,
    stamp_seen: Instant,
    started: Instant,
    leases: Vec<Lease>,
}

#[derive(PartialEq)]
struct Stamp {
    file: (u64, u64),
    changed: (i64, i64),
}

impl Stamp {
    fn of(folder: &Metadata) -> Self {
        Self { file: (folder.dev(), folder.ino()), changed: (folder.ctime(), folder.ctime_nsec()) }
    }
}

impl LeaseReader {
    pub fn read(&mut self, files: &NodeFiles, folder: &Path) -> Observed<Vec<Lease>> {
        let leases = self.scan_if_changed(files, folder).or_else(|error| {
            let empty = error.kind() == ErrorKind::NotFound && is_not_yet_created(files, folder)?;
            if empty { Ok(Vec::new()) } else { Err(error) }
        });
        leases.map_err(|error| files.explain(folder, &error, "hostPaths.cniData")).into()
    }

    fn scan_if_changed(&mut self, files: &NodeFiles, folder: &Path) -> io::Result<Vec<Lease>> {
        let last = self.last.take();
        let (located, metadata) = files.folder(folder)?;
        let (stamp, started) = (Stamp::of(&metadata), Instant::now());
        let scan = match last.filter(|last| last.stamp == stamp) {
            Some(last) if last.started - last.stamp_seen > SETTLING && started - last.started < FULL_REFRESH => last,
            last => {
                let stamp_seen = last.map_or(started, |last| last.stamp_seen);
                Scan { stamp, stamp_seen, started, leases: scan(&located)? }
            }
        };
        Ok(self.last.insert(scan).leases.clone())
    }
}

/// host-local makes its folders for the first pod.
fn is_not_yet_created(files: &NodeFiles, folder: &Path) -> io::Result<bool> {
    let data_dir = folder.parent().unwrap_or(folder);
    let mounts = data_dir.ancestors().take(if data_dir == Path::new(DEFAULT_DATA_DIR) { 2 } else { 1 });
    for mount in mounts {
        match files.folder(mount) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            found => return found.map(|_| true),
        }
    }
    files.is_truly_absent(folder)
}

fn scan(folder: &Path) -> io::Result<Vec<Lease>> {
    let mut leases = Vec::new();
    for (index, entry) in folder.read_dir()?.enumerate() {
        if index >= MOST_ENTRIES {
            return Err(io::Error::other(format!("it holds more than {MOST_ENTRIES} files")));
        }
        let entry = entry?;
        let Some(address) = entry.file_name().to_str().and_then(leased_address) else { continue };
        match entry.metadata() {
            // Released since it was listed.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            metadata => leases.push(Lease { address, modified: metadata.ok().map(|metadata| metadata.mtime()) }),
        }
    }
    leases.sort_unstable_by_key(|lease| lease.address);
    Ok(leases)
}

/// Another spelling of an address is not the file that host-local would create, so it blocks nothing.
fn leased_address(name: &str) -> Option<IpAddr> {
    name.parse().ok().filter(|address: &IpAddr| address.is_ipv4() || address.to_string() == name)
}
