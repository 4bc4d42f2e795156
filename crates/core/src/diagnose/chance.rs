//! Whether silence needs a fault of its own. On a way that loses packets at random, some probes lose every try by
//! chance, and on a way that is slow enough, all of them do. Neither shows that anything is blocked.

use std::time::Duration;

use super::selection::Probes;
use super::view::View;
use crate::analysis::path::{Crossing, Path};
use crate::model::{Aim, Group, Hop, LossCount, ProbeKind, ProbeResult, Protocol, Reason, Uptime};
use crate::request::BURST;

/// A node weighs many sets of silent probes at every look, and the worst of them must still not pass for a block.
const LEAST_LIKELY: f64 = 1e-7;
/// Loss can rise at once or come in waves, so it is judged over both of these.
const WINDOWS: [Duration; 2] = [Duration::from_secs(4), Duration::from_secs(30)];
/// Fewer lost tries are strays.
const LEAST_LOST: u32 = 3;
/// Loss that had stopped this long before a probe fell silent has nothing to do with that.
const STILL_LOSING: Duration = Duration::from_secs(10);
/// From this rate on, neighbour discovery fails now and then, and all packets are lost until it works again.
const LOSES_NEIGHBOURS: f64 = 0.4;
const NEIGHBOUR_GAP: Duration = Duration::from_secs(20);

impl<'a> View<'a> {
    /// Whether loss or delay on their way is enough to explain those of these probes that lost every try.
    pub fn is_mere_chance(&self, probes: &Probes<'a>) -> bool {
        let dead = probes.dead();
        let telling = dead.filter(|probe| !probe.id.kind.is_informational());
        let dead = if telling.any() { telling } else { dead };
        dead.any() && dead.iter().map(|probe| self.chance_of_silence(probe)).product::<f64>() >= LEAST_LIKELY
    }

    /// At most how likely the probe was to lose as many tries in a row as it has, with nothing blocking it.
    fn chance_of_silence(&self, probe: &'a ProbeResult) -> f64 {
        if !may_be_loss(probe) {
            return 0.0;
        }
        if Harm::Lateness.shows_in(probe) || self.on_the_way_of(probe, Harm::Lateness).any() {
            return 1.0;
        }
        let silent_since = probe.last_passed.max(probe.failing_since).unwrap_or(probe.at);
        let goes_on =
            |other: &ProbeResult| other.last_lost_at_random().is_some_and(|at| at + STILL_LOSING >= silent_since);
        let witnesses = self.on_the_way_of(probe, Harm::Loss).filter(goes_on);
        // What others lost while this probe lost nothing was lost elsewhere.
        let first_loss = probe.recent.iter().find(|run| run.failed > 0).map(|run| run.at).or(probe.failing_since);
        let since = first_loss.filter(|_| probe.lost_in_a_row >= BURST).unwrap_or(Uptime(0));
        let chance = |window: Duration| {
            let is_in = |at: Uptime| at >= since && self.age(at) <= window;
            let witnesses = witnesses.filter(|other| other.last_lost_at_random().is_some_and(is_in));
            // A witness that has fallen silent as well may have met the very block that is in question.
            let runs = witnesses.iter().flat_map(|other| {
                let until = other.last_passed.filter(|_| other.all_failed()).unwrap_or(other.at);
                other.recent.iter().filter(move |run| run.at <= until)
            });
            match runs.filter(|run| is_in(run.at)).sum::<LossCount>() {
                count if count.lost < LEAST_LOST => 0.0,
                count if count.rate() >= LOSES_NEIGHBOURS && self.age(silent_since) < NEIGHBOUR_GAP => 1.0,
                count => {
                    let passes = (1.0 - count.most_rate()).powi(round_trips(probe));
                    (1.0 - passes).powf(probe.lost_in_a_row.max(probe.sent).into())
                }
            }
        };
        WINDOWS.map(chance).into_iter().fold(0.0, f64::max)
    }

    /// The probes that suffer so, at some hop that this one may cross too.
    fn on_the_way_of(&self, probe: &ProbeResult, harm: Harm) -> Probes<'a> {
        // A Service loses its share to one dead backend, and that is no loss at random.
        let suffering = self.probes.filter(|other| harm.shows_in(other) && self.paths(other).len() == 1);
        suffering.filter(|other| {
            let is_shared =
                |hop: &Hop| self.paths(probe).iter().flat_map(|path| &path.steps).any(|step| step.hop == *hop);
            let mut hops = self.paths(other).iter().flat_map(|path| &path.steps).map(|step| &step.hop);
            hops.any(|hop| is_shared(hop) && !self.is_spared_at(hop, other, harm))
        })
    }

    /// Whether packets like those of this suffering probe get past the hop unharmed.
    fn is_spared_at(&self, hop: &Hop, suffering: &ProbeResult, harm: Harm) -> bool {
        let class = |probe: &ProbeResult| {
            // A rate limit may pick one transport, or DNS's port. A queue picks nothing.
            let picked_by = (probe.id.protocol, probe.id.kind.traits().group == Group::Dns);
            (probe.id.family, probe.id.vantage, matches!(harm, Harm::Loss).then_some(picked_by))
        };
        let crosses = |path: &Path| path.steps.iter().any(|step| step.hop == *hop && step.crossing == Crossing::Sure);
        self.probes.iter().any(|other| {
            class(other) == class(suffering)
                && other.passed()
                && Some(other.at) >= suffering.failing_since
                && harm.is_ruled_out_by(other)
                && matches!(self.paths(other), [path] if crosses(path))
        })
    }
}

#[derive(Clone, Copy)]
enum Harm {
    Loss,
    Lateness,
}

impl Harm {
    fn shows_in(self, probe: &ProbeResult) -> bool {
        match self {
            Self::Loss => probe.last_lost_at_random().is_some(),
            // An outside name may be late by its upstream.
            Self::Lateness => probe.answered_late().is_some() && probe.id.kind.traits().aim != Aim::OutsideName,
        }
    }

    fn is_ruled_out_by(self, passed: &ProbeResult) -> bool {
        match self {
            Self::Loss => !passed.has_lost() && passed.recent.iter().sum::<LossCount>().sent >= 2 * BURST,
            Self::Lateness => passed.answered_late().is_none(),
        }
    }
}

/// Whether lost packets can make a probe fail as this one does.
fn may_be_loss(probe: &ProbeResult) -> bool {
    match probe.reason() {
        Some(Reason::Timeout | Reason::Unreachable | Reason::NoReply | Reason::Tls) => true,
        Some(Reason::Servfail) => probe.id.kind.traits().aim == Aim::OutsideName,
        _ => false,
    }
}

/// How many round trips one try needs. A full-size packet counts for more, since a full queue drops those first.
fn round_trips(probe: &ProbeResult) -> i32 {
    match (probe.id.protocol, probe.id.kind) {
        (Protocol::Udp, ProbeKind::PeerMtu) | (Protocol::Http | Protocol::Https, _) => 4,
        (Protocol::Udp, _) if !probe.id.is_slow() => 1,
        (Protocol::Tcp, kind) if kind.is_to_the_api() => 1,
        _ => 2,
    }
}
