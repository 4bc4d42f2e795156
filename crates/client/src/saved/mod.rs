//! Reading what was saved: snapshots, incidents and bundles. An archive is read as a stream and never unpacked.

mod document;
pub mod layout;

use std::cell::Cell;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Cursor, ErrorKind, Read};
use std::path::Path;

use flate2::read::MultiGzDecoder;

pub use self::document::{Document, Manifest, Member, check_snapshot};
use self::layout::Kind;
use super::Failure;

/// Several times a snapshot with a full /16 of leases.
pub const LARGEST_FILE: usize = 32 << 20;
/// Unpacked.
pub const LARGEST_BUNDLE: u64 = 4 << 30;
pub const MOST_FILES: usize = 200_000;
/// Twice the largest supported cluster.
pub const MOST_NODES: usize = 10_000;
/// For an entry's long name and attributes, which the tar crate holds in memory.
const LARGEST_HEADER: u64 = 64 << 10;

/// One file that the user named, or one in an archive.
pub struct Item {
    /// For messages.
    pub name: String,
    /// The node's folder that it lies in.
    pub folder: Option<String>,
    /// An error only for a file in a node's folder, which leaves the other nodes readable.
    pub document: Result<Document, String>,
}

pub type Visit<'a> = dyn FnMut(Item) -> Result<(), Failure> + 'a;

/// `-` is standard input. Of a bundle's nodes, only the `wanted` files are parsed.
pub fn read(path: &Path, wanted: &dyn Fn(Kind) -> bool, visit: &mut Visit) -> Result<(), Failure> {
    let name = path.display().to_string();
    if path == Path::new("-") {
        return read_from(&name, &mut io::stdin(), wanted, visit);
    }
    if path.is_dir() {
        return Err(refusal(&name, "this is a folder; name the snapshots in it, or the bundle that it came from"));
    }
    read_from(&name, &mut File::open(path).map_err(|error| refusal(&name, error))?, wanted, visit)
}

pub fn read_from(
    name: &str,
    source: &mut dyn Read,
    wanted: &dyn Fn(Kind) -> bool,
    visit: &mut Visit,
) -> Result<(), Failure> {
    let (is_packed, source) = peek(source, 0, b"\x1f\x8b").map_err(|error| refusal(name, error))?;
    let source: Box<dyn Read> = if is_packed { Box::new(MultiGzDecoder::new(source)) } else { Box::new(source) };
    let (is_archive, source) = peek(source, 257, b"ustar").map_err(|error| broken(name, &error))?;
    if is_archive {
        return read_archive(name, source, wanted, visit);
    }
    let mut bytes = Vec::new();
    source.take(LARGEST_FILE as u64 + 1).read_to_end(&mut bytes).map_err(|error| broken(name, &error))?;
    check_size(name, bytes.len() as u64)?;
    let document = Document::parse(&bytes).map_err(|cause| refusal(name, cause))?;
    visit(Item { name: name.into(), folder: None, document: Ok(document) })
}

/// Whether `mark` stands at `offset`, and the whole source again.
fn peek(mut source: impl Read, offset: usize, mark: &[u8]) -> io::Result<(bool, impl Read)> {
    let mut start = Vec::new();
    source.by_ref().take((offset + mark.len()) as u64).read_to_end(&mut start)?;
    Ok((start.get(offset..) == Some(mark), Cursor::new(start).chain(source)))
}

fn read_archive(
    name: &str,
    source: impl Read,
    wanted: &dyn Fn(Kind) -> bool,
    visit: &mut Visit,
) -> Result<(), Failure> {
    let allowance = Cell::new(LARGEST_HEADER);
    let mut archive = tar::Archive::new(Metered { source, allowance: &allowance, total: 0 });
    let broken = |error| broken(name, &error);
    let (mut has_json, mut lacks_manifest) = (false, None);
    for (count, entry) in archive.entries().map_err(broken)?.enumerate() {
        let mut entry = entry.map_err(broken)?;
        if count >= MOST_FILES {
            return Err(refusal(name, format!("a bundle has at most {MOST_FILES} files")));
        }
        let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let name = format!("{name}: {}", nodenet_core::model::clip(&path));
        check_size(&name, entry.size())?;
        allowance.set(entry.size() + LARGEST_HEADER);
        let Some((folder, kind)) = layout::place_of(&path).filter(|_| entry.header().entry_type().is_file()) else {
            continue;
        };
        has_json = true;
        if folder.is_some() {
            lacks_manifest.get_or_insert(true);
            if !wanted(kind) {
                continue;
            }
        }
        let mut bytes = Vec::new();
        entry.read_to_end(&mut bytes).map_err(broken)?;
        if (bytes.len() as u64) < entry.size() {
            return Err(broken(ErrorKind::UnexpectedEof.into()));
        }
        let document = match (Document::parse(&bytes), folder) {
            (Err(cause), None) => return Err(refusal(&name, cause)),
            (document, _) => document,
        };
        if matches!(document, Ok(Document::Manifest(_))) {
            lacks_manifest = Some(false);
        }
        visit(Item { name, folder: folder.map(str::to_owned), document })?;
    }
    // The checksum comes last, after as much padding as tar's largest usual block.
    allowance.set(1 << 20);
    io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(broken)?;
    match (has_json, lacks_manifest) {
        (false, _) => Err(refusal(name, "not a bundle: the archive holds no JSON file")),
        (_, Some(true)) => {
            Err(refusal(name, "the bundle has lost its bundle.json, which says whether nodes are missing"))
        }
        _ => Ok(()),
    }
}

/// Ends an archive that unpacks to more than its entries declare, or than a bundle may.
struct Metered<'a, R> {
    source: R,
    allowance: &'a Cell<u64>,
    total: u64,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        self.total += count as u64;
        let past = |limit: String| Err(io::Error::new(ErrorKind::FileTooLarge, limit));
        match self.allowance.get().checked_sub(count as u64) {
            _ if self.total > LARGEST_BUNDLE => {
                past(format!("a bundle unpacks to at most {} GiB", LARGEST_BUNDLE >> 30))
            }
            None => past(format!("what lies between a bundle's files is at most {} KiB", LARGEST_HEADER >> 10)),
            Some(left) => {
                self.allowance.set(left);
                Ok(count)
            }
        }
    }
}

fn check_size(name: &str, bytes: u64) -> Result<(), Failure> {
    match bytes > LARGEST_FILE as u64 {
        true => Err(refusal(name, format!("a snapshot or an incident is at most {} MiB", LARGEST_FILE >> 20))),
        false => Ok(()),
    }
}

pub fn check_nodes(count: usize) -> Result<(), Failure> {
    match count > MOST_NODES {
        true => Err(Failure::Usage(format!("at most {MOST_NODES} nodes are read at once"))),
        false => Ok(()),
    }
}

fn broken(name: &str, error: &io::Error) -> Failure {
    match error.kind() == ErrorKind::FileTooLarge || error.raw_os_error().is_some() {
        true => refusal(name, error),
        false => refusal(
            name,
            format!("the archive is cut short or damaged: {}", nodenet_core::model::clip(&error.to_string())),
        ),
    }
}

pub fn refusal(name: &str, cause: impl Display) -> Failure {
    Failure::Usage(format!("{name}: {cause}"))
}
