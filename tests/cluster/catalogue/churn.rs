//! What happens on a healthy cluster on an ordinary day.

use std::time::{Duration, Instant};

use serde_json::json;

use super::quiet::{Quiet, quiet};
use super::shapes::UNCONVENTIONAL;
use super::step::*;

const LONG_CHURN: Duration = Duration::from_secs(600);

const SHORT_JOBS: &str = "
apiVersion: batch/v1
kind: Job
metadata: {name: short, labels: {app: short}}
spec:
  completions: 12
  parallelism: 4
  template:
    spec:
      restartPolicy: Never
      tolerations: [{operator: Exists}]
      containers: [{name: short, image: 'localhost/busybox:lab', command: [/bin/true]}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: short-on-the-host, labels: {app: short}}
spec:
  completions: 3
  parallelism: 3
  template:
    spec:
      restartPolicy: Never
      hostNetwork: true
      containers: [{name: short, image: 'localhost/busybox:lab', command: [/bin/sleep, '3']}]
";

fn roll_dns() -> Step {
    sequence([kubectl("-n kube-system rollout restart deployment/coredns"), dns_settles()])
}

fn roll_nodenet() -> Step {
    let finished: Step = Box::new(|lab| lab.wait_for_rollout("agent").and(lab.wait_for_rollout("canary")));
    sequence([kubectl("-n nodenet rollout restart daemonset"), finished])
}

fn run_short_pods() -> Step {
    sequence([
        Box::new(|lab| lab.apply(SHORT_JOBS)),
        start_pods("w1", 3, json!([])),
        kubectl("wait --for condition=Complete jobs -l app=short --timeout 180s"),
        delete_pods(),
    ])
}

fn delete_short_pods() -> Step {
    kubectl("delete jobs -l app=short")
}

/// The taint makes kube-proxy's `/healthz` fail on purpose.
fn drain() -> Step {
    sequence([
        kubectl("taint node w2 ToBeDeletedByClusterAutoscaler=now:NoSchedule"),
        kubectl("drain w2 --ignore-daemonsets --force --timeout 90s"),
    ])
}

fn undrain() -> Step {
    sequence([kubectl("taint node w2 ToBeDeletedByClusterAutoscaler-"), kubectl("uncordon w2"), roll_dns()])
}

fn restart_kube_proxy() -> Step {
    sequence([cluster("stop w1 kube-proxy"), cluster("start w1 kube-proxy")])
}

fn join_and_leave() -> Step {
    sequence([join(&[]), pod_runs("w3", "canary"), healthy(), kubectl("drain w3 --ignore-daemonsets --force"), leave()])
}

/// With the kubelet away the sandbox runs on, well past a short grace period.
pub fn delete_a_pod_by_force() -> Step {
    let address = "kubectl get pod workload-cp-0 -o jsonpath={.status.podIP}";
    sequence([
        deploy("pool: {leakGrace: 5s}"),
        start_pods("cp", 1, json!([])),
        pods_run(),
        sh("cp", format!("{address} >/run/deleted-pod")),
        cluster("stop cp kubelet"),
        kubectl("delete pod workload-cp-0 --force --grace-period 0"),
        sh("cp", "sleep 8"),
    ])
}

fn force_deleted_pod(name: &'static str) -> Quiet {
    let is_leased = r#"jq -e --arg ip "$(</run/deleted-pod)" 'any(.cni.leases.present[]; .address == $ip)'"#;
    quiet(name)
        .during(delete_a_pod_by_force())
        .confirm(sh("cp", format!("curl -s localhost:9977/snapshot | {is_leased}")))
        .after(cluster("start cp kubelet"))
}

pub fn everything_in_turn() -> Step {
    let steps = [
        sequence([run_short_pods(), delete_short_pods()]),
        roll_dns(),
        restart_kube_proxy(),
        roll_nodenet(),
        sequence([drain(), undrain()]),
        join_and_leave(),
    ];
    Box::new(move |lab| {
        let start = Instant::now();
        steps.iter().cycle().take_while(|_| start.elapsed() < LONG_CHURN).try_for_each(|step| step(lab))
    })
}

pub fn all() -> Vec<Quiet> {
    vec![
        quiet("churn::dns-rollout").quick().during(roll_dns()),
        quiet("churn::nodenet-rollout").during(roll_nodenet()),
        quiet("churn::kube-proxy-restart").during(restart_kube_proxy()),
        quiet("churn::short-finished-and-host-network-pods").during(run_short_pods()).after(delete_short_pods()),
        force_deleted_pod("churn::force-deleted-pod"),
        force_deleted_pod("churn::force-deleted-pod-with-ptp").shape(&UNCONVENTIONAL),
        quiet("churn::drain").during(drain()).after(undrain()),
        quiet("churn::node-joins-and-leaves").during(join_and_leave()),
        quiet("churn::ten-minutes-of-everything").during(everything_in_turn()),
    ]
}
