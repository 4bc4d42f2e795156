//! The files that `-f` and `--with` name.

use std::fmt::Display;
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::kustomize::is_kustomization;

/// Several times the manifests of a large cluster's two namespaces.
const MOST_BYTES: u64 = 64 << 20;
const MOST_ENTRIES: usize = 100_000;

pub struct File {
    pub path: PathBuf,
    /// For messages.
    pub name: Rc<str>,
    pub bytes: Vec<u8>,
}

impl File {
    pub fn blame(&self, line: u64, cause: impl Display) -> String {
        format!("{}, line {line}: {cause}", self.name)
    }
}

/// A folder gives its manifests at any depth, in the order of their names.
pub fn read(paths: &[PathBuf]) -> Result<Vec<File>, String> {
    let mut files = Vec::new();
    let mut room = MOST_BYTES;
    for given in paths {
        let is_stdin = given == Path::new("-");
        let found = if !is_stdin && given.is_dir() { manifests_in(given)? } else { vec![given.clone()] };
        for path in found {
            let name = if is_stdin { "standard input".into() } else { path.display().to_string() };
            let mut bytes = Vec::new();
            let read = match is_stdin {
                true => io::stdin().take(room + 1).read_to_end(&mut bytes),
                false => fs::File::open(&path).and_then(|file| file.take(room + 1).read_to_end(&mut bytes)),
            };
            let size = read.map_err(|error| format!("{name}: {error}"))?;
            room = room
                .checked_sub(size as u64)
                .ok_or(format!("{name}: the manifests may be {} MiB in all", MOST_BYTES >> 20))?;
            bytes.shrink_to_fit();
            files.push(File { path, name: name.into(), bytes });
        }
    }
    Ok(files)
}

fn manifests_in(top: &Path) -> Result<Vec<PathBuf>, String> {
    let (mut folders, mut files, mut seen) = (vec![top.to_owned()], Vec::new(), std::collections::BTreeSet::new());
    let mut entries = 0;
    while let Some(folder) = folders.pop() {
        let failed = |error: io::Error| format!("{}: {error}", folder.display());
        // Links may lead in a circle.
        if !seen.insert(fs::canonicalize(&folder).map_err(failed)?) {
            continue;
        }
        for entry in fs::read_dir(&folder).map_err(failed)? {
            let entry = entry.map_err(failed)?;
            let path = entry.path();
            entries += 1;
            let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
            if entries > MOST_ENTRIES {
                return Err(format!("{}: the folder holds more than {MOST_ENTRIES} files", top.display()));
            } else if entry.file_name().as_encoded_bytes().starts_with(b".") {
                continue;
            } else if path.is_dir() {
                folders.push(path);
            } else if (["yaml", "yml", "json"].iter().any(|known| extension == *known) || is_kustomization(&path))
                && (path.is_file() || !path.exists())
            {
                files.push(path);
            }
        }
    }
    files.sort();
    if files.is_empty() {
        Err(format!("{}: the folder has no .yaml, .yml or .json file", top.display()))
    } else {
        Ok(files)
    }
}
