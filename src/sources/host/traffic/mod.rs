//! Turns the kernel's counters into samples of the last moments. A total says nothing: it may be years old.

mod driver;
mod links;
mod node;
mod pods;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::io;
use std::time::{Duration, Instant};

use nodenet_core::model::{Counters, Link, TRAFFIC_WINDOW, TrafficSample};

use self::driver::Drivers;
use self::links::LinkTotals;
use self::pods::PodLinks;
use super::proc_files::ProcFiles;
use crate::sources::netlink::Client;

/// Just under a round, so that the extra readings of a troubled node add no samples.
const SHORTEST_SAMPLE: Duration = Duration::from_secs(4);

pub struct TrafficQuery<'a> {
    /// Every link but pods' own.
    pub links: &'a [Link],
    pub is_uplink: &'a dyn Fn(&Link) -> bool,
    pub wants_pods: bool,
}

#[derive(Default)]
pub struct Sampler {
    last: Option<Totals>,
    samples: Vec<TrafficSample>,
    drivers: Drivers,
    pods: PodLinks,
}

struct Totals {
    at: Instant,
    links: BTreeMap<u32, LinkTotals>,
    node: Counters,
    cpu_wait: Option<Duration>,
}

impl Sampler {
    pub fn read(
        &mut self,
        client: &mut Client,
        proc: &ProcFiles,
        query: &TrafficQuery,
        now: Instant,
    ) -> io::Result<Vec<TrafficSample>> {
        if self.last.as_ref().is_some_and(|last| now - last.at < SHORTEST_SAMPLE) {
            return Ok(self.samples.clone());
        }
        // After a failure, what came before it is no longer the recent past.
        let links = links::read(client, &mut self.drivers, query).inspect_err(|_| *self = Self::default())?;
        let totals = Totals { at: now, links, node: node::counters(proc), cpu_wait: node::cpu_wait(proc) };
        let pods = self.pods.busiest(client, query);
        if let Some(before) = &self.last {
            self.samples.push(TrafficSample { pods, ..totals.since(before) });
            keep_the_window(&mut self.samples);
        }
        self.last = Some(totals);
        Ok(self.samples.clone())
    }
}

impl Totals {
    fn since(&self, before: &Self) -> TrafficSample {
        let length = self.at - before.at;
        let waited = self.cpu_wait.zip(before.cpu_wait).and_then(|(now, before)| now.checked_sub(before));
        TrafficSample {
            millis: u64::try_from(length.as_millis()).unwrap_or(u64::MAX),
            links: self.links.iter().filter_map(|(index, link)| link.since(before.links.get(index)?)).collect(),
            counters: rises(&self.node, &before.node),
            cpu_wait_percent: waited.map(|waited| (waited.div_duration_f64(length) * 100.0).min(100.0) as u64),
            pods: None,
        }
    }
}

/// A counter that is new, or lower than it was, has been reset or has wrapped, and tells nothing this time.
fn rises(now: &Counters, before: &Counters) -> Counters {
    let rises = now.iter().filter_map(|(counter, total)| Some((*counter, total.checked_sub(*before.get(counter)?)?)));
    rises.filter(|(_, rise)| *rise > 0).collect()
}

fn keep_the_window(samples: &mut Vec<TrafficSample>) {
    // However long the rounds are, there must be enough to tell what lasts from what passes.
    const FEWEST: usize = 4;
    let length =
        |samples: &[TrafficSample]| samples.iter().map(|it| Duration::from_millis(it.millis)).sum::<Duration>();
    while samples.len() > FEWEST && length(&samples[1..]) >= TRAFFIC_WINDOW {
        samples.remove(0);
    }
}
