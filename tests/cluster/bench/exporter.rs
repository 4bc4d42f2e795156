//! An agent and prometheus-blackbox-exporter, side by side on one node, making the same probes.

use std::fs;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use serde_json::json;

use super::client::Client;
use super::floor::BareLoop;
use super::install::Install;
use super::process::Process;
use super::{NODE, print_figure, window};
use crate::harness::{Lab, PATIENCE, eventually};

/// Of each kind, every five seconds. With more than ten in all, the agent's targets would take turns.
const PROBES: usize = 5;
const ROUND: Duration = Duration::from_secs(5);
const NAME: &str = "kubernetes.default.svc.cluster.local.";
const DNS: &str = "10.96.0.10:53";
const AGENT: &str = "127.0.0.1:9987";
const EXPORTER: &str = "127.0.0.1:9115";

/// The agent runs in a group of its own, so that its probes can be counted as they leave.
const GROUP: &str = "--regid=9987";
const COUNT_PROBES: &str = "nft 'add table inet bench; add chain inet bench c { type filter hook output priority 0; }
    add rule inet bench c meta skgid 9987 ct state new th dport 53 counter'";
const PROBES_COUNTED: &str = "nft list table inet bench | grep -Po 'packets \\K[0-9]+'";

fn start_both(lab: &Lab) -> Result<()> {
    let folder = lab.state.join("bench");
    fs::create_dir_all(&folder)?;
    let file =
        |name: &str, text: String| fs::write(folder.join(name), text).map(|()| folder.join(name).display().to_string());
    let modules = json!({"modules": {
        "dns": {"prober": "dns", "dns": {"query_name": NAME, "query_type": "A", "preferred_ip_protocol": "ip4"}},
        "tcp": {"prober": "tcp", "tcp": {"preferred_ip_protocol": "ip4"}},
    }});
    let modules = format!("--config.file={}", file("exporter.yaml", modules.to_string())?);
    let listen = format!("--web.listen-address={EXPORTER}");
    lab.cluster(&["daemon", NODE, "exporter", "prometheus-blackbox-exporter", &modules, &listen])?;

    // Outside a cluster, an agent probes its targets and nothing else.
    let target = |(target, name)| json!({"target": target, "name": name, "vantage": "host", "family": "ipv4"});
    let targets = (0..PROBES).flat_map(|number| [(NAME, format!("dns-{number}")), (DNS, format!("tcp-{number}"))]);
    let settings = json!({
        "port": 9987, "mesh": {"enabled": false}, "stateDir": folder,
        "resolvConf": file("resolv.conf", "nameserver 10.96.0.10\n".into())?,
        "targets": targets.map(target).collect::<Vec<_>>(),
    });
    let settings = file("agent.yaml", settings.to_string())?;
    lab.cluster(&[
        "daemon",
        NODE,
        "twin",
        "setpriv",
        GROUP,
        "--clear-groups",
        &Lab::binary(),
        "agent",
        "--config",
        &settings,
    ])?;
    eventually("both answer", PATIENCE, || {
        ensure!(lab.http(NODE, AGENT, "/readyz")?.0 == 200 && lab.http(NODE, EXPORTER, "/-/healthy")?.0 == 200);
        Ok(())
    })
}

