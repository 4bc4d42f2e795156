//! What the agent costs over a stretch of time.

use std::collections::BTreeSet;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::Value;

use super::objects::OWN_NODE;
use crate::api::bare_agent::{api_metric, sum};
use crate::harness::Lab;

pub const HEADING: &str = "\
| Phase | Seconds | Private, MB | Millicores | Probes/s | DNS queries/s | TLS/min | Series | Scrape, KB | API B/s | API requests/min | Findings |
|---|---|---|---|---|---|---|---|---|---|---|---|";

/// Counters that only rise, read at one moment.
struct Reading {
    at: Instant,
    api_bytes: f64,
    handshakes: f64,
    dns_queries: f64,
    requests: f64,
    probes: f64,
    cpu_seconds: f64,
}

fn counter(lab: &Lab, node: &str, name: &str, unit: &str) -> Result<f64> {
    let listing: Value = serde_json::from_str(&lab.sh(node, &format!("nft -j list counter inet scale {name}"))?)?;
    listing["nftables"][1]["counter"][unit].as_f64().context("no such counter")
}

/// What the agent's node receives for this request, with the headers of TLS, TCP and IP.
fn bytes_on_the_wire(lab: &Lab, path: &str) -> Result<f64> {
    let before = counter(lab, OWN_NODE, "api", "bytes")?;
    let login = format!("--kubeconfig {}/admin.conf --server https://198.51.100.10:6443", lab.state.display());
    lab.sh(OWN_NODE, &format!("kubectl {login} --disable-compression get --raw '{path}' >/dev/null"))?;
    Ok(counter(lab, OWN_NODE, "api", "bytes")? - before)
}

/// Runs `script` in the agent's folder of /proc.
fn process_figure(lab: &Lab, script: &str) -> Result<f64> {
    Ok(lab.sh(OWN_NODE, &format!("cd /proc/$(<{}/{OWN_NODE}/agent.pid); {script}", lab.state.display()))?.parse()?)
}

impl Reading {
    fn take(lab: &Lab) -> Result<Self> {
        let metrics = lab.get(OWN_NODE, "/metrics")?.1;
        Ok(Self {
            requests: api_metric(lab, "apiserver_flowcontrol_dispatched_requests_total", &[r#"schema="nodenet""#])?,
            at: Instant::now(),
            api_bytes: counter(lab, OWN_NODE, "api", "bytes")?,
            handshakes: counter(lab, OWN_NODE, "handshakes", "packets")?,
            dns_queries: counter(lab, "w2", "dns", "packets")?,
            probes: sum(&metrics, "nodenet_probes_total", &[]),
            cpu_seconds: process_figure(lab, "awk '{ n += $1 } END { print n / 1e9 }' task/*/schedstat")?,
        })
    }
}

/// Rates are per second.
pub struct Cost {
    pub seconds: f64,
    /// The highest of those sampled, as are `series` and `scrape_bytes`.
    pub private_bytes: f64,
    pub cores: f64,
    pub probes: f64,
    pub dns_queries: f64,
    pub handshakes: f64,
    pub series: usize,
    pub scrape_bytes: usize,
    pub api_bytes: f64,
    pub requests: f64,
    pub findings: BTreeSet<String>,
}

impl Cost {
    pub fn print(&self, phase: &str) {
        let findings: Vec<_> = self.findings.iter().map(String::as_str).collect();
        println!(
            "| {phase} | {:.0} | {:.2} | {:.1} | {:.1} | {:.2} | {:.1} | {} | {:.0} | {:.0} | {:.1} | {} |",
            self.seconds,
            self.private_bytes / 1e6,
            self.cores * 1e3,
            self.probes,
            self.dns_queries,
            self.handshakes * 60.0,
            self.series,
            self.scrape_bytes as f64 / 1e3,
            self.api_bytes,
            self.requests * 60.0,
            if findings.is_empty() { "none".into() } else { findings.join(", ") },
        );
    }
}

pub struct Meter<'a> {
    lab: &'a Lab,
    first: Reading,
    private_bytes: f64,
    series: usize,
    scrape_bytes: usize,
    findings: BTreeSet<String>,
}

impl<'a> Meter<'a> {
    pub fn start(lab: &'a Lab) -> Result<Self> {
        Ok(Self {
            lab,
            first: Reading::take(lab)?,
            private_bytes: 0.0,
            series: 0,
            scrape_bytes: 0,
            findings: [].into(),
        })
    }

    /// The agent is about to be replaced by one whose own counters start at zero, and which lists its node's pods.
    pub fn start_before_restart(lab: &'a Lab) -> Result<Self> {
        let pods_on = |node| {
            bytes_on_the_wire(lab, &format!("/api/v1/pods?resourceVersion=0&fieldSelector=spec.nodeName={node}"))
        };
        // The empty list takes the handshake away again.
        let own_pods = pods_on(OWN_NODE)? - pods_on("nowhere")?;
        let mut meter = Self::start(lab)?;
        meter.first.api_bytes += own_pods;
        (meter.first.probes, meter.first.cpu_seconds) = (0.0, 0.0);
        Ok(meter)
    }

    /// Scrapes the agent every five seconds until `deadline`, and at least once.
    pub fn observe_until(&mut self, deadline: Instant) -> Result<()> {
        loop {
            let metrics = self.lab.get(OWN_NODE, "/metrics")?.1;
            self.series = self.series.max(metrics.lines().filter(|line| !line.starts_with('#')).count());
            self.scrape_bytes = self.scrape_bytes.max(metrics.len());
            self.private_bytes =
                self.private_bytes.max(process_figure(self.lab, "awk '/^RssAnon:/ { print $2 * 1024 }' status")?);
            let open = metrics.lines().filter(|line| line.starts_with("nodenet_finding{"));
            self.findings
                .extend(open.filter_map(|line| Some(line.split_once("id=\"")?.1.split_once('"')?.0.to_owned())));
            sleep(deadline.saturating_duration_since(Instant::now()).min(Duration::from_secs(5)));
            if Instant::now() >= deadline {
                return Ok(());
            }
        }
    }

    pub fn cost(&self) -> Result<Cost> {
        let (first, last) = (&self.first, Reading::take(self.lab)?);
        let seconds = (last.at - first.at).as_secs_f64();
        let rate = |field: fn(&Reading) -> f64| (field(&last) - field(first)) / seconds;
        Ok(Cost {
            seconds,
            private_bytes: self.private_bytes,
            cores: rate(|reading| reading.cpu_seconds),
            probes: rate(|reading| reading.probes),
            dns_queries: rate(|reading| reading.dns_queries),
            handshakes: rate(|reading| reading.handshakes),
            series: self.series,
            scrape_bytes: self.scrape_bytes,
            api_bytes: rate(|reading| reading.api_bytes),
            requests: rate(|reading| reading.requests),
            findings: self.findings.clone(),
        })
    }

    /// For a stretch in which the API server's own counters start again.
    pub fn count_requests_from_zero(&mut self) {
        self.first.requests = 0.0;
    }
}
