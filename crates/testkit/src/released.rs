//! Reading the frozen files.

use std::path::PathBuf;

pub fn path(name: &str) -> PathBuf {
    crate::in_repository("tests/released/3e29454").join(name)
}

/// The words of each line that is no comment.
pub fn rows(name: &str) -> Vec<Vec<String>> {
    let text = std::fs::read_to_string(path(name)).unwrap();
    let lines = text.lines().filter(|line| !line.starts_with('#'));
    let rows: Vec<_> = lines.map(|line| line.split_whitespace().map(String::from).collect()).collect();
    assert!(!rows.is_empty(), "{name} is empty");
    rows
}
