//! The agent and the canary, under the chart's memory limits, when they themselves are mistreated.

use std::io::Write;
use std::net::{SocketAddr, TcpStream, UdpSocket};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::harness::{Lab, PATIENCE, Test, eventually, shape, throughout};

/// Longer than a round, and than it takes a finding to open.
const WHILE: Duration = Duration::from_secs(8);

const FAKE_CLOCK: &str = r#"
agent:
  extraEnv:
    - {name: LD_PRELOAD, value: /run/nodenet/libfaketimeMT.so.1}
    - {name: FAKETIME_TIMESTAMP_FILE, value: /run/nodenet/clock}
    - {name: FAKETIME_NO_CACHE, value: "1"}
    - {name: FAKETIME_DONT_FAKE_MONOTONIC, value: "1"}
    - {name: NO_FAKE_STAT, value: "1"}
"#;

pub fn tests() -> Vec<Test> {
    vec![
        Test::new("survival::killed-agent-restarts-over-its-stale-socket", &shape::STANDARD, agent_killed),
        Test::new("survival::frozen-agent-is-not-blamed-and-recovers", &shape::STANDARD, agent_frozen),
        Test::new(
            "survival::frozen-then-killed-canary-is-no-network-fault",
            &shape::STANDARD,
            canary_frozen_then_killed,
        ),
        Test::new("survival::crowds-and-floods", &shape::STANDARD, crowds_and_floods),
        Test::new("survival::wall-clock-jumps", &shape::STANDARD, clock_jumps),
    ]
}

/// `component` is `agent` or `canary`. A node sees only its own processes.
fn process_id(lab: &Lab, node: &str, component: &str) -> Result<String> {
    lab.sh(node, &format!("pgrep -of '^/nodenet {component}'"))
}

pub fn signal(lab: &Lab, node: &str, component: &str, signal: &str) -> Result<String> {
    lab.sh(node, &format!("kill -{signal} {}", process_id(lab, node, component)?))
}

fn restarted(lab: &Lab, node: &str, component: &str) -> Result<()> {
    let before = process_id(lab, node, component)?;
    signal(lab, node, component, "KILL")?;
    eventually("the kubelet restarts it", PATIENCE, || {
        ensure!(process_id(lab, node, component)? != before);
        Ok(())
    })
}

fn is_probing_from_a_pod(lab: &Lab, node: &str) -> Result<bool> {
    let report = lab.report(node)?;
    Ok(report.rest["probes"].as_array().context("no probes")?.iter().any(|probe| probe["vantage"] == "pod"))
}

fn wait_for_both_vantages(lab: &Lab, node: &str) -> Result<()> {
    eventually("the canary probes again", PATIENCE, || {
        ensure!(is_probing_from_a_pod(lab, node)?);
        lab.check_healthy()
    })
}

fn blames_no_network(lab: &Lab, nodes: &[&str]) -> Result<()> {
    for node in nodes {
        let report = lab.report(node)?;
        ensure!(report.ids().iter().all(|id| *id == "canary-missing"), "{node}: {:#?}", report.findings);
    }
    Ok(())
}

fn agent_killed(lab: &Lab) -> Result<()> {
    let canary = process_id(lab, "w1", "canary")?;
    restarted(lab, "w1", "agent")?;
    wait_for_both_vantages(lab, "w1")?;
    ensure!(process_id(lab, "w1", "canary")? == canary, "the canary did not outlive its agent");
    Ok(())
}

fn agent_frozen(lab: &Lab) -> Result<()> {
    let thaw = lab.undo(|lab| signal(lab, "w1", "agent", "CONT"));
    signal(lab, "w1", "agent", "STOP")?;
    throughout("the others are quiet", WHILE, || blames_no_network(lab, &["cp", "w2"]))?;
    drop(thaw);
    throughout("probes that timed out in the freeze are not believed", WHILE / 2, || blames_no_network(lab, &["w1"]))?;
    wait_for_both_vantages(lab, "w1")
}

fn canary_frozen_then_killed(lab: &Lab) -> Result<()> {
    let _thaw = lab.undo(|lab| signal(lab, "w2", "canary", "CONT"));
    signal(lab, "w2", "canary", "STOP")?;
    let blamed = eventually("the agent stops vouching for pods", PATIENCE, || {
        let (report, blamed) = (lab.report("w2")?, blames_no_network(lab, &["w2"]));
        ensure!(blamed.is_err() || report.checks["dns"] == "degraded", "{:?}", report.checks);
        Ok(blamed)
    })?;
    blamed?;
    ensure!(!is_probing_from_a_pod(lab, "w2")?, "the frozen canary's old results are still shown");
    ensure!(lab.get("w2", "/livez")?.0 == 200);
    restarted(lab, "w2", "canary")?;
    wait_for_both_vantages(lab, "w2")
}

