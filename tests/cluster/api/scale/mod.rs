//! `make scale`: one real agent against a real API server that holds 3 nodes, and then 5,000. See docs/limits.md.

pub mod capacity;
mod fleet;
mod loader;
mod meter;
mod objects;

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fleet::{Fleet, Size};
use meter::{Cost, HEADING, Meter};
use nodenet_testkit::Command;
use objects::OWN_NODE;

use super::bare_agent::{BareAgent, classify_requests};
use crate::harness::{Lab, Shape, Test, eventually, output};

const SHAPE: Shape = Shape { name: "scale", variables: &[("NODES", "cp w1 w2"), ("API_ONLY", "1")], values: None };
const SMALL: Size = Size { nodes: 3, dns_pods: 2, other_pods: 0, own_pods: 10 };
const LARGE: Size = Size { nodes: 5000, dns_pods: 300, other_pods: 20_000, own_pods: 250 };
const STEP: Duration = Duration::from_secs(30);
const STEPS_PER_MINUTE: u32 = 2;
const OUTAGE: Duration = Duration::from_secs(15);
/// The first probes can meet a kube-proxy that has no rules yet, and a loss is followed by bursts for 20 s.
const AFTER_A_LOSS: Duration = Duration::from_secs(25);
/// Long enough for the watches that were opened among three nodes to end, and for the agent to pay for its new peers.
const SETTLING_MINUTES: u32 = 3;
/// The reads come minutes apart.
const RESTING_MINUTES: u32 = 8;
const ROLLOUT_MINUTES: u32 = 5;
/// An API server with this many objects takes a while to start.
const PATIENCE: Duration = Duration::from_secs(600);

pub fn tests() -> Vec<Test> {
    vec![Test::new("five-thousand-nodes", &SHAPE, five_thousand_nodes).slow()]
}

fn five_thousand_nodes(lab: &Lab) -> Result<()> {
    let agent = BareAgent::install(lab, OWN_NODE, "canary.service.enabled=false")?;
    classify_requests(lab, "workload-low")?;
    let mut network = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cluster/api/scale/network.sh"));
    network.env("LAB", &lab.name).arg(lab.command(&[]).get_program()).arg(Lab::binary()).arg(&agent.folder);
    let mut fleet = Fleet::new(lab)?;
    output(&mut network)?;
    fleet.grow(SMALL)?;
    // Or the agent would take kube-proxy's own way to the API, where its bytes are not counted.
    eventually("the API's ClusterIP works", PATIENCE, || {
        lab.sh(OWN_NODE, "timeout 2 bash -c ': </dev/tcp/10.96.0.1/443'")
    })?;
    agent.start()?;
    wait_healthy(lab, &agent, 2)?;
    sleep(AFTER_A_LOSS);

    println!("\n{HEADING}");
    let small = measure(&mut Meter::start(lab)?, 1, |_| Ok(()))?;
    small.print("3 nodes");

    fleet.grow(LARGE)?;
    wait_healthy(lab, &agent, 5)?;
    let grown = measure(&mut Meter::start(lab)?, SETTLING_MINUTES, |_| fleet.churn())?;
    grown.print("Just grown to 5,000 nodes");
    let large = measure(&mut Meter::start(lab)?, RESTING_MINUTES, |_| fleet.churn())?;
    large.print("5,000 nodes");

    let (rollout, after) = roll_out(lab, &agent, &mut fleet)?;
    let restart = restart_api(lab, &agent, &fleet)?;

    let reads = large.requests * LARGE.nodes as f64;
    ensure!(reads <= 250.0, "5,000 agents at rest would make {reads:.0} API reads a second");
    ensure!(large.dns_queries <= 2.0, "{:.2} DNS queries a second at rest", large.dns_queries);
    for cost in [&small, &grown, &large, &after, &restart] {
        ensure!(cost.series <= 400, "{} series", cost.series);
        let growth = cost.private_bytes - small.private_bytes;
        ensure!(growth <= 1e6, "private memory grew by {growth} bytes");
    }
    ensure!(restart.dns_queries <= 6.0, "{:.2} DNS queries a second in an API outage", restart.dns_queries);
    for cost in [&small, &grown, &large, &rollout, &after] {
        ensure!(cost.findings.is_empty(), "a healthy cluster raised {:?}", cost.findings);
        ensure!(cost.api_bytes < 1000.0, "{:.0} B/s from the API", cost.api_bytes);
        ensure!(cost.dns_queries <= 3.0, "{:.2} DNS queries a second", cost.dns_queries);
        ensure!(cost.handshakes * 60.0 <= 4.0, "{:.2} TLS handshakes a minute", cost.handshakes * 60.0);
    }
    Ok(())
}

