//! A file that appears whole or not at all, and that only its owner may read.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use tempfile::NamedTempFile;

use super::writer::cannot_write;
use crate::Failure;

pub struct Destination {
    /// For messages.
    pub name: String,
    /// `None` for standard output.
    draft: Option<(NamedTempFile, PathBuf)>,
}

impl Destination {
    pub fn open(path: &Path) -> Result<Self, Failure> {
        if path == Path::new("-") {
            return match io::stdout().is_terminal() {
                true => Err(Failure::Usage("standard output is a terminal; redirect it, or name a file".into())),
                false => Ok(Self { name: "standard output".into(), draft: None }),
            };
        }
        let name = path.display().to_string();
        // Renaming would replace a device or a link itself.
        if path.symlink_metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return Err(Failure::Usage(format!("{name} is not a plain file; name one, or `-` for standard output")));
        }
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let draft = tempfile::Builder::new().prefix(".nodenet-").tempfile_in(folder);
        let draft = draft.map_err(|error| Failure::Usage(format!("cannot write {name}: {}", error.kind())))?;
        Ok(Self { name, draft: Some((draft, path.into())) })
    }

    /// Where there should be room for another file of its size.
    pub fn folder(&self) -> PathBuf {
        self.draft.as_ref().and_then(|(draft, _)| draft.path().parent()).map_or_else(std::env::temp_dir, Path::to_owned)
    }

    pub fn stream(&self) -> Result<Box<dyn Write + Send>, Failure> {
        let Some((draft, _)) = &self.draft else { return Ok(Box::new(io::stdout())) };
        Ok(Box::new(draft.as_file().try_clone().map_err(|error| cannot_write(&self.name, &error))?))
    }

    pub fn fill_with(self, value: &impl Serialize) -> Result<(), Failure> {
        let mut stream = BufWriter::new(self.stream()?);
        let written = serde_json::to_writer_pretty(&mut stream, value).map_err(io::Error::from);
        written.and_then(|()| stream.flush()).map_err(|error| cannot_write(&self.name, &error))?;
        self.finish()
    }

    pub fn finish(self) -> Result<(), Failure> {
        let Some((draft, path)) = self.draft else { return Ok(()) };
        let kept = draft.as_file().sync_all().and_then(|()| draft.persist(path).map_err(|failed| failed.error));
        kept.map(drop).map_err(|error| cannot_write(&self.name, &error))
    }
}
