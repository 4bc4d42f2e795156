//! Which of the mesh's echoes are slower than usual, and whether that lasts.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Duration;

use super::baselines::{Baselines, margin};
use crate::model::{
    Aim, Attempt, DELAY_FLOOR, Delay, Ends, ProbeId, ProbeKind, Protocol, Snapshot, Uptime, Vantage, Way, Yardstick,
};
use crate::request::BURST;

/// A delay is over after this long, or three rounds, with hardly a slow try. Tries count for twice as long.
const CALM: Duration = Duration::from_secs(15);
/// A stall or a burst of traffic is over sooner than this.
const LEAST_SPAN: Duration = Duration::from_secs(12);
const LEAST_RUNS: usize = 3;
/// A few tries in a row are slow by chance on any link that jitters.
const LEAST_SLOW: usize = 12;
/// How long a new way is measured, unless it is plainly a short one.
const LEARNING: Duration = Duration::from_secs(8);
const LEAST_TO_LEARN_FROM: usize = 20;
const PLAINLY_SHORT_MICROS: u64 = DELAY_FLOOR.as_micros() as u64 / 4;
/// A burst in each second of the window.
const MOST_TRIES: usize = 256;

#[derive(Debug, Clone, Copy)]
struct Try {
    /// When its run began.
    at: Uptime,
    micros: u64,
}

/// One probe's recent answers.
#[derive(Debug, Clone, Default)]
struct Track {
    tries: Vec<Try>,
    delay: Option<Delay>,
    is_learning: bool,
}

#[derive(Debug, Clone)]
pub struct Delays {
    pub baselines: Baselines,
    tracks: BTreeMap<ProbeId, Track>,
    calm: Duration,
    timeout_micros: u64,
}

impl Delays {
    pub fn new(interval: Duration, timeout: Duration) -> Self {
        let timeout_micros = u64::try_from(timeout.as_micros()).unwrap_or(u64::MAX);
        Self { baselines: Baselines::default(), tracks: BTreeMap::new(), calm: CALM.max(interval * 3), timeout_micros }
    }

    pub fn record(&mut self, id: &ProbeId, at: Uptime, attempts: &[Attempt]) {
        if id.kind != ProbeKind::Peer {
            return;
        }
        let tries = &mut self.tracks.entry(id.clone()).or_default().tries;
        let answered = attempts.iter().filter(|attempt| attempt.failure.is_none());
        tries.extend(answered.map(|attempt| Try { at, micros: attempt.micros }));
        tries.drain(..tries.len().saturating_sub(MOST_TRIES));
    }

    /// The tries that this probe needs in a round. One cannot show a share, and a place is found by comparing ways.
    pub fn tries(&self, id: &ProbeId) -> Option<u32> {
        let track = self.tracks.get(id)?;
        let is_needed = track.delay.is_some() || track.is_learning || self.is_any_slow();
        is_needed.then_some(if id.protocol == Protocol::Udp { BURST } else { BURST / 2 })
    }

    /// The addresses that are slow, and since when.
    pub fn slow(&self) -> impl Iterator<Item = (IpAddr, Uptime)> {
        let slow =
            |(id, track): (&ProbeId, &Track)| Some((id.address?.ip(), track.delay.filter(|it| it.lasting)?.since));
        self.tracks.iter().filter_map(slow)
    }

    fn is_any_slow(&self) -> bool {
        let is_likely = |delay: Delay| delay.lasting || (delay.slow >= BURST / 2 && delay.slow * 2 >= delay.answered);
        self.tracks.values().any(|track| track.delay.is_some_and(is_likely))
    }

