//! Telling a full link from a busy one.

use super::samples::{
    LATELY, Sample, carried, going_on, is_raised, is_with_most_peers, leap, lossy, samples, sent_and_lost,
};
use crate::diagnose::findings::prelude::*;
use crate::diagnose::loss::LOSS_WINDOW;
use crate::model::{Counter, DELAY_FLOOR, LinkTraffic, PodTraffic, Queue, Uptime, Volume};

/// A packet or two may wait on an idle link.
const LEAST_BACKLOG: u64 = 3000;
const LEAST_DROPS: u64 = 3;
/// 1 Mbit/s. Less fills no link whose queue cannot be seen.
const LEAST_RATE: u64 = 125_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Out,
    In,
}

impl Way {
    pub fn of_link(self, link: &LinkTraffic) -> Volume {
        if self == Self::Out { link.sent } else { link.received }
    }

    pub fn of_pod(self, pod: &PodTraffic) -> Volume {
        if self == Self::Out { pod.sent } else { pod.received }
    }
}

/// A full link, as one sample shows it.
pub struct FullLink<'a> {
    pub link: &'a Link,
    pub way: Way,
    pub sample: Sample<'a>,
    pub traffic: &'a LinkTraffic,
    /// `None` where the queue lies beyond the node, or a policer takes its place.
    pub queue: Option<&'a Queue>,
}

impl FullLink<'_> {
    /// Bytes a second.
    pub fn rate(&self) -> u64 {
        self.sample.per_second(self.way.of_link(self.traffic).bytes)
    }

    pub fn dropped(&self) -> u64 {
        match (self.queue, self.way) {
            (Some(_), _) => self.traffic.count(Counter::QueueDrops),
            (None, Way::In) => self.traffic.count(Counter::FilterDrops),
            (None, Way::Out) => 0,
        }
    }

    /// The packets that wanted to pass. A filter sees them after the link has counted them.
    pub fn offered(&self) -> u64 {
        let Volume { bytes, packets } = self.way.of_link(self.traffic);
        // A virtual link counts a bundle of segments as one packet, where its qdisc counts each.
        let passed = packets.max(bytes / u64::from(self.link.mtu.max(1280)));
        passed.saturating_add(self.queue.map_or(0, |_| self.dropped()))
    }

    pub fn drops_per_mille(&self, least: u64) -> bool {
        self.dropped() >= LEAST_DROPS && self.dropped().saturating_mul(1000) >= self.offered().saturating_mul(least)
    }

    /// How long the backlog takes to send.
    pub fn wait(&self) -> Duration {
        let Some(queue) = self.queue.filter(|queue| queue.backlog >= LEAST_BACKLOG) else { return Duration::ZERO };
        Duration::from_millis(queue.backlog.saturating_mul(1000) / self.rate().max(queue.limit.unwrap_or(0)).max(1))
    }
}

/// `finding` is the one that reports it. While that is open, less will do.
pub fn find<'a>(view: &View<'a>, finding: &Definition) -> Option<FullLink<'a>> {
    let samples = samples(view.snapshot);
    let is_active = |link: &&Link| samples.iter().any(|sample| sample.traffic.link(link.index).is_some());
    let links = || view.snapshot.host.links.items().iter().filter(is_active);
    let is_open = view.is_open(finding);
    let queued = links().filter_map(|link| with_a_full_queue(view, link, &samples, is_open));
    queued.max_by_key(FullLink::rate).or_else(|| {
        let was_seen = is_raised(view, finding);
        let beyond = links().filter_map(|link| full_beyond_the_node(view, link, &samples, was_seen, is_open));
        beyond.max_by_key(FullLink::rate)
    })
}

/// Whether packets have waited in the link's queue for their turn. netem holds them for no such reason.
pub fn has_had_a_backlog(link: &Link, samples: &[Sample]) -> bool {
    let mut queues = samples.iter().filter_map(|sample| sample.traffic.link(link.index)?.queue.as_ref());
    queues.any(|queue| queue.backlog > 0 && queue.kind != "netem")
}

