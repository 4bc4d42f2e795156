//! Packing files into a bundle as they come.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::saved::{Manifest, layout};
use crate::{Failure, output};

pub struct Writer {
    archive: tar::Builder<GzEncoder<Box<dyn Write + Send>>>,
    /// For messages.
    name: String,
}

pub fn cannot_write(name: &str, error: &io::Error) -> Failure {
    Failure::Unknown(format!("cannot write {name}: {error}"))
}

impl Writer {
    pub fn new(name: &str, file: Box<dyn Write + Send>) -> Self {
        Self { archive: tar::Builder::new(GzEncoder::new(file, Compression::default())), name: name.into() }
    }

    pub fn add(&mut self, path: &str, json: &[u8]) -> Result<(), Failure> {
        let mut header = tar::Header::new_gnu();
        header.set_size(json.len() as u64);
        header.set_mode(0o600);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(nodenet_io::clock::now().as_second().unsigned_abs());
        self.archive.append_data(&mut header, path, json).map_err(|error| cannot_write(&self.name, &error))
    }

    /// The manifest comes last, since it says what could not be had.
    pub fn finish(mut self, manifest: &Manifest) -> Result<(), Failure> {
        let json = serde_json::to_vec_pretty(manifest).map_err(|error| cannot_write(&self.name, &error.into()))?;
        self.add(&layout::manifest(), &json)?;
        let flushed = self.archive.into_inner().and_then(GzEncoder::finish).and_then(|mut file| file.flush());
        flushed.map_err(|error| cannot_write(&self.name, &error))
    }
}

/// A line of progress every few seconds, which suits a log as well as a terminal.
pub struct Ticker {
    done: usize,
    last: Instant,
}

impl Ticker {
    const EVERY: Duration = Duration::from_secs(3);

    pub fn new() -> Self {
        Self { done: 0, last: Instant::now() }
    }

    pub fn advance(&mut self, line: impl FnOnce(usize) -> String) {
        self.done += 1;
        if self.last.elapsed() >= Self::EVERY {
            output::remark(&line(self.done));
            self.last = Instant::now();
        }
    }
}
