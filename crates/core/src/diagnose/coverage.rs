//! Which failing probes a set of broken hops explains. No finding lists them: they follow from the probes' paths.

use super::selection::Probes;
use super::view::View;
use crate::analysis::path::{Crossing, Path, could_be_chance};
use crate::model::{Aim, Break, Effect, ProbeKind, ProbeResult, Reason, Uptime};

impl<'a> View<'a> {
    /// The failing probes that these breaks would explain.
    pub fn explained_by(&self, breaks: &[Break]) -> Probes<'a> {
        self.explained_since(breaks, None)
    }

    /// The same, for a cause whose evidence has stayed as it is since then. A probe that has passed meanwhile
    /// is proof that the cause does not break it.
    pub(super) fn explained_since(&self, breaks: &[Break], since: Option<Uptime>) -> Probes<'a> {
        if breaks.is_empty() {
            return Probes::default();
        }
        // A probe that has just passed can still be part of a rate of loss.
        let delays = breaks.iter().any(|broken| broken.effect.delays());
        let troubled = |probe: &ProbeResult| !probe.passed() || probe.has_suffered() || (delays && probe.took_long());

        self.probes
            .filter(|probe| troubled(probe) && self.explains(breaks, probe) && !self.is_spared(breaks, since, probe))
    }

    /// Whether outside names are among these failures, and the breaks leave them no way to resolve.
    pub(super) fn cuts_off_outside_names(&self, breaks: &[Break], failures: &Probes<'a>) -> bool {
        let names = failures.of(&[ProbeKind::DnsUpstream]).dead();
        names.iter().any(|probe| probe.ever_passed && !self.has_another_way(breaks, probe))
    }

    /// Whether some path of the probe avoids all of these breaks.
    pub(super) fn has_another_way(&self, breaks: &[Break], probe: &ProbeResult) -> bool {
        self.paths(probe)
            .iter()
            .any(|path| breaks.iter().all(|broken| path.crossing(&broken.hop, broken.flows).is_none()))
    }

    fn explains(&self, breaks: &[Break], probe: &'a ProbeResult) -> bool {
        let paths = self.paths(probe);
        let shares: Vec<f64> = paths.iter().map(|path| share_lost(breaks, path, probe)).collect();
        if shares.iter().all(|share| *share == 0.0) {
            return false;
        }
        // Its tries were not lost, so their number says nothing of which backends they met.
        if probe.answered_late().is_some() && breaks.iter().any(|broken| broken.effect.delays()) {
            return true;
        }
        // Only a backend that is seen to answer is known to have served some of the tries.
        let at_most = |(path, share): (&Path, &f64)| if self.backend_answers(path, probe) { *share } else { 1.0 };
        let share = paths.iter().zip(&shares).map(at_most).sum::<f64>() / paths.len() as f64;
        let alone = paths.len() == 1;
        could_be_chance(if alone { shares[0] } else { share }, probe.lost_in_a_row)
            || (breaks.iter().any(|broken| broken.effect == Effect::DropsSome)
                && self.is_mere_chance(&[probe].into_iter().collect()))
    }

    fn backend_answers(&self, path: &Path, probe: &ProbeResult) -> bool {
        let is_backend = |other: &ProbeResult| {
            (other.id.vantage, other.id.protocol.transport()) == (probe.id.vantage, path.class.transport)
                && matches!(other.id.kind.traits().aim, Aim::Pod | Aim::Machine)
                && other.ip().is_some_and(|ip| path.last_backend() == Some(ip))
        };
        self.probes.iter().any(|other| other.passed() && !other.id.kind.is_informational() && is_backend(other))
    }

    fn is_spared(&self, breaks: &[Break], since: Option<Uptime>, probe: &ProbeResult) -> bool {
        let must_fail = |path: &Path| {
            let is_certain = |broken: &Break| path.crossing(&broken.hop, broken.flows) == Some(Crossing::Sure);
            breaks.iter().any(|broken| broken.effect == Effect::Drops && is_certain(broken))
        };
        since.is_some() && probe.last_passed > since && self.paths(probe).iter().all(must_fail)
    }
}

/// The share of the tries on this path that the breaks could make fail as this probe does.
fn share_lost(breaks: &[Break], path: &Path, probe: &ProbeResult) -> f64 {
    let looks_like_loss = match probe.reason() {
        None => true,
        // Loss stalls a handshake, or a connection that was open already.
        Some(Reason::NoReply | Reason::Tls) => path.class.large,
        Some(reason) => reason.is_silence(),
    };
    let share = |way: (Crossing, Effect)| match way {
        (_, Effect::Spoils) => Some(1.0),
        (_, Effect::Delays) => {
            (probe.answered_late().is_some() || (probe.passed() && probe.took_long())).then_some(1.0)
        }
        // A connection may open by luck, and then stall.
        (_, Effect::DropsSome) if probe.reason() == Some(Reason::NoReply) => Some(0.5),
        (_, Effect::Degrades) if probe.reason() == Some(Reason::NoReply) => Some(1.0),
        (Crossing::Sure | Crossing::Maybe, _) if !looks_like_loss => None,
        (_, Effect::DropsSome) => Some(0.5),
        (_, Effect::Drops | Effect::DropsAtTimes | Effect::Degrades) => Some(1.0),
    };
    let ways =
        breaks.iter().flat_map(|broken| path.crossings(&broken.hop, broken.flows).map(|way| (way, broken.effect)));
    ways.filter_map(share).fold(0.0, f64::max)
}
