//! `nodenet cluster`, where it takes a large or a failing API server. tests/cluster runs it against a real one.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::check::FAILING_REPORT;
use crate::machine::{Machine, Port, Process, eventually};
use crate::scripted::Scripted;

pub fn machine_with_kubeconfig() -> Machine {
    let machine = Machine::bare();
    let kubeconfig = json!({
        "current-context": "here",
        "contexts": [{"name": "here", "context": {"cluster": "here", "user": "me", "namespace": "mine"}}],
        "clusters": [{"name": "here", "cluster": {
            "server": format!("http://{}", machine.port.address()), "insecure-skip-tls-verify": true}}],
        "users": [{"name": "me", "user": {}}],
    });
    machine.write("home/.kube/config", kubeconfig.to_string());
    machine
}

pub fn node(number: usize) -> Value {
    json!({"metadata": {"name": format!("n{number}"), "labels": {"kubernetes.io/os": "linux"}}})
}

pub fn pod(number: usize) -> Value {
    json!({"metadata": {"name": format!("agent-{number}"), "namespace": "mine"},
           "spec": {"nodeName": format!("n{number}"), "hostNetwork": true}, "status": {"phase": "Running"}})
}

pub fn page(path: &str, total: usize, item: fn(usize) -> Value) -> (u16, String) {
    let parameter = |name| path.split(['?', '&']).find_map(|pair| pair.strip_prefix(name)?.parse::<usize>().ok());
    let start = parameter("continue=").unwrap_or(0);
    let end = total.min(start + parameter("limit=").unwrap_or(total));
    let next = if end < total { end.to_string() } else { String::new() };
    (200, json!({"metadata": {"continue": next}, "items": (start..end).map(item).collect::<Vec<_>>()}).to_string())
}

#[test]
fn a_large_cluster_is_paged_and_asked_a_few_nodes_at_a_time() {
    let machine = machine_with_kubeconfig();
    let (in_flight, most) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    let most_seen = most.clone();
    let _api = Scripted::serve(&machine.port, move |path| match path.split('?').next().unwrap() {
        "/api/v1/nodes" => page(path, 1100, node),
        "/api/v1/pods" => page(path, 1100, pod),
        path if path.ends_with("/portforward") => (404, String::new()),
        _ => {
            most.fetch_max(in_flight.fetch_add(1, SeqCst) + 1, SeqCst);
            sleep(Duration::from_millis(5));
            in_flight.fetch_sub(1, SeqCst);
            (200, FAILING_REPORT.into())
        }
    });
    let cluster = machine.run(&["cluster", "--concurrency", "4"]).exits(1).prints("ip-forwarding-off: all 1100 nodes");
    assert_eq!(cluster.stderr, "");
    assert!((2..=4).contains(&most_seen.load(SeqCst)));
}

#[test]
fn throttling_is_waited_out_and_a_refusal_to_look_everywhere_is_worked_around() {
    let machine = machine_with_kubeconfig();
    let node_lists = AtomicUsize::new(0);
    let _api = Scripted::serve(&machine.port, move |path| match path.split('?').next().unwrap() {
        "/api/v1/nodes" if node_lists.fetch_add(1, SeqCst) == 0 => (429, String::new()),
        "/api/v1/nodes" => page(path, 1, node),
        "/api/v1/namespaces/mine/pods" => page(path, 1, pod),
        _ => (403, json!({"kind": "Status", "message": "you may not \x1b[2J"}).to_string()),
    });
    machine.run(&["cluster"]).exits(3).prints("missing right: 1 node (n0)").prints("you may not \u{fffd}[2J");
    machine.run(&["cluster", "-n", "other"]).exits(3).complains("cannot list agent pods").complains("you may not");
}