fn with_a_full_queue<'a>(
    view: &View<'a>,
    link: &'a Link,
    samples: &[Sample<'a>],
    is_open: bool,
) -> Option<FullLink<'a>> {
    has_had_a_backlog(link, samples).then_some(())?;
    let way = if link.kind == "ifb" { Way::In } else { Way::Out };
    let seen_in = |sample: &Sample<'a>| {
        let traffic = sample.traffic.link(link.index)?;
        Some(FullLink { link, way, sample: *sample, traffic, queue: Some(traffic.queue.as_ref()?) })
    };
    let probes = carried(view, link);
    let is_felt = is_with_most_peers(&delayed(view, &probes).and(&losing(view, &probes, is_open)), &probes);
    let is_full = |sample: &Sample<'a>| {
        let Some(seen) = seen_in(sample).filter(|seen| seen.traffic.sent.packets > 0) else { return false };
        // A fair queue, or a class with a limit, drops a greedy flow's packets and spares the others. An ifb may serve
        // a single pod.
        let harms_everyone = way == Way::Out && seen.queue.is_some_and(|queue| queue.single_line);
        let (per_mille, wait) = match (is_felt, harms_everyone) {
            (true, _) => (2, DELAY_FLOOR / 2),
            (false, true) if is_open => (10, DELAY_FLOOR / 2),
            (false, true) => (20, DELAY_FLOOR),
            (false, false) => return false,
        };
        seen.drops_per_mille(per_mille) || seen.wait() >= wait
    };
    most_telling(going_on(samples, is_open, is_full).iter().filter_map(seen_in))
}

/// A queue in a switch or a hypervisor shows only by its effects: the traffic leaps to a level that it then keeps, and
/// at that moment every peer becomes slow. A policer on the link makes them lossy instead.
fn full_beyond_the_node<'a>(
    view: &View<'a>,
    link: &'a Link,
    samples: &[Sample<'a>],
    was_seen: bool,
    is_open: bool,
) -> Option<FullLink<'a>> {
    view.uplinks().find(|uplink| uplink.index == link.index)?;
    let seen_in = |sample: &Sample<'a>| {
        let traffic = sample.traffic.link(link.index)?;
        let way = if traffic.sent.bytes > traffic.received.bytes { Way::Out } else { Way::In };
        Some(FullLink { link, way, sample: *sample, traffic, queue: None }).filter(|seen| seen.rate() >= LEAST_RATE)
    };
    let full = most_telling(samples.iter().filter(|sample| sample.is_late()).filter_map(seen_in))?;
    let probes = carried(view, link);
    // A burst that is over must not sit out the finding's hold.
    let slow = delayed(view, &probes).filter(|probe| is_open || probe.delay.is_some_and(|it| it.last == probe.at));
    let is_policed = full.drops_per_mille(10) && is_with_most_peers(&losing(view, &probes, is_open), &probes);
    // With one peer, nothing tells its end of the way from this one.
    let is_queued = slow.nodes().len() > 1 && is_with_most_peers(&slow, &probes);
    let began_together = || {
        let [latest, before] = samples.first_chunk()?.each_ref().map(|sample| seen_in(sample).map(|seen| seen.rate()));
        let bytes = |sample: &Sample| sample.traffic.link(link.index).map_or(0, |link| full.way.of_link(link).bytes);
        let leapt = leap(samples, full.rate(), bytes)?;
        let with_the_leap = |since: Uptime| view.age(since).abs_diff(leapt) <= LATELY;
        let slow_since = slow.filter(|probe| probe.delay.is_some_and(|delay| with_the_leap(delay.since)));
        let is_level = latest?.abs_diff(before?) <= full.rate() / 5;
        Some(is_level && (is_policed || is_with_most_peers(&slow_since, &probes)))
    };
    ((is_policed || is_queued) && (was_seen || began_together()?)).then_some(full)
}

/// The first and the last sample of a spell cover only part of it.
fn most_telling<'a>(seen: impl Iterator<Item = FullLink<'a>>) -> Option<FullLink<'a>> {
    seen.max_by_key(|seen| (seen.sample.traffic.pods.is_some(), seen.rate()))
}

/// Those of which a good part of the tries have been slow, and some lately.
pub fn delayed<'a>(view: &View<'a>, probes: &Probes<'a>) -> Probes<'a> {
    let is_delayed = |probe: &ProbeResult| {
        probe.delay.is_some_and(|delay| view.age(delay.last) < LATELY && delay.slow.saturating_mul(3) >= delay.answered)
    };
    probes.filter(is_delayed)
}

/// Those that have lately lost a try. A stray loss will do only while the finding is open.
fn losing<'a>(view: &View<'a>, probes: &Probes<'a>, is_open: bool) -> Probes<'a> {
    let lost = |within| sent_and_lost(view, probes, within).1;
    // The losses of an outage that has just ended must be too old before the finding's hold is over.
    let is_enough = if is_open { lost(LATELY) > 0 } else { lost(LATELY * 2 / 3) > 0 && lost(LOSS_WINDOW) >= 3 };
    if is_enough { lossy(view, probes) } else { Probes::default() }
}