fn crowds_and_floods(lab: &Lab) -> Result<()> {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit })?;
    let processes = || anyhow::Ok([process_id(lab, "w1", "agent")?, process_id(lab, "w1", "canary")?]);
    let before = processes()?;
    let canary = ["-l", "app.kubernetes.io/component=canary", "--field-selector", "spec.nodeName=w1"];
    let canary = lab.kubectl(&[&["-n", "nodenet", "get", "pods", "-o", "jsonpath={..podIP}"], &canary[..]].concat())?;
    let responders: [SocketAddr; 2] = ["198.51.100.11:9978".parse()?, format!("{canary}:9978").parse()?];

    let half_a_request = format!("GET / HTTP/1.1\r\nCookie: {}", "x".repeat(15_000));
    let _crowds = lab.in_network("w1", || {
        let http = ["127.0.0.1:9977".parse()?, "198.51.100.11:9977".parse()?];
        let crowd = |address| crowd(address, if http.contains(&address) { half_a_request.as_bytes() } else { b"?" });
        http.into_iter().chain(responders).map(crowd).collect::<Result<Vec<_>>>()
    })?;
    let get_through = || {
        ensure!(lab.get("w1", "/livez")?.0 == 200 && lab.get("w1", "/readyz")?.0 == 200);
        ensure!(lab.http("cp", "198.51.100.11:9977", "/metrics")?.0 == 200);
        Ok(())
    };
    // They all came at once, and a debug build with a pod's share of a busy machine takes a while to accept them.
    eventually("the crowds are let in", WHILE, get_through)?;
    thread::scope(|scope| {
        let flooding = scope.spawn(|| lab.in_network("w2", || flood(&responders)));
        throughout("the kubelet and Prometheus get through", WHILE, get_through)?;
        flooding.join().ok().context("the flood panicked")?.map(|sent| print!("[{sent} datagrams] "))
    })?;

    ensure!(processes()? == before, "a container was restarted");
    for id in before {
        print!("[peak {} kB] ", lab.sh("w1", &format!("awk '/VmHWM/ {{print $2}}' /proc/{id}/status"))?);
    }
    lab.wait_healthy()
}

/// A thousand clients, of which every other one sends `opening` and stops.
fn crowd(address: SocketAddr, opening: &[u8]) -> Result<Vec<TcpStream>> {
    let client = |number| {
        let mut stream = TcpStream::connect_timeout(&address, Duration::from_secs(10))?;
        if number % 2 == 0 {
            // The server may already have hung up.
            let _ = stream.write_all(opening);
        }
        Ok(stream)
    };
    (0..1000).map(client).collect()
}

fn flood(responders: &[SocketAddr]) -> Result<usize> {
    let (noise, probes) = (UdpSocket::bind("0.0.0.0:0")?, UdpSocket::bind("0.0.0.0:0")?);
    let probe = b"nodnet\0\0........";
    let (start, mut sent) = (Instant::now(), 0);
    for address in responders.iter().cycle().take(1_000_000).take_while(|_| start.elapsed() < WHILE) {
        sent += usize::from(noise.send_to(&[b'?'; 1200][..sent % 1200], address).is_ok());
        sent += usize::from(probes.send_to(probe, address).is_ok());
    }
    noise.set_nonblocking(true)?;
    ensure!(noise.recv(&mut [0]).is_err(), "a responder answered what was no probe");
    probes.set_read_timeout(Some(WHILE))?;
    ensure!(probes.recv(&mut [0; 1500])? == probe.len(), "a reply differs in size from its probe");
    Ok(sent)
}

/// libfaketime moves the agents' clock alone, and needs the dynamically linked binary that the lab deploys.
fn clock_jumps(lab: &Lab) -> Result<()> {
    let set_clock = |node: &str, hours: i64| {
        lab.sh(node, &format!("cd /run/nodenet; echo {hours:+}h > clock.new; mv clock.new clock"))
    };
    for node in lab.nodes() {
        lab.sh(&node, "cp -n /usr/lib/*/faketime/libfaketimeMT.so.1 /run/nodenet")?;
        set_clock(&node, 0)?;
    }
    lab.deploy(FAKE_CLOCK)?;
    wait_for_both_vantages(lab, "w1")?;
    let _reset = lab.undo(|_| set_clock("w1", 0));
    for hours in [5, 0] {
        set_clock("w1", hours)?;
        eventually("a round is made by the new clock", PATIENCE, || {
            let made: Timestamp = serde_json::from_value(lab.report("w1")?.rest["time"].clone())?;
            let lead = made.duration_since(Timestamp::now()).as_secs();
            ensure!((lead - hours * 3600).abs() < 60, "the report is {lead} s ahead");
            Ok(())
        })?;
        throughout("nothing is the matter", WHILE, || {
            ensure!(lab.get("w1", "/livez")?.0 == 200);
            lab.check_healthy()
        })?;
    }
    Ok(())
}
