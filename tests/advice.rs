//! Advice must be safe to follow when the diagnosis is wrong, so no first step may destroy anything.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use nodenet_runbooks::{RUNBOOKS, Runbook};
use nodenet_testkit::Command;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// In prose or as a command's word. `-F` and `-D` are the flush and delete of iptables and conntrack.
const DESTRUCTIVE: [&str; 17] = [
    "delete",
    "del",
    "remove",
    "rm",
    "mv",
    "replace",
    "recreate",
    "drain",
    "evict",
    "flush",
    "restart",
    "reboot",
    "kill",
    "reset",
    "uninstall",
    "-F",
    "-D",
];

fn destructive_word(step: &str) -> Option<&str> {
    let mut words = step.split(|c: char| !c.is_alphanumeric() && !"-_".contains(c));
    words.find(|word| DESTRUCTIVE.contains(word) || DESTRUCTIVE.contains(&&*word.to_lowercase()))
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}

fn section<'a>(runbook: &'a str, heading: &str) -> &'a str {
    runbook.split("\n## ").find_map(|section| section.strip_prefix(heading)).unwrap_or_default().trim()
}

/// The first sentence or block. In a table, the reader starts at any row.
fn first_steps_of_fix(fix: &str) -> Vec<&str> {
    let opening = fix.trim_start_matches("1. ").split("\n\n").next().unwrap_or_default();
    let starts = match opening.chars().next() {
        Some('|') => opening.lines().filter_map(|row| row.trim_end_matches('|').rsplit('|').next()).collect(),
        _ => vec![opening],
    };
    starts.into_iter().filter_map(|text| text.split(". ").next()?.split(".\n").next()).collect()
}

#[test]
fn destructive_first_steps_are_recognised() {
    let is_rejected = |fix| first_steps_of_fix(fix).into_iter().any(|step| destructive_word(step).is_some());
    assert!(is_rejected("Restart the CNI's pod. Then read its log."));
    assert!(is_rejected("1. Drain the node.\n2. Look."));
    assert!(is_rejected("```sh\niptables -F\n```"));
    assert!(is_rejected("| If | Do |\n|---|---|\n| A | Read the log |\n| B | `ip route replace X` |"));
    assert!(!is_rejected("Read the log.\nIf it is clean, restart the pod."));
    assert!(!is_rejected("Run `ip -d link`, and see what restarted."));
}

#[test]
fn no_runbook_starts_by_destroying() {
    assert!(RUNBOOKS.len() >= 50);
    let mut unsafe_steps = Vec::new();
    for Runbook { id, text } in RUNBOOKS {
        let blocks = section(text, "Confirm it").split("```").skip(1).step_by(2);
        for step in blocks.flat_map(str::lines).chain(first_steps_of_fix(section(text, "Fix it"))) {
            unsafe_steps.extend(destructive_word(step).map(|word| format!("{id}: {word:?} in {step}")));
        }
    }
    assert!(unsafe_steps.is_empty(), "read or confirm first: {unsafe_steps:#?}");
}

/// Up to the first semicolon or "then". A finding in both families has a step for each.
fn first_steps_of_next(next: &str) -> impl Iterator<Item = &str> {
    next.split("; for IPv6: ").filter_map(|steps| steps.split(';').next()?.split(", then ").next())
}

#[test]
fn no_recorded_finding_starts_by_destroying() {
    let snapshots = files_in(&Path::new(ROOT).join("tests/snapshots"));
    let (mut steps, mut unsafe_steps) = (0, BTreeSet::new());
    for path in snapshots.iter().filter(|path| !path.ends_with("expected.json")) {
        let output = Command::new(env!("CARGO_BIN_EXE_nodenet")).args(["diagnose", "-o", "json"]).arg(path).output();
        let report: serde_json::Value = serde_json::from_slice(&output.unwrap().stdout).unwrap();
        for finding in report["findings"].as_array().unwrap() {
            for step in first_steps_of_next(finding["next_step"].as_str().unwrap()) {
                steps += 1;
                unsafe_steps
                    .extend(destructive_word(step).map(|word| format!("{}: {word:?} in {step}", finding["id"])));
            }
        }
    }
    assert!(steps >= 100 && unsafe_steps.is_empty(), "of {steps}, read or confirm first: {unsafe_steps:#?}");
}
