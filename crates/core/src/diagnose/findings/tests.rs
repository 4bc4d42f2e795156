use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use nodenet_testkit::in_repository;

use super::ALL;

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}

fn is_named(path: &Path, names: &[&str]) -> bool {
    path.file_stem().is_some_and(|stem| names.iter().any(|name| stem == *name))
}

/// The Rust files at or below this path, but for tests and the crates that only tests use.
fn sources(path: PathBuf) -> Vec<PathBuf> {
    match path {
        _ if is_named(&path, &["tests", "sim", "testkit"]) => Vec::new(),
        _ if path.is_dir() => entries(&path).flat_map(sources).collect(),
        _ => Vec::from_iter(path.extension().is_some_and(|it| it == "rs").then_some(path)),
    }
}

fn file_of(id: &str) -> PathBuf {
    in_repository("crates/core/src/diagnose/findings").join(id.replace('-', "_") + ".rs")
}

#[test]
fn every_file_here_is_a_listed_finding_of_that_name() {
    let files = entries(&in_repository("crates/core/src/diagnose/findings"));
    let files: BTreeSet<_> = files.filter(|path| !is_named(path, &["mod", "prelude", "shared", "tests"])).collect();
    let listed: BTreeSet<_> = ALL.iter().map(|finding| file_of(finding.id)).collect();
    let odd: Vec<_> = files.symmetric_difference(&listed).collect();
    assert!(odd.is_empty(), "each finding needs a file named after its id, and a line in ALL: {odd:#?}");
}

#[test]
fn no_id_is_a_string_literal_outside_its_own_file() {
    let files = [sources(in_repository("src")), sources(in_repository("crates"))].concat();
    assert!(files.contains(&file_of(ALL[0].id)));
    let mut found = Vec::new();
    for file in files {
        let text = fs::read_to_string(&file).unwrap();
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let quoted = ALL.iter().filter(|finding| code.contains(&format!("\"{}\"", finding.id)));
        let strangers = quoted.filter(|finding| file != file_of(finding.id));
        let name = file.strip_prefix(in_repository("")).unwrap().display();
        found.extend(strangers.map(|finding| format!("{name}: {}", finding.id)));
    }
    assert!(found.is_empty(), "use findings::NAME::FINDING, or give Definition a field: {found:#?}");
}
