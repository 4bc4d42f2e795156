//! `nodenet bundle`, and reading bundles.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::incidents::agent_after_an_outage;
use crate::machine::{Machine, Port, Process, eventually};
use crate::scripted::Scripted;

/// A failing node of the lab, `cp` or `w1`.
fn recorded(node: &str) -> String {
    let case = if node == "cp" { "together/two-nodes" } else { "peers/dns-node-stops-forwarding" };
    let path = format!("{}/tests/released/3e29454/snapshots/{case}/{node}.json", env!("CARGO_MANIFEST_DIR"));
    fs::read_to_string(path).unwrap()
}

fn unpack(machine: &Machine, name: &str) -> BTreeMap<String, String> {
    let mut archive = tar::Archive::new(GzDecoder::new(File::open(machine.path(name)).unwrap()));
    let file = |mut entry: tar::Entry<_>| {
        let mut text = String::new();
        entry.read_to_string(&mut text).unwrap();
        (entry.path().unwrap().display().to_string(), text)
    };
    archive.entries().unwrap().map(Result::unwrap).map(file).collect()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
    packer.write_all(bytes).unwrap();
    packer.finish().unwrap()
}

fn tar(files: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (path, text) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        archive.append_data(&mut header, path, text.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap()
}

fn manifest(format: u32, nodes: &[&str]) -> String {
    let nodes: Vec<_> = nodes.iter().map(|node| json!({"node": node})).collect();
    json!({"bundle_format": format, "version": "", "taken": "2026-01-02T03:04:05Z", "redacted": false, "nodes": nodes})
        .to_string()
}

fn drafts(machine: &Machine) -> usize {
    let names = fs::read_dir(machine.path("")).unwrap().map(|entry| entry.unwrap().file_name());
    names.filter(|name| name.to_string_lossy().starts_with(".nodenet-")).count()
}

#[test]
fn a_bundle_holds_the_present_and_the_past_with_or_without_names() {
    let machine = Machine::new();
    let _agent = agent_after_an_outage(&machine);
    let agents = machine.port.address();
    machine.run(&["bundle", "--agents", &agents, "-o", "plain.tgz"]).exits(0).complains("wrote plain.tgz: 1 node");
    machine.run(&["bundle", "--agents", &agents, "-o", "safe.tgz", "--redact", "--originals", "key.json"]).exits(0);
    assert_eq!(fs::metadata(machine.path("plain.tgz")).unwrap().permissions().mode() & 0o777, 0o600);

    for bundle in ["plain.tgz", "safe.tgz"] {
        machine.run(&["diagnose", bundle]).exits(0).prints("healthy: 1 node");
        let timeline = machine.run(&["history", "--from", bundle, "-o", "json"]).exits(0).json();
        let mut incidents = timeline["incidents"].as_array().unwrap().iter();
        let id = incidents.find(|it| it["finding"]["id"] == "pool-exhausted").unwrap()["id"].as_str().unwrap();
        machine.run(&["diagnose", bundle, "--incident", id]).exits(1).prints("failing: pool-exhausted");
    }
    let [plain, safe] = ["plain.tgz", "safe.tgz"].map(|bundle| format!("{:?}", unpack(&machine, bundle)));
    for original in ["/n1/", "\"n1\\", "192.0.2.", "absent0"] {
        assert!(plain.contains(original) && !safe.contains(original), "{original}");
    }
    let node = machine.run(&["diagnose", "safe.tgz", "-o", "json"]).json()["nodes"][0]["node"].clone();
    let originals: Value = serde_json::from_slice(&fs::read(machine.path("key.json")).unwrap()).unwrap();
    assert_eq!((&originals[node.as_str().unwrap()], drafts(&machine)), (&json!("n1"), 0));
}

#[test]
fn a_dead_node_is_unknown_in_the_bundle_and_a_released_agent_gives_its_snapshot() {
    let (machine, dead) = (Machine::bare(), Port::claim());
    let _released = Scripted::serve(&machine.port, |path| match path {
        "/status" => (200, json!({"node": "cp"}).to_string()),
        "/snapshot" => (200, recorded("cp")),
        _ => (404, String::new()),
    });
    let agents = format!("{},{}", machine.port.address(), dead.address());
    let made = machine.run(&["bundle", "--agents", &agents, "-o", "b.tgz"]).exits(3).complains("1 of 2 nodes");
    made.complains("it is missing: Connection refused").complains("cp: its incidents are missing");
    assert_eq!(unpack(&machine, "b.tgz")["nodenet-bundle/nodes/cp/snapshot.json"], recorded("cp"));
    machine.run(&["diagnose", "b.tgz"]).prints("2 nodes (").prints("agent silent: 1 node").prints("Connection refused");
    machine.run(&["diagnose", "b.tgz", "--node", &dead.address()]).exits(3).complains("Connection refused");
    machine
        .run(&["history", "--from", "b.tgz"])
        .exits(3)
        .prints("0 of 2 nodes")
        .prints("serves no /incidents; upgrade it");

    let before = fs::read(machine.path("b.tgz")).unwrap();
    machine.run(&["bundle", "--agents", &dead.address(), "-o", "b.tgz"]).exits(3).complains("no agent gave");
    assert!(fs::read(machine.path("b.tgz")).unwrap() == before && drafts(&machine) == 0);
}

#[test]
fn an_interrupted_bundle_leaves_nothing_and_a_bad_destination_is_refused_first() {
    let machine = Machine::bare();
    let (_mute, agents) = (machine.port.listen(), machine.port.address());
    let bundle = |file| ["bundle", "--agents", &agents, "--request-timeout", "1m", "--redact", "-o", file];
    let process = Process::start(&mut machine.command(&bundle("b.tgz")));
    eventually("it has begun", || drafts(&machine) == 1);
    process.signal(Signal::INT);
    process.finish().exits(130);
    assert!(drafts(&machine) == 0 && !machine.path("b.tgz").exists());

    machine.run(&bundle("absent/b.tgz")).exits(2).complains("cannot write absent/b.tgz");
    machine.run(&bundle("state")).exits(2).complains("not a plain file");
    machine.write("cp.json", recorded("cp"));
    machine.run(&["bundle", "--redact", "--from", "cp.json", "-o", "./cp.json"]).exits(2).complains("named twice");
    machine.run(&["bundle", "--redact", "--from", "cp.json", "cp.json", "-o", "b"]).exits(2).complains("only one");
}

#[test]
fn several_files_are_one_cluster_however_they_were_packed() {
    let (machine, cp, w1) = (Machine::bare(), recorded("cp"), recorded("w1"));
    let files = [machine.write("cp.json", &cp), machine.write("w1.json.gz", gzip(w1.as_bytes()))];
    let summary = |files: &[&str]| machine.run(&[&["diagnose", "-o", "json"], files].concat()).exits(1).json();
    let loose = summary(&[&files[0], &files[1]]);
    assert_eq!((&loose["nodes"][0]["node"], &loose["nodes"][1]["node"]), (&json!("cp"), &json!("w1")));

    let by_hand = tar(&[("ticket/._cp.json", "\0"), ("ticket/cp.json", &cp), ("notes.txt", "hi"), ("w1.json", &w1)]);
    assert_eq!(summary(&[&machine.write("hand.tar.gz", gzip(&by_hand))]), loose);
    assert_eq!(summary(&[&machine.write("hand.tar", by_hand)]), loose);
    assert_eq!(summary(&["hand.tar", "--node", "w1"]), summary(&[&files[1]]));

    machine.run(&["bundle", "--redact", "-o", "safe.tgz", "--from", "hand.tar"]).exits(0);
    let causes = |summary: &Value| {
        let causes = summary["causes"].as_array().unwrap().iter();
        let mut causes: Vec<_> =
            causes.map(|it| (it["id"].to_string(), it["nodes"].as_array().unwrap().len())).collect();
        causes.sort();
        causes
    };
    assert_eq!(causes(&summary(&["safe.tgz"])), causes(&loose));
    machine.run(&["diagnose", "cp.json", "hand.tar"]).exits(2).complains("a second snapshot of node cp");
    machine.run(&["diagnose", "hand.tar", "--node", "w9"]).exits(2).complains("only cp, w1");
}

#[test]
fn a_damaged_bundle_is_refused_with_the_cause_and_a_damaged_node_is_unknown() {
    let (machine, cp, both) = (Machine::bare(), recorded("cp"), manifest(1, &["cp", "w1"]));
    let snapshot = ("b/nodes/cp/snapshot.json", &*cp);
    let sound = gzip(&tar(&[snapshot, ("b/nodes/w1/snapshot.json", "{\"format\": 1}"), ("b/bundle.json", &both)]));
    machine.write("b.tgz", &sound);
    machine.run(&["diagnose", "b.tgz"]).prints("1 unknown").prints("the snapshot is damaged");

    let declaring = |kind, size| {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(kind);
        header.set_path("huge.json").unwrap();
        header.set_size(size);
        header.set_cksum();
        gzip(&[header.as_bytes(), &[b'a'; 1 << 18][..]].concat())
    };
    let mut wrong_sum = sound.clone();
    wrong_sum[sound.len() - 6] ^= 1;
    for (content, cause) in [
        (sound[..sound.len() / 2].to_vec(), "cut short"),
        (wrong_sum, "cut short or damaged"),
        (gzip(&tar(&[snapshot])), "lost its bundle.json"),
        (gzip(&tar(&[snapshot, ("b/bundle.json", &manifest(2, &[]))])), "the bundle has format 2"),
        (gzip(&tar(&[("notes.txt", "hi")])), "holds no JSON file"),
        (tar(&[("bundle.json", &manifest(1, &["n"; 10_001]))]), "at most 10000 nodes"),
        (declaring(tar::EntryType::Regular, 1 << 40), "huge.json: a snapshot or an incident is at most 32 MiB"),
        (declaring(tar::EntryType::GNULongName, 1 << 40), "at most 64 KiB"),
    ] {
        machine.write("bad.tgz", content);
        machine.run(&["diagnose", "bad.tgz"]).exits(2).complains(cause);
    }
}
