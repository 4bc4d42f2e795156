//! Bad usage, and the commands that only print.

use std::fs::File;

use crate::machine::{Machine, Process};

#[test]
fn bad_usage_exits_2_and_names_the_cause() {
    let machine = Machine::bare();
    machine.run(&[]).exits(2).complains("Usage:");
    machine.run(&["check", "-o", "xml"]).exits(2).complains("xml");
    machine.run(&["check", "--wait", "soon"]).exits(2).complains("soon");
    machine.run(&["check", "--target", "fd00::1:443"]).exits(2).complains("brackets");
    let targets: Vec<_> = (1..=51).map(|port| format!("--target=127.0.0.1:{port}")).collect();
    Process::start(machine.command(&["check"]).args(targets)).finish().exits(2).complains("at most 50");
}

#[test]
fn a_bad_setting_stops_start_up_with_its_key_and_value() {
    let machine = Machine::bare();
    machine.run(&["agent", "--interval", "often"]).exits(2).complains("interval").complains("often");
    let canary = Process::start(machine.command(&["canary"]).env("NODENET_MESH_PORT", "70000"));
    canary.finish().exits(2).complains("NODENET_MESH_PORT").complains("70000");
    machine.write("nodenet.yaml", "intervall: 5s\n");
    machine.run(&["check", "--config", "nodenet.yaml"]).exits(2).complains("intervall").complains("\"interval\"");
}

fn below_the_front_matter(runbook: &str) -> &str {
    runbook.split_once("\n---\n").unwrap().1
}

#[test]
fn explain_prints_the_runbook_the_list_or_the_nearest_id() {
    let machine = Machine::bare();
    let runbook = machine.run(&["explain", "pool-leaked"]).exits(0);
    assert_eq!(runbook.stdout, below_the_front_matter(include_str!("../../docs/runbooks/pool-leaked.md")));
    machine.run(&["explain"]).exits(0).prints("dns-no-endpoints").prints("ipv6-client-fails");
    machine.run(&["explain", "dns-no-endpoint"]).exits(2).complains("did you mean \"dns-no-endpoints\"");
    machine.run(&["explain", "mtu"]).exits(2).complains("did you mean \"mtu-blackhole\"");
}

#[test]
fn explain_knows_alerts_by_name_and_by_id() {
    let machine = Machine::bare();
    let explain = |name| machine.run(&["explain", name]);
    let several = explain("NodenetDnsFailingWarning").exits(0).prints("dns-no-endpoints").prints("label `id`");
    assert!(!several.stdout.contains("pool-"), "{}", several.stdout);
    explain("NodenetOtherFinding").exits(0).prints("canary-missing");
    for name in ["NodenetAgentAbsent", "agent-absent", "AgentAbsent"] {
        assert_eq!(
            explain(name).exits(0).stdout,
            below_the_front_matter(include_str!("../../docs/runbooks/agent-absent.md"))
        );
    }
    explain("NodenetHeartbeat").exits(0).prints("# heartbeat");
    explain("NodenetDnsFailin").exits(2).complains("did you mean \"NodenetDnsFailing\"");
}

#[test]
fn completions_know_the_flags_and_the_findings() {
    let machine = Machine::bare();
    machine.run(&["completions", "bash"]).exits(0).prints("--api-only").prints("pool-leaked");
    machine.run(&["completions", "zsh"]).exits(0).prints("#compdef nodenet");
    machine.run(&["completions", "fish"]).exits(0).prints("-l api-only");
}

#[test]
fn a_closed_pipe_is_no_error_and_a_full_disk_is() {
    let machine = Machine::new();
    machine.fill_pool();
    for (arguments, code) in [(&["explain"][..], 0), (&["completions", "bash"], 0), (&["snapshot"], 0), (&["check"], 1)]
    {
        let (_, closed) = std::io::pipe().unwrap();
        let status = machine.command(arguments).stdout(closed.try_clone().unwrap()).stderr(closed).status().unwrap();
        assert_eq!(status.code(), Some(code), "{arguments:?}");
    }
    let full = machine.command(&["snapshot"]).stdout(File::create("/dev/full").unwrap()).output().unwrap();
    assert_eq!(full.status.code(), Some(3));
    assert!(String::from_utf8_lossy(&full.stderr).contains("No space left"));
}

#[test]
fn explain_gives_json_for_a_runbook_an_alert_and_the_list() {
    let machine = Machine::bare();
    let explain = |name: &[&str]| machine.run(&[&["explain", "-o", "json"], name].concat()).exits(0).json();
    let runbook = explain(&["pool-leaked"]);
    assert_eq!(runbook["markdown"], below_the_front_matter(include_str!("../../docs/runbooks/pool-leaked.md")));
    let entry = serde_json::json!({"id": "pool-leaked", "summary": runbook["summary"].as_str().unwrap()});
    assert!(explain(&[])["runbooks"].as_array().unwrap().contains(&entry));
    let alert = explain(&["NodenetDnsFailing"]);
    assert_eq!(alert["alert"], "NodenetDnsFailing");
    assert!(alert["runbooks"].as_array().unwrap().iter().any(|entry| entry["id"] == "dns-port-blocked"), "{alert}");
}

#[test]
fn an_error_is_json_where_json_was_asked_for() {
    let machine = Machine::bare();
    let run = |line: &str| machine.run(&Vec::from_iter(line.split(' '))).exits(2);
    for (line, cause) in [
        ("explain no-such-id", "no-such-id"),
        ("diagnose no-such-file", "no-such-file"),
        ("why pod/a svc/b -f no-such-file", "no-such-file"),
        ("cluster --kubeconfig no-such-file", "no-such-file"),
        ("history --kubeconfig no-such-file", "no-such-file"),
        ("capacity --kubeconfig no-such-file", "no-such-file"),
        ("check --no-such-flag", "--no-such-flag"),
        ("why pod/a", "<TO>"),
    ] {
        assert_eq!(run(line).complains(cause).stdout, "");
        for flag in ["-o json", "--output=json"] {
            let json = run(&format!("{line} {flag}")).complains(cause).json();
            assert!(json["error"].as_str().unwrap().contains(cause), "{line}: {json}");
        }
    }
    // There it names a file.
    assert_eq!(run("bundle -o json --no-such-flag").stdout, "");
    assert_eq!(run("bundle -o json --kubeconfig no-such-file").stdout, "");
}
