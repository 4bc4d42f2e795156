//! Replays the snapshots recorded on the lab through `nodenet diagnose`: those that `make snapshots` and `make vm-test`
//! record anew, and the frozen ones of each release.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use libtest_mimic::{Arguments, Trial};
use serde::Deserialize;

#[derive(Debug, PartialEq, Deserialize)]
struct Gist {
    verdict: String,
    findings: Vec<Finding>,
}

#[derive(Debug, PartialEq, Deserialize)]
struct Finding {
    id: String,
    severity: String,
    family: String,
    subject: String,
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

fn replay(snapshot: &Path, expected: &Gist) -> Result<()> {
    let diagnose =
        || Command::new(env!("CARGO_BIN_EXE_nodenet")).args(["diagnose", "-o", "json"]).arg(snapshot).output();
    let output = diagnose()?;
    let given: Gist =
        serde_json::from_slice(&output.stdout).with_context(|| String::from_utf8_lossy(&output.stderr).into_owned())?;
    ensure!(given == *expected, "expected {expected:#?}\ngot {given:#?}");
    ensure!(output.status.code() == Some((expected.verdict == "failing").into()), "{}", output.status);
    ensure!(diagnose()?.stdout == output.stdout, "a second replay differs");
    Ok(())
}

fn every_finding_is_recorded(runbooks: &Path, recorded: &BTreeSet<String>) -> Result<()> {
    let runbooks = entries(runbooks)?;
    let ids = runbooks.iter().filter_map(|path| path.file_stem()?.to_str());
    let is_finding = |id: &&str| include_str!("../docs/findings.md").contains(&format!("| [`{id}`]"));
    let missing: Vec<_> = ids.filter(is_finding).filter(|id| !recorded.contains(*id)).collect();
    ensure!(missing.is_empty(), "no snapshot gives {missing:?}");
    Ok(())
}

fn trial(name: String, test: impl FnOnce() -> Result<()> + Send + 'static) -> Trial {
    Trial::test(name, move || test().map_err(|error| format!("{error:#}").into()))
}

struct Recording {
    name: String,
    snapshot: PathBuf,
    expected: Gist,
}

fn recordings(snapshots: &Path) -> Result<Vec<Recording>> {
    let mut recordings = Vec::new();
    for group in entries(snapshots)? {
        for case in entries(&group)? {
            let expected: BTreeMap<String, Gist> = serde_json::from_slice(&fs::read(case.join("expected.json"))?)?;
            for (node, expected) in expected {
                let name = format!("{}/{node}", case.strip_prefix(snapshots)?.display());
                recordings.push(Recording { name, snapshot: case.join(format!("{node}.json")), expected });
            }
        }
    }
    Ok(recordings)
}

fn released_trials(released: &Path) -> Result<Vec<Trial>> {
    let mut corrections: BTreeMap<String, Gist> =
        serde_json::from_slice(&fs::read(released.join("corrections.json"))?)?;
    let mut trials = Vec::new();
    for release in entries(released)?.iter().filter(|path| path.is_dir()) {
        for Recording { name, snapshot, expected } in recordings(&release.join("snapshots"))? {
            let name = format!("released/{}/{name}", release.strip_prefix(released)?.display());
            let expected = corrections.remove(&name).unwrap_or(expected);
            trials.push(trial(name, move || replay(&snapshot, &expected)));
        }
    }
    ensure!(corrections.is_empty(), "corrections.json names no recording: {:?}", corrections.keys());
    Ok(trials)
}

fn main() -> Result<std::process::ExitCode> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut trials = released_trials(&root.join("tests/released"))?;
    let mut recorded = BTreeSet::new();
    for Recording { name, snapshot, expected } in recordings(&root.join("tests/snapshots"))? {
        recorded.extend(expected.findings.iter().map(|finding| finding.id.clone()));
        trials.push(trial(name, move || replay(&snapshot, &expected)));
    }
    let runbooks = root.join("docs/runbooks");
    trials.push(trial("every-finding-is-recorded".into(), move || every_finding_is_recorded(&runbooks, &recorded)));
    Ok(libtest_mimic::run(&Arguments::from_args(), trials).exit_code())
}
