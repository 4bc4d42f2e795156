//! Telling lasting loss from a lost packet, and finding where it happens.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use super::findings::packet_loss;
use super::selection::Probes;
use super::view::View;
use crate::analysis::path::{CLEAR_LEAD, Candidate, LossObservation, rank_lossy_places};
use crate::model::{
    Break, Effect, LossCount, LossReport, Onset, ProbeKind, ProbeResult, Protocol, Severity, Snapshot, Tally, Uptime,
};

/// How far back runs count.
pub const LOSS_WINDOW: Duration = Duration::from_secs(45);
/// A rollout loses packets for a second or two; this is well beyond that.
const LEAST_SPAN: Duration = Duration::from_secs(12);
const LEAST_HEAVY_SPAN: Duration = Duration::from_secs(6);
const BLINK: Duration = Duration::from_secs(2);
const LEAST_RUNS: usize = 4;
/// Less than this raises nothing, however sure it is.
const LEAST_RATE: f64 = 0.01;
/// The true rate must surely be above this, which is several times what a sound network loses.
const BEYOND_NOISE: f64 = 0.004;
/// From here on, connections fail and do not just slow down.
const HEAVY: f64 = 0.5;
/// Loss is over after the time in which this many more tries would have been lost, within these limits.
const MISSED_LOSSES: u32 = 14;
const QUIET: Duration = Duration::from_secs(12);
const LONGEST_QUIET: Duration = Duration::from_secs(25);
/// A busy node answers late now and then, so slowness must be far more common to count.
const LEAST_SLOW_PERCENT: u64 = 20;

/// The runs that count towards a rate. A burst that is lost whole is an outage, which other findings name, and the runs
/// on either side are its edges. That is so unless the probe is seen to lose most of its tries at random.
fn runs(probe: &ProbeResult, now: Uptime) -> impl Iterator<Item = &Tally> {
    let loses_most = probe.recent.iter().any(|run| run.scattered && run.is_partial() && run.failed * 2 >= run.sent);
    let is_outage = move |run: &Tally| run.sent > 1 && run.failed == run.sent && !loses_most;
    let near = |index: usize| probe.recent.iter().take(index + 2).skip(index.saturating_sub(1));
    // Several tries lost at one moment, and none since, are a blink of the link.
    let lossy = || probe.recent.iter().filter(|run| run.failed > 0);
    let has_blinked = lossy().next().is_some_and(|first| {
        lossy().sum::<LossCount>().lost >= 3
            && lossy().all(|run| run.at.since(first.at) <= BLINK)
            && now.since(first.at) > BLINK * 3
    });
    let apart_from_outages = probe.recent.iter().enumerate().filter(move |(index, _)| !near(*index).any(is_outage));
    apart_from_outages
        .map(|(_, run)| run)
        .filter(move |run| now.since(run.at) <= LOSS_WINDOW && !(has_blinked && run.failed > 0))
}

fn all_runs<'a>(probes: &'a Probes, now: Uptime) -> impl Iterator<Item = &'a Tally> {
    probes.iter().flat_map(move |probe| runs(probe, now))
}

/// What an echo of the mesh has lost, if its runs are kept.
pub fn report(probe: &ProbeResult, now: Uptime) -> Option<LossReport> {
    let LossCount { sent, lost } = runs(probe, now).sum();
    (sent > 0 && probe.id.kind == ProbeKind::Peer && probe.id.protocol == Protocol::Udp)
        .then_some(LossReport { sent, lost })
}

/// What these probes have lost in this last while.
pub fn count_within(probes: &Probes, now: Uptime, within: Duration) -> LossCount {
    all_runs(probes, now).filter(|run| now.since(run.at) <= within).sum()
}

/// The echoes between nodes, which measure loss.
pub fn echoes<'a>(view: &View<'a>) -> Probes<'a> {
    view.probes.of(&[ProbeKind::Peer]).over(Protocol::Udp)
}

/// Whether so much is lost to every peer that this node's workloads fail.
pub fn cuts_off(view: &View) -> bool {
    let lossy = echoes(view).filter(ProbeResult::has_lost);
    let is_heavy = |node: &&str| count_within(&lossy.on_node(node), view.uptime, LOSS_WINDOW).rate() >= HEAVY;
    let peers = echoes(view).nodes();
    !peers.is_empty() && peers.iter().all(is_heavy)
}

