//! `nodenet check`.

use rustix::process::Signal;

use crate::machine::{Machine, Port, Process, eventually};
use crate::scripted::Scripted;

pub const FAILING_REPORT: &str = include_str!("golden/failing.json");

#[test]
fn text_and_json_match_the_golden_files() {
    let machine = Machine::bare();
    let _agent = Scripted::serve(&machine.port, |_| (200, FAILING_REPORT.into()));
    assert_eq!(machine.run(&["check"]).exits(1).stdout, include_str!("golden/failing.txt"));
    assert_eq!(machine.run(&["check", "-o", "json"]).exits(1).stdout, FAILING_REPORT);
}

#[test]
fn with_no_agent_it_looks_for_itself() {
    let machine = Machine::new();
    machine.run(&["check"]).exits(0).prints("healthy: node n1").prints("single look");
    machine.fill_pool();
    let report = machine.run(&["check", "-o", "json"]).exits(1).json();
    assert_eq!(report["findings"][0]["id"], "pool-exhausted");
    assert_eq!(report["pools"][0]["capacity"], 5);
}

#[test]
fn with_nothing_to_judge_the_verdict_is_unknown() {
    Machine::bare().run(&["check"]).exits(3).prints("unknown: node n1").prints("not in a cluster");
}

#[test]
fn a_node_that_cannot_be_judged_is_unknown_though_its_pool_is_fine() {
    let machine = Machine::new();
    machine.run(&["check"]).exits(0).prints("node n1\nA single look from a machine that is no cluster node");
    machine.run(&["check", "--kubeconfig", "absent"]).exits(2).complains("no kubelet is found here");
    machine.write("var/lib/kubelet/pods/left", "");
    machine.run(&["check"]).exits(3).prints("unknown: node n1\nA single look from the node's").prints("--kubeconfig");
    machine.run(&["check", "--kubeconfig", "absent"]).exits(2).complains("absent");
    machine.fill_pool();
    machine.run(&["check"]).exits(1).prints("pool-exhausted");
}

#[test]
fn a_warning_fails_only_when_strict() {
    let (machine, closed) = (Machine::new(), Port::claim());
    let check = ["check", "--target", &closed.address(), "--target-severity", "warning"];
    machine.run(&check).exits(0).prints("degraded: target-failing");
    machine.run(&[&check[..], &["--strict"]].concat()).exits(1);
}

#[test]
fn an_agent_that_answers_is_believed() {
    let machine = Machine::new();
    let _agent = machine.agent(&["--node-name", "the-agents"]);
    let check = machine.run(&["check"]).exits(0).prints("healthy: node the-agents");
    assert_eq!(check.stdout, machine.get("/healthz").1);
}

#[test]
fn a_frozen_agent_or_a_stranger_on_its_port_is_passed_over() {
    let machine = Machine::new();
    let agent = machine.agent(&[]);
    agent.signal(Signal::STOP);
    machine.run(&["check"]).exits(0).prints("no answer in").prints("single look");

    let machine = Machine::new();
    let _stranger = Scripted::serve(&machine.port, |_| (200, "<html>".into()));
    machine.run(&["check"]).exits(0).prints("not a report").prints("single look");
}

#[test]
fn one_off_targets_are_probed_beside_the_agents_verdict() {
    let (machine, web, closed) = (Machine::new(), Port::claim(), Port::claim());
    let _web = Scripted::serve(&web, |path| (if path.starts_with("/up") { 200 } else { 500 }, String::new()));
    let _agent = machine.agent(&["--node-name", "the-agents"]);
    let url = |path| format!("http://{}{path}", web.address());

    machine.run(&["check", "-t", &web.address(), "-t", &url("/up")]).exits(0).prints("pool healthy, targets healthy");
    machine.run(&["check", "-t", &closed.address()]).exits(1).prints("failing: target-failing on node the-agents");
    machine.run(&["check", "--targets", &closed.address()]).exits(0).prints("degraded: target-failing");
    machine.run(&["check", "-t", "shop/db:5432"]).exits(3).prints("shop/db:5432 has not been probed");
    let down = machine.run(&["check", "-v", "-t", &url("/down?token=hunter2")]).exits(1).prints("500");
    assert!(!down.stdout.contains("hunter2"), "{down:#?}");
    assert_eq!(machine.status()["checks"]["targets"], "not_applicable");
}

#[test]
fn wait_ends_when_the_fault_does() {
    let machine = Machine::new();
    machine.fill_pool();
    machine.run(&["check", "--wait", "1s"]).exits(1).prints("pool-exhausted").complains("gave up after 1s");

    let waiting = Process::start(&mut machine.command(&["check", "--wait", "5m"]));
    eventually("it says what it waits for", || waiting.stderr().contains("waiting: failing: pool-exhausted"));
    machine.empty_pool();
    waiting.finish().exits(0).prints("healthy: node n1");
}

#[test]
fn colour_is_for_terminals_and_those_who_force_it() {
    let machine = Machine::bare();
    let _agent = Scripted::serve(&machine.port, |_| (200, FAILING_REPORT.into()));
    let is_coloured = |variables: &[(&str, &str)]| {
        let check = Process::start(machine.command(&["check"]).envs(variables.iter().copied()));
        check.finish().exits(1).stdout.contains('\x1b')
    };
    assert!(!is_coloured(&[]));
    assert!(is_coloured(&[("CLICOLOR_FORCE", "1")]));
    assert!(!is_coloured(&[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")]));
}
