//! The time and memory of `nodenet capacity` with 5,000 nodes. One stub answers for all their agents, through the real
//! API server's pod proxy.

use std::fs::{self, File};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nodenet_testkit::Command;
use serde_json::{Value, json};

use super::loader;
use super::objects::Placed;
use crate::bench::print_figure;
use crate::harness::{Lab, serving};

const NODES: usize = 5000;
const LONGEST: Duration = Duration::from_secs(600);

pub fn measure(lab: &Lab) -> Result<()> {
    let labels = json!({"app.kubernetes.io/name": "nodenet", "app.kubernetes.io/component": "agent"});
    let containers = json!([{"name": "agent", "image": "nodenet", "ports": [{"name": "http", "containerPort": 9977}]}]);
    let template = json!({"metadata": {"labels": labels}, "spec": {"hostNetwork": true, "containers": containers}});
    lab.sh("cp", "ip route replace local 10.128.0.0/11 dev lo; kubectl get sa default || kubectl create sa default")?;
    let agent = |node| loader::run_pod("default", &Placed::new(format!("agent-{node}"), node, 2), &template);
    loader::write(lab, (1..=NODES).map(loader::create_node).chain((1..=NODES).map(agent)))?;

    let snapshot = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/snapshots/healthy/dual-stack-iptables/cp.json");
    let report = crate::harness::output(Command::new(Lab::binary()).args(["diagnose", "-o", "json", snapshot]))?;
    let report = serde_json::from_str::<Value>(&report)?.to_string();
    serving(lab, "cp", "0.0.0.0:9977", || report.clone(), || lab.in_network("cp", || run(lab)))
}

fn run(lab: &Lab) -> Result<()> {
    let printed = lab.state.join("capacity.json");
    let mut command = Command::new(Lab::binary());
    command.args(["capacity", "-o", "json", "--cluster-cidr", "10.128.0.0/11"]).env_clear();
    let started = Instant::now();
    let mut child = command.env("KUBECONFIG", lab.state.join("admin.conf")).stdout(File::create(&printed)?).spawn()?;
    let (mut kibibytes, mut nanoseconds) = (0.0, 0.0);
    while child.try_wait()?.is_none() {
        let figure = |file: &str, after: &str| -> Option<f64> {
            let text = fs::read_to_string(format!("/proc/{}/{file}", child.id())).ok()?;
            text.split_once(after)?.1.split_whitespace().next()?.parse().ok()
        };
        kibibytes = figure("status", "VmHWM:").unwrap_or(kibibytes);
        nanoseconds = figure("schedstat", "").unwrap_or(nanoseconds);
        if started.elapsed() > LONGEST {
            child.kill()?;
        }
        sleep(Duration::from_millis(10));
    }
    print_figure("nodenet capacity, 5,000 nodes: time", started.elapsed().as_secs_f64(), "s", Some(30.0));
    print_figure("of which its own CPU time", nanoseconds / 1e9, "s", None);
    print_figure("its peak memory", kibibytes * 1024.0 / 1e6, "MB", Some(100.0));
    let capacity: Value = serde_json::from_slice(&fs::read(printed)?)?;
    let counted = capacity["pools"].as_array().context("no pools")?.iter().filter(|pool| pool["used"].is_u64()).count();
    ensure!(counted == 2 * NODES, "{counted} pools; not counted: {}", capacity["uncounted"][0]);
    ensure!(capacity["room_for_nodes"] == 8192 - NODES, "{}", capacity["pod_ranges"]);
    Ok(())
}