#[test]
fn api_only_waits_for_readiness_and_then_for_apps() {
    let machine = machine_with_kubeconfig();
    machine.run(&["cluster", "--api-only"]).exits(1).prints("Connection refused");
    machine.run(&["cluster"]).exits(3).complains("Connection refused").complains("--agents HOST,...");

    let requests = AtomicUsize::new(0);
    let _api = Scripted::serve(&machine.port, move |path| match (path, requests.fetch_add(1, SeqCst)) {
        ("/readyz", 0) => (500, "[+]ping ok\n[-]etcd failed: reason withheld\n".into()),
        ("/readyz", _) => (200, "ok".into()),
        (_, 2) => (404, String::new()),
        _ => (200, json!({"resources": [{"name": "daemonsets"}]}).to_string()),
    });
    let waited = machine.run(&["cluster", "--api-only", "--wait", "1m"]).exits(0).prints("is ready and serves apps/v1");
    waited.complains("waiting: /readyz: not ready: etcd").complains("waiting: /apis/apps/v1: 404");
}

#[test]
fn the_proxy_variables_are_honoured() {
    let (machine, proxy) = (machine_with_kubeconfig(), Port::claim());
    let (asked, tunnels) = std::sync::mpsc::channel();
    let _proxy = Scripted::serve(&proxy, move |destination| {
        asked.send(destination.to_owned()).unwrap();
        (502, String::new())
    });
    let run = |exempt| {
        let variables = [("HTTPS_PROXY", &*format!("http://{}", proxy.address())), ("NO_PROXY", exempt)];
        Process::start(machine.command(&["cluster", "--api-only"]).envs(variables)).finish().exits(1)
    };
    run("127.0.0.0/8").prints("Connection refused");
    run("example.com");
    assert_eq!(Vec::from_iter(tunnels.try_iter()), [machine.port.address()]);
}

#[test]
fn a_signal_ends_it_while_a_credential_plugin_blocks() {
    let machine = machine_with_kubeconfig();
    let plugin = json!({"apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Always",
                        "command": "/bin/sh", "args": ["-c", "echo password: >&2; read password"]});
    let kubeconfig = std::fs::read_to_string(machine.path("home/.kube/config")).unwrap();
    machine.write("home/.kube/config", kubeconfig.replace("{}", &json!({"exec": plugin}).to_string()));
    let (keyboard, _never_typed) = std::io::pipe().unwrap();
    let cluster = Process::start(machine.command(&["cluster"]).stdin(keyboard));
    eventually("the plugin asks", || cluster.stderr().contains("password:"));

    let asked = Instant::now();
    cluster.signal(Signal::TERM);
    cluster.finish().exits(143);
    assert!(asked.elapsed() < Duration::from_secs(2));
}

#[test]
fn trouble_with_the_kubeconfig_is_named_without_its_secrets() {
    Machine::bare().run(&["cluster"]).exits(2).complains("--kubeconfig");
    let machine = machine_with_kubeconfig();
    machine.run(&["cluster", "--context", "elsewhere"]).exits(2).complains("elsewhere");
    machine.run(&["cluster", "--kubeconfig", "absent"]).exits(2).complains("absent");

    machine.write("broken", "users:\n- name: me\n  user:\n    token: hunter2\n   oops: [\n");
    let broken = machine.run(&["cluster", "--kubeconfig", "broken"]).exits(2).complains("line 5");
    let proxy = format!("ftp://me:hunter2@{}", machine.port.address());
    let proxied = Process::start(machine.command(&["cluster"]).env("HTTPS_PROXY", proxy)).finish().exits(2);
    assert!(!broken.stderr.contains("hunter2") && !proxied.complains("proxy").stderr.contains("hunter2"));
}

#[test]
fn nodes_that_claim_one_range_are_named_though_no_agent_sees_both() {
    let claiming = |number: usize| {
        let (mut node, range) = (node(number), if number == 599 { 1 } else { number });
        node["spec"] = json!({"podCIDRs": [format!("10.{}.{}.0/24", range / 256, range % 256)]});
        node["status"] = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        node
    };
    let machine = machine_with_kubeconfig();
    let _api = Scripted::serve(&machine.port, move |path| match path.split('?').next().unwrap() {
        "/api/v1/nodes" => page(path, 600, claiming),
        "/api/v1/pods" => page(path, 0, pod),
        _ => (404, String::new()),
    });
    let run = |node| machine.run(&["cluster", "--node", node]);
    run("n1").exits(1).prints("critical pod-cidr-duplicate").prints("n599 has 10.0.1.0/24");
    run("n2").exits(3);
}
