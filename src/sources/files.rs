//! Bounded reads of the node's files, by their paths on the node.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use super::file_watch::FileWatch;
use crate::worker::Activity;

/// Real CNI files are a few kilobytes, and kubelet caps a search line at 2,048 characters.
pub const LARGEST_FILE: u64 = 256 * 1024;
/// The kernel's own limit.
const MOST_SYMLINKS: u32 = 40;

pub struct NodeFiles {
    root: PathBuf,
    activity: Activity,
    watch: Option<Arc<FileWatch>>,
}

impl NodeFiles {
    pub fn new(root: PathBuf, activity: Activity) -> Self {
        Self { root, activity, watch: None }
    }

    /// Adds to the watch whatever is looked at.
    pub fn watched_by(self, watch: Arc<FileWatch>) -> Self {
        Self { watch: Some(watch), ..self }
    }

    /// Whether the whole node is in view, rather than a few mounted folders.
    pub fn sees_everything(&self) -> bool {
        self.root == Path::new("/")
    }

    /// The path in this process. Symbolic links and `..` resolve as if the root were `/`.
    pub fn locate(&self, path: &Path) -> io::Result<PathBuf> {
        self.activity.set(&path.to_string_lossy());
        let located = if self.sees_everything() {
            self.watch.iter().for_each(|watch| path.ancestors().skip(1).for_each(|folder| watch.add_names(folder)));
            path.to_owned()
        } else {
            let (mut inside, mut links_left) = (PathBuf::new(), MOST_SYMLINKS);
            self.walk(&mut inside, path, &mut links_left)?;
            self.root.join(inside)
        };
        self.watch.iter().for_each(|watch| watch.add(&located));
        Ok(located)
    }

    fn walk(&self, inside: &mut PathBuf, path: &Path, links_left: &mut u32) -> io::Result<()> {
        for component in path.components() {
            match component {
                Component::RootDir => inside.clear(),
                Component::ParentDir => _ = inside.pop(),
                Component::Normal(name) => {
                    self.watch.iter().for_each(|watch| watch.add_names(&self.root.join(&inside)));
                    inside.push(name);
                    let target = match fs::read_link(self.root.join(&inside)) {
                        Ok(target) => target,
                        // Nodes have this link, but it lies outside the mounts.
                        Err(error) if error.kind() == ErrorKind::NotFound && inside == Path::new("var/run") => {
                            "/run".into()
                        }
                        Err(_) => continue,
                    };
                    *links_left = links_left.checked_sub(1).ok_or(rustix::io::Errno::LOOP)?;
                    inside.pop();
                    self.walk(inside, &target, links_left)?;
                }
                Component::CurDir | Component::Prefix(_) => {}
            }
        }
        Ok(())
    }

    pub fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let located = self.locate(path)?;
        let metadata = fs::metadata(&located)?;
        // Opening a pipe would wait for a writer.
        if !metadata.is_file() {
            return Err(io::Error::other("not a regular file"));
        }
        // This container's own files are what its programs read, linked or not.
        if !self.sees_everything() {
            still_linked(&metadata)?;
        }
        read_bounded(&located)
    }

    pub fn folder(&self, path: &Path) -> io::Result<(PathBuf, Metadata)> {
        let located = self.locate(path)?;
        let metadata = fs::metadata(&located)?;
        if !metadata.is_dir() {
            return Err(ErrorKind::NotADirectory.into());
        }
        still_linked(&metadata)?;
        Ok((located, metadata))
    }

    /// For a path that was not found: whether it is absent from the node too, rather than just not mounted.
    pub fn is_truly_absent(&self, path: &Path) -> io::Result<bool> {
        if self.sees_everything() {
            return Ok(true);
        }
        let root = fs::metadata(&self.root)?;
        for ancestor in path.ancestors().skip(1) {
            match self.folder(ancestor) {
                Ok((_, metadata)) => return Ok(metadata.dev() != root.dev()),
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
        }
        Ok(false)
    }

    /// Why `path` is unknown, and what to do. `value` is the chart value that mounts it.
    pub fn explain(&self, path: &Path, error: &io::Error, value: &str) -> String {
        let advice = match error.kind() {
            ErrorKind::NotFound if !self.sees_everything() => {
                format!("; if it is not mounted, set the chart's platform or {value}")
            }
            ErrorKind::PermissionDenied => "; the agent must run as root to read it".into(),
            _ => String::new(),
        };
        format!("cannot read {}: {error}{advice}", path.display())
    }
}

/// A mount keeps showing a file or folder that was deleted, though the node has made a new one since.
fn still_linked(metadata: &Metadata) -> io::Result<()> {
    if metadata.nlink() == 0 {
        return Err(io::Error::other("it was deleted or replaced after it was mounted; restart this pod"));
    }
    Ok(())
}

pub fn read_bounded(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(512);
    File::open(path)?.take(LARGEST_FILE + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > LARGEST_FILE {
        return Err(io::Error::new(ErrorKind::FileTooLarge, format!("larger than {} KiB", LARGEST_FILE / 1024)));
    }
    Ok(bytes)
}

/// A short quotation from a file, with control characters spelt out.
pub fn excerpt(text: &str) -> String {
    format!("{:?}", text.chars().take(80).collect::<String>())
}

/// Why a file of lines may seem to have none, as the end of a message.
pub fn encoding_hint(bytes: &[u8]) -> &'static str {
    if bytes.contains(&0) {
        "; it holds NUL bytes, as UTF-16 does"
    } else if bytes.contains(&b'\r') && !bytes.contains(&b'\n') {
        "; line 1 is the whole file, because a carriage return alone ends no line"
    } else {
        ""
    }
}