    /// Gives the snapshot's probes their usual times and their delays, and learns from those that have none.
    pub fn judge(&mut self, snapshot: &mut Snapshot) {
        let is_any_slow = self.is_any_slow();
        let mut before = std::mem::take(&mut self.tracks);
        for id in snapshot.probes.iter().map(|probe| &probe.id) {
            let (Some((id, mut track)), Some(way)) = (before.remove_entry(id), way_of(id)) else { continue };
            track.tries.retain(|one| snapshot.uptime.since(one.at) <= self.calm * 2);
            if let Some(ends) = ends_of(snapshot, &way) {
                if self.baselines.forget_if_moved(&way, &ends) {
                    let of_this_way = before.iter_mut().filter(|(other, _)| way_of(other).as_ref() == Some(&way));
                    of_this_way.for_each(|(_, other)| *other = Track::default());
                    track = Track::default();
                }
                self.learn(&way, &ends, &mut track, is_any_slow, snapshot);
            }
            self.weigh(&way, &mut track, snapshot);
            self.tracks.insert(id, track);
        }
        self.follow_ways(snapshot);
        for probe in &mut snapshot.probes {
            probe.usual_micros = way_of(&probe.id).and_then(|way| Some(self.baselines.of(&way)?.micros));
            probe.delay = self.tracks.get(&probe.id).and_then(|track| track.delay);
        }
    }

    fn learn(&mut self, way: &Way, ends: &Ends, track: &mut Track, is_any_slow: bool, snapshot: &Snapshot) {
        let own = self.baselines.of(way).map(|own| (own.micros, own.accepted));
        track.is_learning = false;
        if own.is_some_and(|(usual, _)| usual < PLAINLY_SHORT_MICROS) {
            return;
        }
        let in_time: Vec<Try> = track.tries.iter().copied().filter(|one| one.micros <= self.timeout_micros).collect();
        let (present, longest) = (quantile(&in_time, 9, 10), quantile(&in_time, 1, 1));
        let like = self.baselines.like(way, ends);
        let is_quicker = |like: u64, own: u64| like.saturating_add(margin(like)) < own;
        let learnt = match (own, like, present) {
            (Some((usual, false)), Some(like), _) if is_quicker(like, usual) => Some((like, Yardstick::Like)),
            // It was learnt during a fault that is over.
            (Some((usual, _)), _, Some(now)) if runs(&in_time) >= 5 && longest < Some(usual / 2) => {
                Some((now, Yardstick::OwnPast))
            }
            (Some(_), ..) => None,
            (None, Some(like), _) if quantile(&track.tries, 3, 4).is_some_and(|now| is_quicker(like, now)) => {
                Some((like, Yardstick::Like))
            }
            (None, _, None) => None,
            (None, _, Some(now)) => {
                let is_short = now < PLAINLY_SHORT_MICROS && ends.own_zone == ends.zone;
                let is_measured = in_time.len() >= LEAST_TO_LEARN_FROM && span(&in_time) >= LEARNING;
                // What slows the known ways may slow a new one too.
                let may_be_slow = is_any_slow && like.is_none() && now >= margin(0);
                track.is_learning = !is_short && !is_measured;
                ((is_short || is_measured) && !may_be_slow).then_some((now, Yardstick::OwnPast))
            }
        };
        if let Some((micros, yardstick)) = learnt {
            self.baselines.set(way, ends, micros, yardstick, snapshot.taken);
        }
    }