fn wait_healthy(lab: &Lab, agent: &BareAgent, peers: usize) -> Result<()> {
    eventually("the agent is healthy and has its peers", PATIENCE, || {
        let report = lab.report(OWN_NODE)?;
        ensure!(report.verdict == "healthy", "{:?} {:#?}", report.checks, report.findings);
        let view = agent.view()?;
        ensure!(view["api"]["stale_since"].is_null(), "{}", view["api"]);
        ensure!(view["peers"]["present"].as_array().is_some_and(|found| found.len() == peers), "{}", view["peers"]);
        Ok(())
    })
}

/// Calls `step` every 30 s. A machine that cannot keep up leaves out steps rather than stretch the time.
fn measure(meter: &mut Meter, minutes: u32, mut step: impl FnMut(&mut Meter) -> Result<()>) -> Result<Cost> {
    let end = Instant::now() + STEP * STEPS_PER_MINUTE * minutes;
    while Instant::now() < end {
        let next = Instant::now() + STEP;
        step(meter)?;
        meter.observe_until(next.min(end))?;
    }
    meter.cost()
}

/// Replaces the agent, then every other node's canary within five minutes, and measures those and ten.
fn roll_out(lab: &Lab, agent: &BareAgent, fleet: &mut Fleet) -> Result<(Cost, Cost)> {
    let mut nodes: Vec<_> = (1..LARGE.nodes).collect();
    fastrand::shuffle(&mut nodes);
    let mut waves = nodes.chunks(nodes.len().div_ceil((ROLLOUT_MINUTES * STEPS_PER_MINUTE) as usize));
    let mut meter = Meter::start_before_restart(lab)?;
    agent.stop()?;
    agent.start()?;
    eventually("the agent serves", PATIENCE, || lab.report(OWN_NODE))?;
    let mut step = |_: &mut Meter| match waves.next() {
        Some(wave) => fleet.roll_canaries(wave),
        None => fleet.churn(),
    };
    let during = measure(&mut meter, ROLLOUT_MINUTES, &mut step)?;
    during.print("Rollout, first 5 minutes");
    let cost = measure(&mut meter, ROLLOUT_MINUTES, &mut step)?;
    cost.print("Rollout, 10 minutes");
    ensure!(waves.next().is_none(), "the machine was too slow to finish the rollout");
    wait_healthy(lab, agent, 5)?;
    Ok((during, cost))
}

/// Its traffic includes the list of the node's pods, and their being replaced afterwards.
fn restart_api(lab: &Lab, agent: &BareAgent, fleet: &Fleet) -> Result<Cost> {
    let mut meter = Meter::start(lab)?;
    meter.count_requests_from_zero();
    lab.cluster(&["stop", "cp", "apiserver"])?;
    meter.observe_until(Instant::now() + OUTAGE)?;
    lab.cluster(&["start", "cp", "apiserver"])?;
    eventually("the API server is ready", PATIENCE, || lab.kubectl(&["get", "--raw", "/readyz"]))?;
    let ready = Instant::now();
    wait_healthy(lab, agent, 5)?;
    let recovery = ready.elapsed();
    let cost = measure(&mut meter, 1, |_| fleet.replace_own_pods(0..50))?;
    cost.print("API restart, then 100 own pods replaced");
    println!("\nThe agent was current again {recovery:.0?} after the API server was ready.");
    Ok(cost)
}
