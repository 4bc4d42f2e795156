//! Replays the snapshots recorded on the lab through `nodenet diagnose`: those that `make snapshots` and `make vm-test`
//! record anew, and the frozen ones of each release.
//!
//! A snapshot stores what its open findings last said, which can keep one open though its rule says nothing. So each is
//! replayed without those claims too. The text of each group is held against its file in `tests/rendered`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Output;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, anyhow, ensure};
use libtest_mimic::{Arguments, Trial};
use nodenet_testkit::Command;
use serde::Deserialize;
use serde_json::Value;

/// The recordings whose findings no rule can raise at that moment, and why.
const NEED_THEIR_CLAIMS: &[(&str, &str)] = &[
    ("engine/forwarding-flaps/w1", "it was taken between two outages of a flapping fault"),
    ("traffic/download-fills-an-ifb/w2", "its loss has eased, and it stays as severe as it was"),
];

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

/// What `nodenet diagnose` makes of one file.
struct Replay {
    report: Value,
    text: String,
}

impl Replay {
    fn of(snapshot: &Path) -> Result<Self> {
        let (json, text) = (diagnose(snapshot, "json")?, diagnose(snapshot, "text")?);
        let report: Value =
            serde_json::from_slice(&json.stdout).with_context(|| String::from_utf8_lossy(&json.stderr).into_owned())?;
        for status in [json.status, text.status] {
            ensure!(status.code() == Some((report["verdict"] == "failing").into()), "{status}");
        }
        Ok(Self { report, text: String::from_utf8(text.stdout)? })
    }

    fn gist(&self) -> Result<Gist> {
        Ok(Gist::deserialize(&self.report)?)
    }

    fn paths(&self) -> impl Iterator<Item = (&Value, &Vec<Value>)> {
        let findings = self.report["findings"].as_array().into_iter().flatten();
        findings.filter_map(|finding| Some((&finding["id"], finding["path"].as_array()?)))
    }

    /// The text, and then what only the JSON says of each path.
    fn rendered(&self) -> String {
        let lines = self.text.lines().filter(|line| !line.is_empty()).map(String::from);
        let hops = |(_, path): (_, &Vec<Value>)| format!("Hops: {}", Vec::from_iter(path.iter().map(hop)).join(" "));
        lines.chain(self.paths().map(hops)).map(|line| line + "\n").collect()
    }
}

fn diagnose(snapshot: &Path, format: &str) -> Result<Output> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_nodenet"));
    Ok(command.args(["diagnose", "-o", format]).arg(snapshot).env("NO_COLOR", "1").output()?)
}

/// Such as `firewall@w1[ipv4,pod,53]`.
fn hop(hop: &Value) -> String {
    let word = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let condition = |(key, value): (&String, &Value)| match value {
        Value::Null | Value::Bool(false) => None,
        Value::Bool(true) => Some(key.clone()),
        _ => Some(word(value)),
    };
    let node = hop.get("node").map(|node| format!("@{}", word(node)));
    let conditions = hop["flows"].as_object().map(|flows| Vec::from_iter(flows.iter().filter_map(condition)));
    let flows = conditions.map(|conditions| format!("[{}]", conditions.join(",")));
    [Some(word(&hop["hop"])), node, flows].into_iter().flatten().collect()
}

struct Replays {
    as_stored: Replay,
    /// `None` if it stores no claim.
    without_claims: Option<Replay>,
}

impl Replays {
    fn of(snapshot: &Path) -> Result<Self> {
        let mut stripped: Value = serde_json::from_slice(&fs::read(snapshot)?)?;
        let onsets = stripped.pointer_mut("/history/onsets").and_then(Value::as_array_mut).into_iter().flatten();
        let claims = onsets.filter_map(|onset| onset.as_object_mut()?.remove("claim")).count();
        let without_claims = (claims > 0).then(|| {
            let file = tempfile::NamedTempFile::new()?;
            fs::write(&file, stripped.to_string())?;
            Replay::of(file.path())
        });
        Ok(Self { as_stored: Replay::of(snapshot)?, without_claims: without_claims.transpose()? })
    }
}

struct Recording {
    /// `GROUP/CASE/NODE`, after `released/COMMIT/` if it is a release's.
    name: String,
    snapshot: PathBuf,
    expected: Gist,
    replays: OnceLock<Result<Replays>>,
}

impl Recording {
    fn replays(&self) -> Result<&Replays> {
        self.replays.get_or_init(|| Replays::of(&self.snapshot)).as_ref().map_err(|error| anyhow!("{error:#}"))
    }

    /// Its group, and the rest of its name.
    fn group(&self) -> (&str, &str) {
        let slash = self.name.rmatch_indices('/').nth(1).map_or(0, |(index, _)| index);
        (&self.name[..slash], &self.name[slash + 1..])
    }

