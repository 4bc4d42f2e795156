//! The chart's agent and canary on one node, taken together.

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::NODE;
use super::process::{Process, Usage};
use crate::harness::Lab;
use crate::operations::rolling_upgrade::{image_of, upgrade};

/// It has the same work as the measured node.
const OTHER_NODE: &str = "w2";
/// A new agent sends every probe at once, and a new canary makes its peers probe again.
const SETTLING: Duration = Duration::from_secs(45);

pub struct Install<'a> {
    pub name: &'static str,
    lab: &'a Lab,
    node: &'static str,
    processes: [Process<'a>; 2],
}

pub struct Reading {
    pub probes: f64,
    usages: [Usage; 2],
}

impl Reading {
    pub fn millicores_since(&self, earlier: &Self) -> f64 {
        self.usages.iter().zip(&earlier.usages).map(|(now, then)| now.millicores_since(then)).sum()
    }

    pub fn private_mb(&self) -> f64 {
        self.usages.iter().map(|usage| usage.private_mb).sum()
    }
}

impl<'a> Install<'a> {
    /// Today's, and beside it the binary that `BENCH_PREVIOUS` names.
    pub fn all(lab: &'a Lab) -> Result<Vec<Self>> {
        let Ok(previous) = std::env::var("BENCH_PREVIOUS") else {
            return Ok(vec![Self::on(lab, NODE, "Default install")?]);
        };
        let today = image_of(lab, "agent", NODE)?;
        lab.forget_values();
        lab.cluster(&["deploy", &previous, "--wait"])?;
        upgrade(lab, "agent", NODE, &today)?;
        upgrade(lab, "canary", NODE, &today)?;
        lab.wait_healthy()?;
        sleep(SETTLING);
        Ok(vec![Self::on(lab, NODE, "Default install")?, Self::on(lab, OTHER_NODE, "Previous release")?])
    }

    fn on(lab: &'a Lab, node: &'static str, name: &'static str) -> Result<Self> {
        let processes = [Process::of_chart(lab, node, "agent")?, Process::of_chart(lab, node, "canary")?];
        Ok(Self { name, lab, node, processes })
    }

    /// Scrapes the agent.
    pub fn probes_sent(&self) -> Result<f64> {
        let metrics = self.lab.get(self.node, "/metrics")?.1;
        ensure!(metrics.contains("\nnodenet_healthy 1"), "{} is not healthy", self.node);
        let counters = metrics.lines().filter(|line| line.starts_with("nodenet_probes_total"));
        Ok(counters.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum())
    }

    pub fn usage(&self) -> Result<Reading> {
        Ok(Reading { probes: self.probes_sent()?, usages: [self.processes[0].usage()?, self.processes[1].usage()?] })
    }
}
