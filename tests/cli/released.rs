//! Today's binary against the released names in tests/released.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nodenet_testkit::released::{self, rows};
use rustix::process::Signal;
use serde_json::Value;

use crate::check::FAILING_REPORT;
use crate::cluster::{machine_with_kubeconfig, node, page, pod};
use crate::machine::{Machine, Port, Process, request_for};
use crate::scripted::Scripted;

/// `check` loads its settings there, and then probes nothing.
fn machine_with_scripted_agent() -> (Machine, Scripted) {
    let machine = Machine::bare();
    let agent = Scripted::serve(&machine.port, |_| (200, FAILING_REPORT.into()));
    (machine, agent)
}

#[test]
fn commands_keep_their_flags() {
    let machine = Machine::bare();
    for row in rows("commands.txt") {
        let help = machine.run(&[&row[0], "--help"]).exits(0).stdout;
        let starts = help.lines().flat_map(|line| line.split_whitespace().take_while(|word| word.starts_with('-')));
        let flags: BTreeSet<_> = starts.map(|flag| flag.trim_end_matches([',', '.'])).collect();
        for flag in &row[1..] {
            assert!(flags.contains(flag.as_str()), "{} has lost {flag}", row[0]);
        }
    }
}

#[test]
fn settings_keep_their_keys_variables_and_defaults() {
    let (machine, _agent) = machine_with_scripted_agent();
    for file in ["config-example.yaml", "every-setting.yaml"] {
        machine
            .run(&["check", "--config", released::path(file).to_str().unwrap()])
            .exits(1)
            .prints("ip-forwarding-off");
    }
    let help = machine.run(&["agent", "--help"]).stdout;
    for row in rows("settings.txt") {
        let (key, flag, variable) = (&row[0], &row[1], &row[2]);
        let check = Process::start(machine.command(&["check"]).env(variable, OsStr::from_bytes(b"\xff")));
        check.finish().exits(2).complains(&format!("{variable}: {key}:"));
        let entry = help.split("  --").find(|entry| entry.starts_with(&format!("{} ", &flag[2..]))).unwrap();
        assert!(row.get(3).is_none_or(|default| entry.contains(&format!("[default: {default}]"))), "{entry}");
    }
}

#[test]
fn findings_keep_their_ids() {
    let (machine, _agent) = machine_with_scripted_agent();
    let ids = rows("findings.txt").concat();
    let changes: String = ids.iter().map(|id| format!("{id}: {{ignore: true}},")).collect();
    machine.run(&["check", "--findings", &format!("{{{changes}}}")]).exits(1);
    ids.iter().for_each(|id| drop(machine.run(&["explain", id]).exits(0)));
}

#[test]
fn outcomes_keep_their_exit_codes() {
    for row in rows("exit-codes.txt") {
        let (machine, closed) = (Machine::new(), Port::claim());
        let outcome = match row[0].as_str() {
            "healthy" => machine.run(&["check"]),
            "degraded" => machine.run(&["check", "--targets", &closed.address()]),
            "degraded-and-strict" => machine.run(&["check", "--strict", "--targets", &closed.address()]),
            "failing" => machine.run(&["check", "--target", &closed.address()]),
            "unknown" => Machine::bare().run(&["check"]),
            "bad-flag" => machine.run(&["check", "--no-such-flag"]),
            "bad-setting" => machine.run(&["agent", "--interval", "often"]),
            "bad-file" => machine.run(&["diagnose", "absent.json"]),
            "port-taken" => {
                let _squatter = machine.port.listen();
                machine.run(&["agent"])
            }
            "agent-stopped" => {
                let agent = machine.agent(&[]);
                agent.signal(Signal::TERM);
                agent.finish()
            }
            other => panic!("no case for {other}"),
        };
        outcome.exits(row[1].parse().unwrap());
    }
}

#[test]
fn routes_keep_their_paths_and_types() {
    let machine = Machine::new();
    let _agent = machine.agent(&[]);
    machine.wait_for_verdict("healthy");
    for row in rows("routes.txt") {
        let mut response = String::new();
        machine.send(&request_for(&row[0])).unwrap().read_to_string(&mut response).unwrap();
        let is_typed = response.contains(&format!("content-type: {}", row[1]));
        assert!(response.starts_with("HTTP/1.1 200") && is_typed, "{}: {response}", row[0]);
    }
}

fn add_fields(value: &Value, path: &str, fields: &mut BTreeSet<String>) {
    match value {
        Value::Object(map) => map.iter().for_each(|(key, value)| add_fields(value, &format!("{path}.{key}"), fields)),
        Value::Array(items) => items.iter().for_each(|item| add_fields(item, &format!("{path}[]"), fields)),
        Value::Null => {}
        Value::Bool(_) => drop(fields.insert(format!("{path} boolean"))),
        Value::Number(_) => drop(fields.insert(format!("{path} number"))),
        Value::String(_) => drop(fields.insert(format!("{path} string"))),
    }
}

fn assert_has_fields(list: &str, outputs: impl IntoIterator<Item = Value>) {
    let mut missing: BTreeSet<_> = rows(list).iter().map(|row| row.join(" ")).collect();
    for output in outputs {
        let mut fields = BTreeSet::new();
        add_fields(&output, "", &mut fields);
        missing = &missing - &fields;
        if missing.is_empty() {
            return;
        }
    }
    panic!("{list}: lost {missing:#?}");
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn reports_keep_their_fields() {
    let machine = Machine::bare();
    let cases = entries(&released::path("snapshots")).into_iter().flat_map(|group| entries(&group));
    let snapshots = cases.flat_map(|case| entries(&case)).filter(|path| !path.ends_with("expected.json"));
    let report = |path: PathBuf| machine.run(&["diagnose", "-o", "json", path.to_str().unwrap()]).json();
    assert_has_fields("report-fields.txt", snapshots.map(report));
}

#[test]
fn the_clusters_summary_keeps_its_fields() {
    let machine = machine_with_kubeconfig();
    let mut report: Value = serde_json::from_str(FAILING_REPORT).unwrap();
    report["findings"][0]["subject"] = "w2".into();
    report["notes"] = serde_json::json!([{"check": null, "text": "host vantage only"}]);
    let _api = Scripted::serve(&machine.port, move |path| match path.split('?').next().unwrap() {
        "/api/v1/nodes" => page(path, 2, node),
        "/api/v1/pods" => page(path, 1, pod),
        _ => (200, report.to_string()),
    });
    let runs = [&["cluster", "-o", "json"][..], &["cluster", "-o", "json", "--api-only"]];
    assert_has_fields("cluster-fields.txt", runs.map(|arguments| machine.run(arguments).json()));
}
