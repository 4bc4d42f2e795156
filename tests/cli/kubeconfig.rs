//! Kubeconfigs as people have them.

use std::fs;

use serde_json::json;

use crate::cluster::machine_with_kubeconfig;
use crate::machine::{Machine, Process, eventually};
use crate::scripted::Scripted;

fn edit(machine: &Machine, from: &str, to: &str) {
    let kubeconfig = fs::read_to_string(machine.path("home/.kube/config")).unwrap();
    assert!(kubeconfig.contains(from));
    machine.write("home/.kube/config", kubeconfig.replace(from, to));
}

fn ready_api(machine: &Machine) -> Scripted {
    Scripted::serve(&machine.port, |_| (200, json!({"resources": [{"name": "daemonsets"}]}).to_string()))
}

#[test]
fn a_missing_file_in_the_list_is_passed_over_unless_all_are_missing() {
    let machine = machine_with_kubeconfig();
    let _api = ready_api(&machine);
    machine.write("first", "current-context: ''\n");
    let run = |list| Process::start(machine.command(&["cluster", "--api-only"]).env("KUBECONFIG", list)).finish();
    run("absent::first:home/.kube/config").exits(0);
    run("absent:gone").exits(2).complains("absent");
}

#[test]
fn a_server_without_a_scheme_is_reached() {
    let machine = machine_with_kubeconfig();
    let _api = ready_api(&machine);
    edit(&machine, "http://", "");
    edit(&machine, "true", "false");
    machine.run(&["cluster", "--api-only"]).exits(0).prints(&format!("http://{}", machine.port.address()));
}

#[test]
fn a_credential_plugin_that_hangs_is_named_and_ended() {
    let machine = machine_with_kubeconfig();
    let plugin = json!({"apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never",
                        "command": "/bin/sh", "args": ["-c", "/bin/sleep 100 & echo $! >pid; wait"]});
    edit(&machine, "{}", &json!({"exec": plugin}).to_string());
    let cluster = machine.run(&["cluster", "--request-timeout", "3s", "--wait", "3s"]);
    cluster.exits(3).complains("the credential plugin /bin/sh did not finish in 3s");
    let sleeper = format!("/proc/{}/cmdline", fs::read_to_string(machine.path("pid")).unwrap().trim());
    eventually("the plugin has ended", || fs::read(&sleeper).unwrap_or_default().is_empty());
}
