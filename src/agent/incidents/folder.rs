//! The incidents on disk: a folder for each, with its record and a plain JSON file for each part.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use nodenet_core::model::{INCIDENT_FORMAT, Incident, Part, Snapshot};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;

use super::journal::{Entry, Evidence, ForeignFolder};
use super::public::PublicPart;
use crate::agent::store;
use crate::agent::store::Owner;

const RECORD: &str = "incident.json";
const BASELINE: &str = "last-healthy.json";
const LARGEST_RECORD: u64 = 256 << 10;
/// Files take whole blocks.
const BLOCK: u64 = 4096;

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    incident_format: u32,
    owner: Owner,
    content: T,
    /// Of a record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    public: Option<PublicPart>,
}

pub struct Folder {
    pub path: PathBuf,
    owner: Owner,
}

#[derive(Default)]
pub struct Contents {
    pub entries: Vec<Entry>,
    pub foreign_folders: Vec<ForeignFolder>,
    pub baseline: Option<Snapshot>,
    pub baseline_bytes: u64,
}

fn in_blocks(bytes: u64) -> u64 {
    bytes.div_ceil(BLOCK).saturating_mul(BLOCK)
}

/// The room that a value takes as a file, found without holding its text.
pub fn room_for(value: &impl Serialize) -> u64 {
    struct Count(u64);
    impl Write for Count {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len() as u64;
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut count = Count(0);
    serde_json::to_writer(&mut count, value).map_or(u64::MAX / 2, |()| in_blocks(count.0))
}

fn file_of(part: Part) -> String {
    format!("{}.json", <&str>::from(part))
}

fn room_of(path: &Path) -> Option<u64> {
    fs::symlink_metadata(path).ok().filter(fs::Metadata::is_file).map(|metadata| in_blocks(metadata.len()))
}

/// Opening a pipe would wait for a writer, hence the look before.
fn open(path: &Path, largest: u64) -> io::Result<File> {
    match room_of(path) {
        Some(room) if room <= in_blocks(largest) => File::open(path),
        Some(_) => Err(ErrorKind::FileTooLarge.into()),
        None => Err(ErrorKind::NotFound.into()),
    }
}

fn read<T: DeserializeOwned>(path: &Path, largest: u64) -> Option<T> {
    let mut json = Vec::new();
    open(path, largest).ok()?.take(largest).read_to_end(&mut json).ok()?;
    // The reader that the command line uses. Another would be a second copy of it in the binary, of 300 KB.
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(&json)).ok()
}

fn write(folder: &Path, name: &str, value: &impl Serialize) -> io::Result<()> {
    store::replace(folder, name, |file| Ok(serde_json::to_writer(file, value)?))
}

fn if_there(removed: io::Result<()>) -> io::Result<()> {
    removed.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

impl Folder {
    pub fn new(data_dir: &Path, owner: Owner) -> Self {
        Self { path: data_dir.join("incidents"), owner }
    }

    /// Whatever is not named as an incident is left alone.
    pub fn load(&self, largest_baseline: u64) -> io::Result<Contents> {
        let listing = match fs::read_dir(&self.path) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                return Ok(Contents::default());
            }
            listing => listing?,
        };
        let baseline = self.path.join(BASELINE);
        let mut contents = Contents {
            baseline: self.read(&baseline, largest_baseline + BLOCK).map(|stored| stored.content),
            baseline_bytes: room_of(&baseline).unwrap_or(0),
            ..Contents::default()
        };
        for item in listing.flatten().filter(|item| item.file_type().is_ok_and(|kind| kind.is_dir())) {
            let Some(id) = item.file_name().into_string().ok().filter(|name| Incident::is_id(name)) else { continue };
            let folder = item.path();
            let files = || fs::read_dir(&folder).into_iter().flatten().flatten().map(|file| file.path());
            // What a crash left half written.
            files()
                .filter(|file| file.extension().is_some_and(|it| it == "new"))
                .for_each(|it| drop(fs::remove_file(it)));
            match self.read::<Incident>(&folder.join(RECORD), LARGEST_RECORD).filter(|stored| stored.content.id == id) {
                Some(Stored { content, public, .. }) => {
                    let saved = Part::iter().filter_map(|part| Some((part, room_of(&folder.join(file_of(part)))?)));
                    contents.entries.push(Entry::loaded(content, public, saved.collect()));
                }
                None if fs::remove_dir(&folder).is_ok() => {}
                None => {
                    let modified = item.metadata().and_then(|metadata| metadata.modified()).ok();
                    let modified = modified.and_then(|time| Timestamp::try_from(time).ok()).unwrap_or_default();
                    let bytes = files().filter_map(|file| room_of(&file)).fold(BLOCK, u64::saturating_add);
                    contents.foreign_folders.push(ForeignFolder { id, bytes, modified });
                }
            }
        }
        Ok(contents)
    }

    fn read<T: DeserializeOwned>(&self, path: &Path, largest: u64) -> Option<Stored<T>> {
        let stored: Stored<T> = read(path, largest)?;
        (stored.incident_format <= INCIDENT_FORMAT && stored.owner == self.owner).then_some(stored)
    }

    fn stored<T>(&self, content: T) -> Stored<T> {
        Stored { incident_format: INCIDENT_FORMAT, owner: self.owner.clone(), content, public: None }
    }

    pub fn write_record(&self, incident: &Incident, public: Option<PublicPart>) -> io::Result<()> {
        write(&self.path.join(&incident.id), RECORD, &Stored { public, ..self.stored(incident) })
    }

    pub fn write_part(&self, id: &str, part: Part, content: &impl Serialize) -> io::Result<()> {
        write(&self.path.join(id), &file_of(part), content)
    }

    /// `None` deletes it.
    pub fn write_baseline(&self, snapshot: Option<&Snapshot>) -> io::Result<()> {
        match snapshot {
            Some(snapshot) => write(&self.path, BASELINE, &self.stored(snapshot)),
            None => if_there(fs::remove_file(self.path.join(BASELINE))),
        }
    }

    pub fn read_part(&self, id: &str, part: Part, largest: u64) -> Option<Evidence> {
        let path = self.path.join(id).join(file_of(part));
        Some(match part {
            Part::Report | Part::WorstReport => Evidence::Report(Arc::new(read(&path, largest)?)),
            Part::Snapshot | Part::WorstSnapshot | Part::HealthySnapshot => {
                Evidence::Snapshot(Arc::new(read(&path, largest)?))
            }
        })
    }

    pub fn remove(&self, id: &str, part: Option<Part>) -> io::Result<()> {
        let folder = self.path.join(id);
        if_there(match part {
            Some(part) => fs::remove_file(folder.join(file_of(part))),
            None => fs::remove_dir_all(folder),
        })
    }
}
