//! Advice must be safe to follow when the diagnosis is wrong, so no first step may destroy anything. And its commands
//! must be fit to paste.

use std::collections::BTreeSet;

use nodenet_core::diagnose::diagnose;
use nodenet_core::model::{Finding, NextStep, Snapshot};
use nodenet_runbooks::{RUNBOOKS, Runbook};
use nodenet_testkit::{Command, markers};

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

/// What the rules say today of every recording, and not what it stores.
fn recorded_findings() -> impl Iterator<Item = Finding> {
    markers::recorded().into_iter().flat_map(|(_, recording)| {
        let mut snapshot: Snapshot = serde_json::from_value(recording).unwrap();
        snapshot.history.onsets.iter_mut().for_each(|onset| onset.claim = None);
        diagnose(&snapshot).findings
    })
}

#[test]
fn no_recorded_finding_starts_by_destroying() {
    let (mut steps, mut unsafe_steps) = (0, BTreeSet::new());
    for Finding { id, advice, .. } in recorded_findings() {
        // A reader who has only IPv6 starts there.
        let of_ipv6 = advice.iter().find(|step| step.text.starts_with("IPv6: "));
        for NextStep { text, command } in [&advice[0]].into_iter().chain(of_ipv6) {
            steps += 1;
            let step = format!("{text} {}", command.as_deref().unwrap_or_default());
            unsafe_steps.extend(destructive_word(&step).map(|word| format!("{id}: {word:?} in {step}")));
        }
    }
    assert!(steps >= 100 && unsafe_steps.is_empty(), "of {steps}, read or confirm first: {unsafe_steps:#?}");
}

/// `bash -n` runs nothing. It takes most prose for arguments, so the marks of prose are looked for too.
fn is_fit_to_paste(command: &str) -> bool {
    let has_prose = [", ", "\n", "`", " then", " and "].iter().any(|mark| command.contains(mark));
    !has_prose && Command::new("bash").args(["-n", "-c", command]).output().unwrap().status.success()
}

#[test]
fn prose_and_broken_quotes_are_recognised() {
    assert!(is_fit_to_paste("{ ip link; ip rule; } | grep 'a b'"));
    for command in ["sysctl a; if it is 0", "ip link, on both nodes", "cat the node's file"] {
        assert!(!is_fit_to_paste(command), "{command}");
    }
}

#[test]
fn every_recorded_step_is_a_sentence_with_a_command_that_can_be_pasted() {
    let mut commands = BTreeSet::new();
    for Finding { id, advice, .. } in recorded_findings() {
        for NextStep { text, command } in advice.iter() {
            assert!(text.starts_with(char::is_uppercase) && text.ends_with('.'), "{id}: {text}");
            commands.extend(command.clone());
        }
    }
    let unfit = Vec::from_iter(commands.iter().filter(|command| !is_fit_to_paste(command)));
    assert!(commands.len() >= 50 && unfit.is_empty(), "of {}: {unfit:#?}", commands.len());
}
