//! The chart's two pods with default settings.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::process::Process;
use super::{AGENT_ADDRESS, NODE, print_figure, window};
use crate::harness::{Lab, PATIENCE, eventually};

const SCRAPE_INTERVAL: Duration = Duration::from_secs(15);

/// Drops everything that the node or its pods send, but for the agent's own HTTP on loopback.
const SILENCE: &str = "nft -f - <<END
table inet silence {
  chain out { type filter hook postrouting priority 300; oif lo tcp dport 9977 accept; oif lo tcp sport 9977 accept; drop; }
}
END";

pub fn at_rest(lab: &Lab) -> Result<()> {
    let (agent, canary) = (Process::of_chart(lab, NODE, "agent")?, Process::of_chart(lab, NODE, "canary")?);
    sleep(SCRAPE_INTERVAL);
    let (start, first) = (Instant::now(), (agent.usage()?, canary.usage()?));
    while start.elapsed() < window() {
        let metrics = lab.get(NODE, "/metrics")?.1;
        ensure!(metrics.contains("\nnodenet_healthy 1"), "the node is not healthy");
        sleep(SCRAPE_INTERVAL);
    }
    let last = (agent.usage()?, canary.usage()?);
    let cpu = (last.0.millicores_since(&first.0), last.1.millicores_since(&first.1));
    print_figure("Agent RSS", last.0.rss_mb, "MB", None);
    print_figure("  of which heap and stacks", last.0.private_mb, "MB", None);
    print_figure("Canary RSS", last.1.rss_mb, "MB", None);
    print_figure("  of which heap and stacks", last.1.private_mb, "MB", None);
    print_figure("Agent plus canary CPU", cpu.0 + cpu.1, "millicores", Some(3.0));
    print_figure("  of which the canary", cpu.1, "millicores", None);
    Ok(())
}

pub fn latency(lab: &Lab) -> Result<()> {
    print_latencies(lab, "healthy")?;
    let _mend = lab.undo(|lab| lab.sh(NODE, "nft delete table inet silence"));
    lab.sh(NODE, SILENCE)?;
    eventually("the probes fail", PATIENCE, || {
        ensure!(lab.report(NODE)?.verdict == "failing");
        Ok(())
    })?;
    print_latencies(lab, "every probe failing")
}

/// From connecting to the last byte; the agent closes each connection after one answer.
fn time_request(path: &str) -> Result<f64> {
    let (start, mut answer) = (Instant::now(), Vec::new());
    let mut stream = TcpStream::connect(AGENT_ADDRESS)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(format!("GET {path} HTTP/1.1\r\nhost: node\r\nconnection: close\r\n\r\n").as_bytes())?;
    stream.read_to_end(&mut answer)?;
    ensure!(answer.starts_with(b"HTTP/1.1 200") || answer.starts_with(b"HTTP/1.1 503"), "no answer to {path}");
    Ok(start.elapsed().as_secs_f64() * 1e3)
}

/// The requests are spread over several rounds of probes.
fn print_latencies(lab: &Lab, state: &str) -> Result<()> {
    let mut routes = [("/metrics", Vec::new()), ("/healthz", Vec::new())];
    lab.in_network(NODE, || {
        for turn in 0..2000 {
            let (path, times) = &mut routes[turn % 2];
            sleep(Duration::from_millis(7));
            times.push(time_request(path)?);
        }
        Ok(())
    })?;
    for (path, mut times) in routes {
        times.sort_by(f64::total_cmp);
        print_figure(&format!("{path}, {state}: median"), times[times.len() / 2], "ms", None);
        print_figure(&format!("{path}, {state}: p99"), times[times.len() * 99 / 100], "ms", Some(5.0));
    }
    Ok(())
}

pub fn first_verdict(lab: &Lab) -> Result<()> {
    let mut times = Vec::new();
    for _ in 0..5 {
        let (agents, here) = ("app.kubernetes.io/component=agent", format!("spec.nodeName={NODE}"));
        lab.kubectl(&["-n", "nodenet", "delete", "pod", "-l", agents, "--field-selector", &here, "--wait=false"])?;
        wait_until(|| lab.get(NODE, "/livez").is_err())?;
        wait_until(|| lab.get(NODE, "/healthz").is_ok_and(|(status, _)| status == 200))?;
        let uptime = std::fs::read_to_string("/proc/uptime")?;
        let now: f64 = uptime.split(' ').next().context("no uptime")?.parse()?;
        times.push(now - Process::of_chart(lab, NODE, "agent")?.started()?);
        lab.wait_healthy()?;
    }
    times.sort_by(f64::total_cmp);
    print_figure("Start to first verdict: median of 5", times[2], "s", None);
    print_figure("Start to first verdict: worst", times[4], "s", Some(1.0));
    Ok(())
}

/// The harness's own polling is too coarse for this.
fn wait_until(condition: impl Fn() -> bool) -> Result<()> {
    let start = Instant::now();
    while !condition() {
        ensure!(start.elapsed() < PATIENCE, "the agent did not restart");
        sleep(Duration::from_millis(10));
    }
    Ok(())
}
