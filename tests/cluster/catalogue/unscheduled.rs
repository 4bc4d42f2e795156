//! A sound network, on which nodenet's own processes seldom get a CPU.

use anyhow::ensure;

use super::quiet::{Quiet, quiet};
use super::step::*;

/// Longer than any rate of loss takes to open.
const SECONDS: u32 = 50;

/// w1's `agent` or `canary` is stopped for this long at a time, and runs for 20 ms between.
fn stutter(name: &'static str, component: &str, stop: &str) -> Quiet {
    let find = format!("process=$(pgrep -of '^/nodenet {component}')");
    let once = format!("kill -STOP $process; sleep {stop}; kill -CONT $process; sleep 0.02");
    quiet(name)
        .during(sh("w1", format!("{find}; while ((SECONDS < {SECONDS})); do {once}; done")))
        .after(sh("w1", format!("{find}; kill -CONT $process")))
}

/// Both processes share one CPU with busy loops.
fn hog_the_cpu() -> Step {
    let pin = |cpus| format!("for process in $(pgrep -f '^/nodenet'); do taskset -apc {cpus} $process; done");
    let spin = format!("timeout {SECONDS} taskset -c $one sh -c 'while :; do :; done'");
    let cpus = "all=$(awk '/^Cpus_allowed_list/ { print $2 }' /proc/self/status); one=${all%%[-,]*}";
    sh("w1", format!("{cpus}; {}; for _ in 1 2 3 4; do {spin} & done; wait; {}", pin("$one"), pin("$all")))
}

/// Nearly all that w1 timed, and that others timed to it, took under 5 ms.
fn times_stay_the_networks() -> Step {
    Box::new(|lab| {
        for node in lab.nodes() {
            let metrics = lab.get(&node, "/metrics")?.1;
            let echoes_within = |bound: &str| {
                let bucket = format!("le=\"{bound}\"");
                let lines = metrics.lines().filter(|line| line.contains("probe=\"peer\"") && line.contains(&bucket));
                lines.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum::<f64>()
            };
            let (quick, all) = (echoes_within("0.005"), echoes_within("+Inf"));
            ensure!(all > 0.0 && quick >= all * 0.95, "on {node}, {quick} of {all} echoes took under 5 ms");
        }
        Ok(())
    })
}

pub fn all() -> Vec<Quiet> {
    vec![
        stutter("unscheduled::agent-stutters", "agent", "1.5"),
        stutter("unscheduled::agent-stopped-3-s-at-a-time", "agent", "3"),
        stutter("unscheduled::canary-stutters", "canary", "1.5"),
        stutter("unscheduled::canary-stopped-3-s-at-a-time", "canary", "3"),
        quiet("unscheduled::cpu-bound-node")
            // New agents, whose metrics hold no earlier test's times.
            .during(sequence(["cp", "w1", "w2"].map(|node| sequence([replace_pod(node, "agent"), healthy()]))))
            .during(hog_the_cpu())
            .confirm(times_stay_the_networks()),
    ]
}