/// Whether, of these probes, pods' lookups or their connections to the API mostly fail.
pub fn loses_dns_or_api(view: &View, probes: &Probes) -> bool {
    let is_pods = |probe: &ProbeResult| probe.ip().is_some_and(|ip| view.nameservers().contains(&ip));
    let dns = probes.of(&[ProbeKind::DnsService, ProbeKind::DnsNameserver]).over(Protocol::Udp).filter(is_pods);
    [dns, probes.of(&[ProbeKind::ApiService])]
        .iter()
        .any(|probes| count_within(probes, view.uptime, LOSS_WINDOW).least_rate() >= HEAVY)
}

/// Whether a finding was critical, and has not got much better. A rate that hovers must not change its severity.
pub fn stays_critical(earlier: Option<&Onset>, loss: &Loss) -> bool {
    earlier.and_then(|onset| onset.claim.as_ref()).is_some_and(|claim| claim.severity == Severity::Critical)
        && loss.lost as f64 >= loss.sent as f64 * HEAVY * 0.7
}

/// The runs in which some tries went wrong in one way.
struct Spell {
    seconds: usize,
    first: Uptime,
    last: Uptime,
}

impl Spell {
    fn of(probes: &Probes, now: Uptime, bad: fn(&Tally) -> u32) -> Option<Self> {
        let seconds: BTreeSet<u64> =
            all_runs(probes, now).filter(|run| bad(run) > 0).map(|run| run.at.0 / 1000).collect();
        Some(Self {
            seconds: seconds.len(),
            first: Uptime(seconds.first()? * 1000),
            last: Uptime(seconds.last()? * 1000),
        })
    }

    fn lasts(&self, at_least: Duration) -> bool {
        self.seconds >= LEAST_RUNS && self.last.since(self.first) >= at_least
    }
}

pub struct Loss {
    pub sent: u64,
    pub lost: u64,
    pub slow: u64,
    pub over: Duration,
}

impl Loss {
    /// The loss of these probes together, if it is lasting.
    pub fn lasting(probes: &Probes, now: Uptime) -> Option<Self> {
        Self::judge(probes, now, |spell, count| {
            let span = if count.least_rate() >= HEAVY { LEAST_HEAVY_SPAN } else { LEAST_SPAN };
            spell.lasts(span) && count.rate() >= LEAST_RATE && count.least_rate() >= BEYOND_NOISE
        })
    }

    /// The same for loss that is known, which a lucky while must not end.
    pub fn continuing(probes: &Probes, now: Uptime) -> Option<Self> {
        Self::judge(probes, now, |spell, count| spell.seconds > 1 && count.rate() >= BEYOND_NOISE)
    }

    /// The same for a single look, which has no time to see anything last.
    pub fn glaring(probes: &Probes, now: Uptime) -> Option<Self> {
        Self::judge(probes, now, |_, count| count.least_rate() >= 5.0 * LEAST_RATE)
    }

    fn judge(probes: &Probes, now: Uptime, counts: fn(&Spell, LossCount) -> bool) -> Option<Self> {
        let count = count_within(probes, now, LOSS_WINDOW);
        let (sent, slow) = (u64::from(count.sent), all_runs(probes, now).map(|run| u64::from(run.slow)).sum());
        let goes_on = |spell: &Spell| {
            let quiet = spell.last.since(spell.first) * MISSED_LOSSES / count.lost.max(1);
            let lately = count_within(probes, now, quiet.clamp(QUIET, LONGEST_QUIET));
            lately.rate() > BEYOND_NOISE.min(count.rate() / 16.0)
        };
        let is_slow = |spell: &Spell| {
            spell.lasts(LEAST_SPAN) && now.since(spell.last) <= QUIET && slow * 100 >= sent * LEAST_SLOW_PERCENT
        };
        // Judged apart, so that one lost burst and a few late answers do not add up to something lasting.
        let losing = Spell::of(probes, now, |run| run.failed).filter(|spell| counts(spell, count) && goes_on(spell));
        let spell = losing.or_else(|| Spell::of(probes, now, |run| run.slow).filter(is_slow))?;
        Some(Self { sent, lost: count.lost.into(), slow, over: now.since(spell.first) })
    }

    pub fn percent(&self) -> u64 {
        (((self.lost + self.slow) * 100 + self.sent / 2) / self.sent.max(1)).max(1)
    }
}