pub fn compare(lab: &Lab) -> Result<()> {
    // A previous release's pods would stand in the way of the next install.
    let _uninstall = lab.undo(|lab| {
        lab.forget_values();
        lab.sh("cp", "helm uninstall nodenet --namespace nodenet --wait")
    });
    let installs = Install::all(lab)?;
    let _stop = ["twin", "exporter"].map(|name| lab.undo(move |lab| lab.cluster(&["stop", NODE, name])));
    let _remove = lab.undo(|lab| lab.sh(NODE, "nft delete table inet bench"));
    lab.sh(NODE, COUNT_PROBES)?;
    start_both(lab)?;
    let (agent, exporter) = (Process::of_daemon(lab, NODE, "twin")?, Process::of_daemon(lab, NODE, "exporter")?);
    let agent_probes = || anyhow::Ok(lab.sh(NODE, PROBES_COUNTED)?.parse::<f64>()?);
    let mut client = Client::connect(lab, NODE, EXPORTER)?;
    // The exporter probes only when it is scraped. Its scrapes come together, which is the cheapest for it.
    let mut exporter_round = || {
        for module in ["dns", "tcp"].repeat(PROBES) {
            let metrics = client.get(&format!("/probe?module={module}&target={DNS}"))?;
            ensure!(String::from_utf8_lossy(&metrics).contains("\nprobe_success 1"), "its {module} probe failed");
        }
        Ok(())
    };
    exporter_round()?;

    let rounds = (window().as_secs() / ROUND.as_secs()) as u32;
    let (probes_before, first, start) = (agent_probes()?, (agent.usage()?, exporter.usage()?), Instant::now());
    let installs_before = installs.iter().map(Install::usage).collect::<Result<Vec<_>>>()?;
    let bare_loop = BareLoop { server: DNS.parse()?, name: NAME, probes: PROBES, interval: ROUND, rounds };
    // A thread stays in the network in which it was started.
    let bare_loop = lab.in_network(NODE, || Ok(thread::spawn(move || bare_loop.run())))?;
    for round in 1..=rounds {
        exporter_round()?;
        if round % 3 == 0 {
            let metrics = lab.http(NODE, AGENT, "/metrics")?.1;
            ensure!(!metrics.contains("\nnodenet_finding{"), "a probe of the agent failed: {metrics}");
            installs.iter().try_for_each(|install| install.probes_sent().map(drop))?;
        }
        sleep((start + ROUND * round).saturating_duration_since(Instant::now()));
    }
    let last = (agent.usage()?, exporter.usage()?);
    let installs_after = installs.iter().map(Install::usage).collect::<Result<Vec<_>>>()?;
    let probes = (agent_probes()? - probes_before, f64::from(rounds) * 2.0 * PROBES as f64);
    ensure!((probes.0 / probes.1 - 1.0).abs() < 0.2, "they made different numbers of probes: {probes:?}");

    let cpu = (last.0.millicores_since(&first.0), last.1.millicores_since(&first.1));
    print_figure(&format!("Agent CPU, {} probes", probes.0), cpu.0, "millicores", None);
    print_figure(&format!("Exporter CPU, {} probes", probes.1), cpu.1, "millicores", None);
    print_figure("CPU for a probe, agent to exporter", (cpu.0 / probes.0) / (cpu.1 / probes.1), "", Some(0.15));
    let floor = bare_loop.join().map_err(|_| anyhow!("the bare loop panicked"))??.as_secs_f64() * 1e6 / probes.1;
    let micros_each = |millicores: f64, probes: f64| millicores * 1e3 * (ROUND * rounds).as_secs_f64() / probes;
    print_figure("The exporter's CPU for a probe", micros_each(cpu.1, probes.1), "µs", None);
    print_figure("A bare loop's, which is the floor", floor, "µs", None);
    print_figure("  to the exporter's", floor / micros_each(cpu.1, probes.1), "", None);
    print_figure("Exporter's private memory", last.1.private_mb, "MB", None);
    let mut totals = Vec::new();
    for (install, (before, after)) in installs.iter().zip(installs_before.iter().zip(&installs_after)) {
        let (name, sent) = (install.name, after.probes - before.probes);
        let (millicores, private) = (after.millicores_since(before), after.private_mb());
        let goal = |figure| totals.is_empty().then_some(figure);
        print_figure(&format!("{name}, agent and canary: CPU, {sent} probes"), millicores, "millicores", None);
        print_figure("  CPU for a probe", micros_each(millicores, sent), "µs", None);
        print_figure("  CPU for a probe, to the exporter's", (millicores / sent) / (cpu.1 / probes.1), "", goal(0.25));
        print_figure("  private memory", private, "MB", None);
        print_figure("  private memory, to the exporter's", private / last.1.private_mb, "", goal(0.15));
        totals.push(millicores);
    }
    if let [today, previous] = totals[..] {
        print_figure("CPU in total, to the previous release's", today / previous, "", Some(1.0));
    }
    Ok(())
}