    fn weigh(&self, way: &Way, track: &mut Track, snapshot: &Snapshot) {
        let was_lasting = track.delay.is_some_and(|delay| delay.lasting);
        // With no usual time, only an answer that misses its timeout is known to be slow.
        let (usual_micros, yardstick, limit) = match self.baselines.of(way) {
            Some(usual) => {
                // A delay at the very limit must not come and go.
                let margin = margin(usual.micros) / 4 * if was_lasting { 3 } else { 4 };
                (usual.micros, usual.yardstick, usual.micros.saturating_add(margin).min(self.timeout_micros))
            }
            None => (self.timeout_micros, Yardstick::Timeout, self.timeout_micros),
        };
        let is_slow = |one: &&Try| one.micros > limit;
        let recent = || track.tries.iter().filter(|one| snapshot.uptime.since(one.at) <= self.calm);
        let first = recent().filter(is_slow).map(|one| one.at).min();
        let has_calmed = was_lasting && recent().filter(is_slow).count() * 6 < recent().count();
        let Some(first) = first.filter(|_| !has_calmed) else { return track.delay = None };
        let since = track.delay.map_or(first, |delay| delay.since);
        let answered = track.tries.iter().filter(|one| one.at >= since);
        let slow: Vec<Try> = answered.clone().filter(is_slow).copied().collect();
        let answered = answered.count();
        let count = |count: usize| u32::try_from(count).unwrap_or(u32::MAX);
        track.delay = Some(Delay {
            since,
            last: slow.iter().map(|one| one.at).max().unwrap_or(first),
            lasting: was_lasting
                || (runs(&slow) >= LEAST_RUNS
                    && span(&slow) >= LEAST_SPAN
                    && slow.len() >= LEAST_SLOW.max(answered.div_ceil(2))),
            answered: count(answered),
            slow: count(slow.len()),
            late: count(slow.iter().filter(|one| one.micros > self.timeout_micros).count()),
            micros: quantile(&slow, 1, 2).unwrap_or(limit),
            usual_micros,
            yardstick,
        });
    }

    /// Tells each baseline how its way is doing, over both transports.
    fn follow_ways(&mut self, snapshot: &Snapshot) {
        let mut ways: BTreeMap<Way, Vec<&mut Track>> = BTreeMap::new();
        for (id, track) in &mut self.tracks {
            if let Some(way) = way_of(id) {
                ways.entry(way).or_default().push(track);
            }
        }
        // A new agent has yet to see that a fault goes on.
        let has_looked = snapshot.uptime.since(Uptime(0)) > self.calm * 2;
        for (way, mut tracks) in ways {
            let delays = || tracks.iter().filter_map(|track| track.delay);
            let present = tracks.iter().filter_map(|track| quantile(&track.tries, 9, 10)).max();
            match (delays().find(|delay| delay.lasting), present) {
                (Some(delay), _) if delay.late == 0 && self.baselines.note_slow(&way, delay.micros, snapshot.taken) => {
                    tracks.iter_mut().for_each(|track| track.delay = None);
                }
                (None, Some(present)) if has_looked && delays().next().is_none() => {
                    self.baselines.note_usual(&way, present, snapshot.taken);
                }
                _ => {}
            }
        }
    }
}

/// The mesh's way that comes closest to this probe's.
fn way_of(id: &ProbeId) -> Option<Way> {
    let vantage = match id.kind.traits().aim {
        Aim::Peer => id.vantage,
        Aim::Pod => Vantage::Pod,
        _ => Vantage::Host,
    };
    Some(Way { node: id.node.clone()?, vantage, family: id.family? })
}

fn ends_of(snapshot: &Snapshot, way: &Way) -> Option<Ends> {
    let peer = &snapshot.cluster.peers.items().iter().find(|peer| peer.node.name == way.node)?.node;
    // A VPN's subnet spans any distance.
    let mut subnets =
        snapshot.uplinks().filter(|link| !link.is_tunnel() && link.kind != "tap").flat_map(|link| &link.addresses);
    let on_link = subnets.any(|own| peer.addresses.iter().any(|address| own.cidr.contains(*address)));
    Some(Ends { own_zone: snapshot.own_node()?.zone.clone(), zone: peer.zone.clone(), created: peer.created, on_link })
}

/// The time within which this share of the tries was answered.
fn quantile(tries: &[Try], share: usize, of: usize) -> Option<u64> {
    let mut times: Vec<u64> = tries.iter().map(|one| one.micros).collect();
    times.sort_unstable();
    times.get((times.len() * share).div_ceil(of).checked_sub(1)?).copied()
}

fn runs(tries: &[Try]) -> usize {
    tries.iter().map(|one| one.at).collect::<BTreeSet<_>>().len()
}

fn span(tries: &[Try]) -> Duration {
    let times = || tries.iter().map(|one| one.at);
    times().max().unwrap_or_default().since(times().min().unwrap_or_default())
}
