//! Today's binary against the released names in tests/released.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use nodenet_testkit::released::{self, rows};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::capacity;
use crate::check::FAILING_REPORT;
use crate::cluster::{machine_with_kubeconfig, node, page, pod};
use crate::formats::frozen;
use crate::incidents::agent_after_an_outage;
use crate::machine::{Machine, Outcome, Port, Process, request_for};
use crate::scripted::Scripted;
use crate::why::{DB_ONLY, SHOP};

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
    for file in ["config-example.yaml", "every-setting.yaml"].into_iter().flat_map(released::paths) {
        machine.run(&["check", "--config", file.to_str().unwrap()]).exits(1).prints("ip-forwarding-off");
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
fn the_causes_of_why_keep_their_ids() {
    let machine = Machine::bare();
    for id in rows("why-causes.txt").concat() {
        assert!(machine.run(&["explain", &id]).exits(0).stdout.starts_with(&format!("# {id}\n")), "lost {id}");
    }
}

fn why(more: &str, to: &str) -> Outcome {
    let machine = Machine::bare();
    machine.write("shop.yaml", format!("{SHOP}---\n{more}"));
    machine.run(&["why", "deploy/web", to, "-f", "shop.yaml", "-o", "json"])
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
            "why-reachable" => why("", "svc/db"),
            "why-blocked" => why(DB_ONLY, "svc/db"),
            "why-unknown" => why(&DB_ONLY.replace("ingress:", "ingres:").replace("app: db", "app: none"), "svc/db"),
            "history-incomplete" => machine.run(&["history", "--agents", &closed.address()]),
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

fn diagnose(files: &[PathBuf]) -> Value {
    let files = files.iter().map(|file| file.to_str().unwrap());
    Machine::bare().run(&["diagnose", "-o", "json"].into_iter().chain(files).collect::<Vec<_>>()).json()
}

#[test]
fn reports_keep_their_fields() {
    let single_look = Machine::new().run(&["check", "-o", "json"]).json();
    let replays = released::cases().concat().into_iter().map(|snapshot| diagnose(&[snapshot]));
    assert_has_fields("report-fields.txt", replays.chain([single_look]));
}

#[test]
fn incidents_keep_their_fields() {
    let machine = Machine::new();
    let _agent = agent_after_an_outage(&machine);
    let get = |path: &str| serde_json::from_str::<Value>(&machine.get(path).1).unwrap();
    let list = get("/incidents");
    let ids = list["incidents"].as_array().unwrap().iter().map(|incident| incident["id"].as_str().unwrap());
    assert_has_fields("incident-fields.txt", ids.map(|id| get(&format!("/incidents/{id}"))).chain([list.clone()]));
}

#[test]
fn the_timeline_keeps_its_fields() {
    let timeline = Machine::bare().run(&["history", "-o", "json", "--from", &frozen("bundle-1.tar.gz")]).json();
    assert_has_fields("history-fields.txt", [timeline]);
}

#[test]
fn the_answer_of_why_keeps_its_fields() {
    let noted = "{apiVersion: v1, kind: ConfigMap, metadata: {name: repeated, name: repeated}}";
    let answers = [why(DB_ONLY, "svc/db"), why("", "svc/db:1"), why(noted, "svc/db")];
    assert_has_fields("why-fields.txt", answers.map(|answer| answer.json()));
}

#[test]
fn capacity_keeps_its_fields() {
    let pool_of = |number| if number == 0 { Value::Null } else { capacity::pool("host-local", 9, 13) };
    let (machine, _api) = capacity::serve(2, pool_of, json!({}));
    let ranges = ["--cluster-cidr", "10.0.0.0/16", "--service-cidr", "10.0.9.0/24"];
    let runs = [&ranges[..], &[]].map(|flags| machine.run(&[&["capacity", "-o", "json"], flags].concat()).json());
    assert_has_fields("capacity-fields.txt", runs);
}

#[test]
fn the_clusters_summary_keeps_its_fields() {
    let machine = machine_with_kubeconfig();
    let mut report: Value = serde_json::from_str(FAILING_REPORT).unwrap();
    report["findings"][0]["subject"] = "w2".into();
    report["notes"] = json!([{"check": null, "text": "host vantage only"}]);
    let _api = Scripted::serve(&machine.port, move |path| match path.split('?').next().unwrap() {
        "/api/v1/nodes" => page(path, 2, node),
        "/api/v1/pods" => page(path, 1, pod),
        _ => (200, report.to_string()),
    });
    let flags = [&[][..], &["--api-only"], &["--min-nodes", "9"]];
    let live = flags.map(|flags| machine.run(&[&["cluster", "-o", "json"], flags].concat()).json());
    let saved = released::cases().into_iter().filter(|case| case.len() > 1).map(|case| diagnose(&case));
    let bundled = diagnose(&[frozen("bundle-1.tar.gz").into()]);
    assert_has_fields("cluster-fields.txt", live.into_iter().chain([bundled]).chain(saved));
}