/// Where a share of the packets may be lost.
#[derive(Clone)]
pub struct Leak<'a> {
    /// The hops that explain the counts equally well.
    pub candidates: Vec<Candidate>,
    /// All that cross it, whatever they have lost.
    pub probes: Probes<'a>,
    /// The logarithm of the odds against noise.
    pub score: f64,
}

impl<'a> Leak<'a> {
    /// The places that could have lost these probes' packets, the likeliest first.
    pub fn ranked(view: &View<'a>, probes: &Probes<'a>) -> Vec<Self> {
        let seen: Vec<&ProbeResult> = probes.iter().collect();
        let observation = |probe: &&ProbeResult| {
            let latest = LossCount { sent: if probe.passed() { probe.sent } else { 0 }, lost: 0 };
            let count = if probe.recent.is_empty() { latest } else { runs(probe, view.uptime).sum() };
            LossObservation { paths: view.paths(probe), count }
        };
        let places = rank_lossy_places(&seen.iter().map(observation).collect::<Vec<_>>()).into_iter();
        places
            .filter(|place| place.score > 0.0)
            .map(|place| Self {
                probes: place.crossed_by.iter().map(|index| seen[*index]).collect(),
                candidates: place.candidates,
                score: place.score,
            })
            .collect()
    }

    /// The other places on the same probes' way that the counts do not rule out yet.
    pub fn rivals<'r>(&'r self, ranked: &'r [Self]) -> impl Iterator<Item = &'r Self> {
        let overlaps = |other: &Self| other.probes.iter().any(|probe| self.probes.contains(probe));
        ranked.iter().filter(move |other| {
            other.candidates != self.candidates && other.score > self.score - CLEAR_LEAD && overlaps(other)
        })
    }

    pub fn breaks(&self) -> impl Iterator<Item = Break> {
        self.candidates.iter().map(|candidate| candidate.hop.clone().has(Effect::DropsSome, candidate.flows))
    }
}

/// An address of each peer that a finding names for its loss, with the time at which that began.
pub fn lossy_peers(snapshot: &Snapshot) -> impl Iterator<Item = (IpAddr, Uptime)> {
    let named = snapshot.history.onsets.iter().filter(|onset| onset.id == packet_loss::FINDING.id);
    named
        .filter(|onset| onset.stage.is_ongoing() && !onset.subject.is_empty())
        .filter_map(|onset| Some((onset.claim.as_ref()?.probes.first()?.address?.ip(), onset.uptime)))
}

/// Whether more echoes are needed than the rounds send.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Measuring {
    No,
    /// To tell whether a lost packet was a stray one.
    OnSuspicion,
    /// To follow a loss that is known, and too light or too heavy for the rounds to measure.
    ToFollow,
}

pub fn measuring(view: &View, is_known: bool) -> Measuring {
    /// With this many losses in the least time of quiet, the rounds are enough.
    const PLENTY: u32 = 20;
    /// Any other probe's first loss gets the echoes this long to show one too.
    const A_GLANCE: Duration = Duration::from_secs(5);
    if view.mode().is_one_shot() || !view.probes.iter().any(ProbeResult::has_lost) {
        return Measuring::No;
    }
    let (echoes, now) = (echoes(view), view.uptime);
    let lately = |probes: &Probes| count_within(probes, now, LONGEST_QUIET);
    let is_above_noise = |node: &str| lately(&echoes.on_node(node)).rate() >= BEYOND_NOISE * 0.75;
    // Where nearly all is lost, it takes many tries to show that the way is still open.
    let is_rarely_heard = |node: &str| {
        let count = lately(&echoes.on_node(node));
        count.lost > 0 && count.sent - count.lost < PLENTY
    };
    let others = view.probes.without(&echoes);
    let are_first = |lost: u32| lost > 0 && lost == count_within(&others, now, LONGEST_QUIET).lost;
    match lately(&echoes).lost {
        _ if echoes.none() => Measuring::No,
        1.. if is_known
            && count_within(&echoes, now, QUIET).lost >= PLENTY
            && !echoes.nodes().into_iter().any(is_rarely_heard) =>
        {
            Measuring::No
        }
        1.. if is_known => Measuring::ToFollow,
        1.. if echoes.nodes().into_iter().any(is_above_noise) => Measuring::OnSuspicion,
        _ if are_first(count_within(&others, now, A_GLANCE).lost) => Measuring::OnSuspicion,
        _ => Measuring::No,
    }
}
