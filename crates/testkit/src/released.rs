//! Reading the frozen files of every release.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

fn entries(folder: PathBuf) -> BTreeSet<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// The file or folder of this name in each release that has one.
pub fn paths(name: &str) -> Vec<PathBuf> {
    let in_each = entries(crate::in_repository("tests/released")).into_iter().map(|release| release.join(name));
    let paths: Vec<_> = in_each.filter(|path| path.exists()).collect();
    assert!(!paths.is_empty(), "no release has {name}");
    paths
}

/// The words of each line that is no comment.
pub fn rows_in(file: &Path) -> Vec<Vec<String>> {
    let text = fs::read_to_string(file).unwrap();
    let lines = text.lines().filter(|line| !line.starts_with('#'));
    let rows: Vec<_> = lines.map(|line| line.split_whitespace().map(String::from).collect()).collect();
    assert!(!rows.is_empty(), "{} is empty", file.display());
    rows
}

/// The rows of this file in all releases, each once.
pub fn rows(name: &str) -> Vec<Vec<String>> {
    paths(name).iter().flat_map(|file| rows_in(file)).collect::<BTreeSet<_>>().into_iter().collect()
}

/// The snapshots of each recorded case, one a node.
pub fn cases() -> Vec<Vec<PathBuf>> {
    let snapshots = |case| entries(case).into_iter().filter(|path| !path.ends_with("expected.json")).collect();
    paths("snapshots").into_iter().flat_map(entries).flat_map(entries).map(snapshots).collect()
}