    fn why_it_needs_its_claims(&self) -> Option<&'static str> {
        NEED_THEIR_CLAIMS.iter().find(|(name, _)| *name == self.name).map(|(_, why)| *why)
    }

    fn check(&self) -> Result<()> {
        let (Replays { as_stored, without_claims }, expected) = (self.replays()?, &self.expected);
        let given = as_stored.gist()?;
        ensure!(given == *expected, "expected {expected:#?}\ngot {given:#?}");
        let again: Value = serde_json::from_slice(&diagnose(&self.snapshot, "json")?.stdout)?;
        ensure!(again == as_stored.report, "a second replay differs");
        for (id, path) in as_stored.paths() {
            let is_at_fault = |hop: &Value| hop["state"] == "broken" || hop["state"] == "suspect";
            // Packets do get all the way when only some are lost, or when the answer is an error.
            let is_clear = path.iter().all(|hop| hop["state"] == "clear");
            ensure!(is_clear || path.iter().any(is_at_fault), "the path of {id} shows no hop at fault");
        }
        let raised = without_claims.as_ref().unwrap_or(as_stored).gist()?;
        match self.why_it_needs_its_claims() {
            Some(_) => ensure!(raised != *expected, "it does without its claims, so take it off NEED_THEIR_CLAIMS"),
            None => ensure!(raised == *expected, "without the stored claims, expected {expected:#?}\ngot {raised:#?}"),
        }
        Ok(())
    }

    fn render(&self, page: &mut String) -> Result<()> {
        let Replays { as_stored, without_claims } = self.replays()?;
        let (name, text) = (self.group().1, as_stored.rendered());
        writeln!(page, "# {name}\n{text}")?;
        if let Some(other) = without_claims.as_ref().map(Replay::rendered).filter(|other| *other != text) {
            let why = self.why_it_needs_its_claims().map(|why| format!(": {why}")).unwrap_or_default();
            writeln!(page, "# {name}, without its claims{why}\n{other}")?;
        }
        Ok(())
    }
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

fn recordings(snapshots: &Path, prefix: &str) -> Result<Vec<Recording>> {
    let mut recordings = Vec::new();
    for group in entries(snapshots)? {
        for case in entries(&group)? {
            let expected: BTreeMap<String, Gist> = serde_json::from_slice(&fs::read(case.join("expected.json"))?)?;
            for (node, expected) in expected {
                let name = format!("{prefix}{}/{node}", case.strip_prefix(snapshots)?.display());
                let snapshot = case.join(format!("{node}.json"));
                recordings.push(Recording { name, snapshot, expected, replays: OnceLock::new() });
            }
        }
    }
    Ok(recordings)
}

fn released_recordings(released: &Path) -> Result<Vec<Recording>> {
    let mut corrections: BTreeMap<String, Gist> =
        serde_json::from_slice(&fs::read(released.join("corrections.json"))?)?;
    let mut all = Vec::new();
    for release in entries(released)?.iter().filter(|path| path.is_dir()) {
        let prefix = format!("released/{}/", release.strip_prefix(released)?.display());
        for recording in recordings(&release.join("snapshots"), &prefix)? {
            let expected = corrections.remove(&recording.name).unwrap_or(recording.expected);
            all.push(Recording { expected, ..recording });
        }
    }
    ensure!(corrections.is_empty(), "corrections.json names no recording: {:?}", corrections.keys());
    Ok(all)
}

fn text_is_as_reviewed(group: &str, recordings: &[Arc<Recording>]) -> Result<()> {
    let mut page = String::new();
    recordings.iter().try_for_each(|recording| recording.render(&mut page))?;
    insta::with_settings!(
        { snapshot_path => "rendered", prepend_module_to_snapshot => false, omit_expression => true,
          description => "After a change that is meant, run `make rendered` and read the diff" },
        { insta::assert_snapshot!(group.replace('/', "-"), page) }
    );
    Ok(())
}

fn every_finding_is_recorded(recorded: &BTreeSet<String>) -> Result<()> {
    let ids = nodenet_core::diagnose::catalogue().map(|finding| finding.id);
    let missing: Vec<_> = ids.filter(|id| !recorded.contains(*id)).collect();
    ensure!(missing.is_empty(), "no snapshot gives {missing:?}");
    Ok(())
}

fn trial(name: String, test: impl FnOnce() -> Result<()> + Send + 'static) -> Trial {
    Trial::test(name, move || test().map_err(|error| format!("{error:#}").into()))
}

fn main() -> Result<std::process::ExitCode> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let current = recordings(&root.join("tests/snapshots"), "")?;
    let raised_by_rules = current.iter().filter(|recording| recording.why_it_needs_its_claims().is_none());
    let recorded: BTreeSet<String> =
        raised_by_rules.flat_map(|recording| &recording.expected.findings).map(|finding| finding.id.clone()).collect();
    let mut trials = Vec::new();
    let mut groups: BTreeMap<String, Vec<Arc<Recording>>> = BTreeMap::new();
    for recording in released_recordings(&root.join("tests/released"))?.into_iter().chain(current).map(Arc::new) {
        groups.entry(recording.group().0.into()).or_default().push(recording.clone());
        trials.push(trial(recording.name.clone(), move || recording.check()));
    }
    for (group, recordings) in groups {
        trials.push(trial(format!("rendered/{group}"), move || text_is_as_reviewed(&group, &recordings)));
    }
    trials.push(trial("every-finding-is-recorded".into(), move || every_finding_is_recorded(&recorded)));
    Ok(libtest_mimic::run(&Arguments::from_args(), trials).exit_code())
}
