//! What a process uses, from /proc.

use std::time::Instant;

use anyhow::{Context, Result};

use crate::harness::{Lab, PATIENCE, eventually};

pub struct Process<'a> {
    lab: &'a Lab,
    node: &'a str,
    id: String,
}

#[derive(Clone, Copy)]
pub struct Usage {
    at: Instant,
    cpu_seconds: f64,
    pub rss_mb: f64,
    /// The part of it that is not the binary's own pages.
    pub private_mb: f64,
    pub descriptors: f64,
}

impl Usage {
    pub fn millicores_since(&self, earlier: &Self) -> f64 {
        1e3 * (self.cpu_seconds - earlier.cpu_seconds) / (self.at - earlier.at).as_secs_f64()
    }
}

impl<'a> Process<'a> {
    /// The chart's `agent` or `canary`.
    pub fn of_chart(lab: &'a Lab, node: &'a str, component: &str) -> Result<Self> {
        Ok(Self { lab, node, id: lab.sh(node, &format!("pgrep -of '^/nodenet {component}'"))? })
    }

    /// One that `cluster daemon` started.
    pub fn of_daemon(lab: &'a Lab, node: &'a str, name: &str) -> Result<Self> {
        let file = lab.state.join(node).join(format!("{name}.pid"));
        eventually(&format!("{name} runs"), PATIENCE, || {
            let process = Self { lab, node, id: std::fs::read_to_string(&file)?.trim().into() };
            process.usage().map(|_| process)
        })
    }

    fn figures(&self, script: &str) -> Result<Vec<f64>> {
        let text = self.lab.sh(self.node, &format!("cd /proc/{}; {script}", self.id))?;
        text.split_whitespace().map(|word| word.parse().with_context(|| text.clone())).collect()
    }

    pub fn usage(&self) -> Result<Usage> {
        // schedstat counts nanoseconds, where stat's ticks would be a large part of the figure.
        let figures = self.figures(
            r#"awk '{ n += $1 } END { printf "%.0f\n", n }' task/*/schedstat
               awk '/^(VmRSS|RssAnon):/ { print $2 }' status
               ls fd | wc -l"#,
        )?;
        let [nanoseconds, rss, private, descriptors] = figures[..].try_into()?;
        let megabytes = |kibibytes: f64| kibibytes * 1024.0 / 1e6;
        let cpu_seconds = nanoseconds / 1e9;
        Ok(Usage {
            at: Instant::now(),
            cpu_seconds,
            rss_mb: megabytes(rss),
            private_mb: megabytes(private),
            descriptors,
        })
    }

    /// In seconds since the machine booted.
    pub fn started(&self) -> Result<f64> {
        Ok(self.figures("cut -d' ' -f22 stat")?[0] / 100.0)
    }
}
