//! Reading the samples of real traffic, and setting them beside the probes that take the same way.

use super::percent;
use crate::diagnose::findings::prelude::*;
use crate::diagnose::loss::LOSS_WINDOW;
use crate::model::{Counter, Snapshot, TrafficSample};

/// What last showed longer ago than this is over.
pub const LATELY: Duration = Duration::from_secs(15);
/// What shows in this many samples is no burst, though it may pause.
const RECURRING: usize = 4;

#[derive(Clone, Copy)]
pub struct Sample<'a> {
    /// How long before the latest it ended.
    pub age: Duration,
    pub traffic: &'a TrafficSample,
}

impl Sample<'_> {
    pub fn length(&self) -> Duration {
        Duration::from_millis(self.traffic.millis)
    }

    pub fn per_second(&self, count: u64) -> u64 {
        count.saturating_mul(1000) / self.traffic.millis.max(1)
    }

    pub fn is_late(&self) -> bool {
        self.age < LATELY
    }
}

/// The latest first.
pub fn samples(snapshot: &Snapshot) -> Vec<Sample<'_>> {
    let with_age = |age: &mut Duration, traffic| {
        let sample = Sample { age: *age, traffic };
        *age = age.saturating_add(sample.length());
        Some(sample)
    };
    snapshot.host.traffic.items().iter().rev().scan(Duration::ZERO, with_age).collect()
}

/// The late samples that show it, if it goes on. Once it is open or has recurred, a short pause does not end it.
pub fn going_on<'a>(samples: &[Sample<'a>], is_open: bool, shows: impl Fn(&Sample<'a>) -> bool) -> Vec<Sample<'a>> {
    let mut showing: Vec<Sample> = samples.iter().copied().filter(shows).collect();
    let goes_on = is_open || showing.len() >= RECURRING || showing.first().is_some_and(|it| it.age.is_zero());
    showing.retain(|sample| goes_on && sample.is_late());
    showing
}

/// How long before the latest sample's end this rate leapt to several times what it had been.
pub fn leap(samples: &[Sample], now: u64, count: impl Fn(&Sample) -> u64) -> Option<Duration> {
    samples.iter().find(|sample| sample.per_second(count(sample)).saturating_mul(4) < now).map(|sample| sample.age)
}

pub fn is_raised(snapshot: &Snapshot, finding: &Definition) -> bool {
    snapshot.history.onsets.iter().any(|onset| onset.id == finding.id && onset.stage.is_ongoing())
}

/// The mesh's probes that cross this link. One with no address lies beneath the links that have one.
pub fn carried<'a>(view: &View<'a>, link: &Link) -> Probes<'a> {
    let is_uplink = view.uplinks().any(|uplink| uplink.index == link.index);
    view.probes.of(&[Peer]).filter(|probe| match view.route_of(probe) {
        Some(RouteLookup::Found(route)) if route.link == Some(link.index) => true,
        _ if link.is_tunnel() && !is_uplink => false,
        _ if link.addresses.is_empty() => true,
        Some(RouteLookup::Found(route)) => {
            is_uplink && view.host.links.items().iter().any(|by| Some(by.index) == route.link && by.is_tunnel())
        }
        _ => is_uplink,
    })
}

/// The hop that the link is part of, unless only other traffic than the cluster's takes it.
pub fn hop_of(view: &View, link: &Link) -> Option<Hop> {
    let is_uplink = view.uplinks().any(|uplink| uplink.index == link.index);
    let is_used = is_uplink || carried(view, link).any();
    is_used.then_some(if link.is_tunnel() && !is_uplink { Hop::PodNetwork } else { Hop::Uplink })
}

/// The tries that these probes have sent and lost in this last while. A full queue loses whole bursts, so those count,
/// but only once a later try has passed: until then it may be an outage.
pub fn sent_and_lost(view: &View, probes: &Probes, within: Duration) -> (u64, u64) {
    let runs = probes.iter().flat_map(|probe| probe.recent.iter().rev().skip_while(|run| run.failed >= run.sent));
    let runs = runs.filter(|run| view.age(run.at) <= within);
    runs.fold((0, 0), |(sent, lost), run| (sent + u64::from(run.sent), lost + u64::from(run.failed)))
}

pub fn lossy<'a>(view: &View<'a>, probes: &Probes<'a>) -> Probes<'a> {
    probes.filter(|probe| sent_and_lost(view, &Probes::from_iter([probe]), LOSS_WINDOW).1 > 0)
}

/// Trouble with one peer among several is that peer's, whatever this node's counters do.
pub fn is_with_most_peers(troubled: &Probes, all: &Probes) -> bool {
    troubled.nodes().len() * 2 > all.nodes().len()
}

/// What else the latest sample shows. None of it is a fault by itself.
pub fn circumstances(snapshot: &Snapshot) -> Vec<String> {
    let Some(sample) = samples(snapshot).first().copied() else { return Vec::new() };
    let count = |counter| sample.traffic.counters.get(&counter).copied().unwrap_or(0);
    let again = count(Counter::TcpRetransmits);
    let resent = percent(again, count(Counter::TcpSegmentsSent).saturating_add(again));
    let invalid = sample.per_second(count(Counter::ConntrackInvalid));
    let waiting = sample.traffic.cpu_wait_percent.unwrap_or(0);
    let facts = [
        (resent >= 2 && again >= 5).then(|| format!("the node's own TCP sends {resent}% of its segments again")),
        (invalid >= 10).then(|| format!("conntrack finds {invalid} packets a second invalid")),
        (waiting >= 50).then(|| format!("tasks wait for a CPU {waiting}% of the time")),
    ];
    facts.into_iter().flatten().collect()
}

/// Such as "0.4%" or "12%".
pub fn share(part: u64, whole: u64) -> String {
    match part as f64 * 100.0 / whole.max(part).max(1) as f64 {
        small @ ..0.95 => format!("{:.1}%", small.max(0.1)),
        large => format!("{large:.0}%"),
    }
}

/// Such as "9.6 Mbit/s".
pub fn bit_rate(bytes_per_second: u64) -> String {
    let (number, unit) = match bytes_per_second as f64 * 8.0 {
        bits @ ..999.5e3 => (bits / 1e3, "kbit/s"),
        bits @ ..999.5e6 => (bits / 1e6, "Mbit/s"),
        bits => (bits / 1e9, "Gbit/s"),
    };
    format!("{number:.*} {unit}", usize::from(number < 9.95))
}
