//! Checks that a snapshot replays to the agent's own findings, and saves it under `LAB_RECORD` for tests/replay.rs.

use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use nodenet_testkit::Command;
use serde_json::{Map, Value, json};

use crate::harness::{Lab, Report, eventually};

/// The older entries are of other tests on the same cluster.
const TIMELINE_KEPT: usize = 4;

fn gist(report: &Report) -> Value {
    let findings = report.findings.iter();
    let findings =
        findings.map(|it| json!({"id": it.id, "severity": it.severity, "family": it.family, "subject": it.subject}));
    json!({"verdict": report.verdict, "findings": findings.collect::<Vec<_>>()})
}

fn snapshot(lab: &Lab, node: &str) -> Result<String> {
    let mut snapshot: Value = serde_json::from_str(&lab.get(node, "/snapshot")?.1)?;
    let timeline = snapshot["history"]["timeline"].as_array_mut().context("no timeline")?;
    timeline.drain(..timeline.len().saturating_sub(TIMELINE_KEPT));
    let text = format!("{snapshot}\n");
    // "eyJhbGci" starts every service account token.
    for private in [&*lab.state.to_string_lossy(), env!("CARGO_MANIFEST_DIR"), "/opt/lab", "eyJhbGci", "PRIVATE KEY"] {
        ensure!(!text.contains(private), "the snapshot of {node} holds {private}");
    }
    Ok(text)
}

fn diagnose(snapshot: &str) -> Result<Report> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, snapshot)?;
    let output = Command::new(Lab::binary()).args(["diagnose", "-o", "json"]).arg(file.path()).output()?;
    serde_json::from_slice(&output.stdout).with_context(|| String::from_utf8_lossy(&output.stderr).into_owned())
}

pub fn replay<'a>(lab: &Lab, name: &str, nodes: impl IntoIterator<Item = &'a String>) -> Result<()> {
    let mut expected = Map::new();
    let mut files = Vec::new();
    for node in nodes {
        // A round may end between the two requests.
        let (live, snapshot) = eventually("the replay agrees", Duration::from_secs(10), || {
            let (live, snapshot) = (gist(&lab.report(node)?), snapshot(lab, node)?);
            let replayed = gist(&diagnose(&snapshot)?);
            ensure!(replayed == live, "{node} says {live}, and its snapshot {replayed}");
            Ok((live, snapshot))
        })?;
        expected.insert(node.clone(), live);
        files.push((format!("{node}.json"), snapshot));
    }
    let Some(root) = env::var_os("LAB_RECORD") else { return Ok(()) };
    let folder = PathBuf::from(root).join(name.replace("::", "/"));
    fs::create_dir_all(&folder)?;
    files.push(("expected.json".into(), format!("{}\n", Value::Object(expected))));
    files.into_iter().try_for_each(|(file, text)| Ok(fs::write(folder.join(file), text)?))
}
