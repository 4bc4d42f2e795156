//! The agent as a process: starting, serving, logging and stopping.

use std::thread::sleep;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use rustix::process::Signal;
use serde_json::Value;

use crate::machine::{Machine, Port, Process, eventually, request_for, response};

#[test]
fn every_route_follows_a_fault_and_its_end() {
    let machine = Machine::new();
    let _agent = machine.agent(&[]);
    let codes = || ["/healthz", "/healthz/pool", "/healthz/dns", "/livez", "/readyz"].map(|path| machine.get(path).0);
    assert_eq!(codes(), [200; 5]);

    machine.fill_pool();
    machine.wait_for_verdict("failing");
    assert_eq!(codes(), [503, 503, 200, 200, 200]);
    assert!(machine.get("/healthz").1.starts_with("failing: pool-exhausted on node n1\n"));
    for path in ["/", "/metrics"] {
        assert!(machine.get(path).1.contains("pool-exhausted"), "{path}");
    }

    machine.empty_pool();
    machine.wait_for_verdict("healthy");
    assert_eq!(codes(), [200; 5]);
    assert!(!machine.get("/metrics").1.contains("nodenet_finding{"));
}

#[test]
fn a_taken_port_is_an_error_that_names_the_setting() {
    let machine = Machine::new();
    let _squatter = machine.port.listen();
    machine.run(&["agent"]).exits(1).complains(&machine.port.address()).complains("in use").complains("`port`");
}

#[test]
fn it_listens_only_where_it_is_told_to() {
    let machine = Machine::new();
    let _agent = machine.agent(&["--node-addresses", "127.0.0.2"]);
    let reaches = |host| std::net::TcpStream::connect((host, machine.port.number)).is_ok();
    assert!(reaches("127.0.0.2") && !reaches("127.0.0.3"));
}

#[test]
fn it_ends_when_the_folder_that_it_holds_is_deleted() {
    let machine = Machine::new();
    // A working directory outlives its name, as a mount does.
    let mut command = machine.command(&["agent", "--canary-enabled", "--state-dir", "."]);
    let agent = Process::start(command.current_dir(machine.path("state")));
    eventually("the socket is made", || machine.path("state/agent.sock").exists());
    std::fs::remove_dir_all(machine.path("state")).unwrap();
    agent.finish().exits(1).complains("was deleted on the node");
}

#[test]
fn sigterm_ends_it_within_two_seconds() {
    let machine = Machine::new();
    let agent = machine.agent(&[]);
    let _slow_client = machine.send("GET /").unwrap();
    let asked = Instant::now();
    agent.signal(Signal::TERM);
    agent.finish().exits(0).complains("stopping on SIGTERM");
    assert!(asked.elapsed() < Duration::from_secs(2));
}

#[test]
fn results_from_before_a_freeze_are_not_served_after_it() {
    let machine = Machine::new();
    let agent = machine.agent(&["--interval", "1s", "--probe-timeout", "10ms"]);
    agent.signal(Signal::STOP);
    // A report is stale after three intervals and ten seconds.
    sleep(Duration::from_secs(14));
    let queued = machine.send(&request_for("/status")).unwrap();
    let thawed = Timestamp::now().as_second();
    agent.signal(Signal::CONT);

    let report: Value = serde_json::from_str(&response(queued).unwrap().1).unwrap();
    let made: Timestamp = report["time"].as_str().unwrap().parse().unwrap();
    assert!(report["verdict"] == "unknown" || made.as_second() >= thawed, "{report:#}");
    machine.wait_for_verdict("healthy");
    assert_eq!(machine.get("/livez").0, 200);
}

fn let_rounds_pass(machine: &Machine) {
    for _ in 0..2 {
        let before = machine.status()["time"].clone();
        eventually("the report's second changes", || machine.status()["time"] != before);
    }
}

fn lines_about(agent: &Process, word: &str) -> usize {
    agent.stderr().lines().filter(|line| line.contains(word)).count()
}

#[test]
fn the_log_holds_changes_of_state_and_not_every_probe() {
    let (machine, target) = (Machine::new(), Port::claim());
    let agent = machine.agent(&["--log-format", "json", "--targets", &target.address()]);
    eventually("the opening is logged", || lines_about(&agent, "target-failing") > 0);
    let_rounds_pass(&machine);
    let settled = agent.stderr();
    let_rounds_pass(&machine);
    assert_eq!(agent.stderr(), settled);

    let opened = lines_about(&agent, "target-failing");
    let _mended = crate::scripted::Scripted::serve(&target, |_| (200, String::new()));
    eventually("the closing is logged", || lines_about(&agent, "target-failing") > opened);
    for line in agent.stderr().lines() {
        let entry: Value = serde_json::from_str(line).unwrap();
        assert!(["timestamp", "level", "message"].iter().all(|key| entry[key].is_string()), "{line}");
    }
}
