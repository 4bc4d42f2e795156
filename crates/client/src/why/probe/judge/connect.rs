//! The Connect steps: one for each trouble that the paths have.

use strum::IntoEnumIterator;

use super::path::{Path, Trouble};
use super::settle::{failures, surprise};
use super::{Case, Origin, words};
use crate::why::cause::FlowCause;
use crate::why::probe::wire::{Fault, Held};
use crate::why::report::{Harm, Record, Stage, State, Step};

/// Enough for one client's Service and all its backends.
const MOST_LINES: usize = 34;
const READ_CAUSES: [Stage; 5] = [Stage::Service, Stage::Egress, Stage::Ingress, Stage::Nodes, Stage::Backend];

impl Case<'_> {
    /// `cut_off` are the clients whose own link explains whatever fails for them.
    pub fn connections(&self, record: &mut Record, cut_off: &[usize]) {
        if self.paths.is_empty() {
            if !record.steps.iter().any(|step| matches!(step.state, State::Failed | State::Unknown)) {
                record.add(Stage::Connect.unknown("no connection was tried").next("Give TO with a port's number."));
            }
            return;
        }
        // They say only what was not known before the probe.
        record.steps.retain(|step| step.stage != Stage::Backend || !matches!(step.state, State::Ok | State::Skipped));
        let first = record.steps.len();
        for trouble in Trouble::iter() {
            let hit: Vec<&Path> =
                self.paths.iter().filter(|path| path.has(trouble) && !self.is_echo(path, trouble)).collect();
            if trouble.keeps_from_opening() {
                self.failure_to_open(record, trouble, hit, cut_off);
            } else if !hit.is_empty() {
                record.add(self.explain(self.step(trouble, &hit), trouble, &hit));
            }
        }
        if record.steps.len() == first {
            record.add(self.success());
        }
        let lines = self.lines();
        let shown = record.steps[first..].iter_mut().find(|step| step.stage == Stage::Connect);
        shown.into_iter().for_each(|step| step.details.extend(lines.clone()));
        self.notes(record);
    }

    /// Whether a Service's address only shows what its backends do.
    fn is_echo(&self, path: &Path, trouble: Trouble) -> bool {
        let is_alike =
            |other: &Trouble| *other == trouble || (other.keeps_from_opening() && trouble.keeps_from_opening());
        let mut backends = self.paths.iter().filter(|other| other.shares_origin_with(path) && other.leg.is_some());
        // One stall at a backend does not explain a Service's address that never opens.
        let explains = |backend: &Path| {
            backend.troubles.iter().any(is_alike) && (trouble != Trouble::Dead || backend.connection.failed() > 0)
        };
        path.leg.is_none() && backends.any(explains)
    }

    fn failure_to_open(&self, record: &mut Record, trouble: Trouble, hit: Vec<&Path>, cut_off: &[usize]) {
        let (mut explained, mut open, mut found) = (Vec::new(), Vec::new(), Vec::<Step>::new());
        for path in hit {
            // Where some tries open, only a Service's other backends can have been read as blocked.
            let can_be_foretold = trouble != Trouble::NoLocalPort && (trouble != Trouble::Lossy || path.leg.is_none());
            match self.in_backend(record, path).filter(|_| trouble != Trouble::NoLocalPort) {
                _ if cut_off.contains(&path.origin.client) => explained.push(path),
                Some(step) => {
                    found.extend(found.iter().all(|other| other.cause != step.cause).then_some(step));
                    explained.push(path);
                }
                None if can_be_foretold && self.is_foretold(record, path, &READ_CAUSES) => explained.push(path),
                None => open.push(path),
            }
        }
        // Only a few backends are asked, and the others that refuse alike are taken to have the same cause.
        if !found.is_empty() {
            let is_unasked = |path: &mut &Path| {
                let is_asked = self.backends.forwards.contains_key(&path.connection.address);
                path.connection.is_refused() && !is_asked && explained.iter().any(|other| other.connection.is_refused())
            };
            let alike: Vec<_> = open.extract_if(.., is_unasked).collect();
            explained.extend(alike);
        }
        if !explained.is_empty() {
            let step = self.step(trouble, &explained);
            for cause in found {
                let is_confirmed =
                    |step: &&mut Step| cause.is(&FlowCause::NothingListening) && step.is(&FlowCause::TargetPortWrong);
                record.steps.iter_mut().filter(is_confirmed).for_each(|suspicion| suspicion.state = State::Failed);
                let cause = Step { harm: step.harm, ..cause };
                if failures(record, &[Stage::Service]).next().is_some() {
                    record.add(cause.probed())
                } else {
                    surprise(record, cause)
                }
            }
            record.add(step);
        }
        if !open.is_empty() {
            let step = self.step(trouble, &open).details(
                open.iter().filter_map(|path| self.seen_in_backend(path)).collect::<std::collections::BTreeSet<_>>(),
            );
            let step = self.explain(step, trouble, &open);
            if trouble == Trouble::Dead { surprise(record, step) } else { record.add(step) }
        }
    }

    /// Without its cause.
    fn step(&self, trouble: Trouble, hit: &[&Path]) -> Step {
        let is_hit = |origin: &&Origin| hit.iter().any(|path| path.origin.client == origin.client);
        let origins: Vec<&Origin> = self.origins.iter().filter(is_hit).collect();
        let (count, tries) =
            hit.iter().map(|path| path.share(trouble)).fold((0, 0), |sum, one| (sum.0 + one.0, sum.1 + one.1));
        let is_everywhere = self.paths.iter().all(|path| path.has(trouble));
        let harm = match trouble {
            Trouble::Slow => Harm::Slow,
            Trouble::Dead
                if is_everywhere
                    || self.paths.iter().filter(|path| path.leg.is_none()).all(|front| front.has(trouble))
                        && !self.flow.fronts.is_empty() =>
            {
                Harm::Blocked
            }
            Trouble::Dead => Harm::PartlyBlocked,
            Trouble::Lossy | Trouble::IdleReset | Trouble::IdleDropped => Harm::Unreliable,
            _ if is_everywhere && count == tries => Harm::Failing,
            _ => Harm::Unreliable,
        };
        let summary = format!("from {}: {}", self.senders(&origins), self.summary(trouble, hit, count, tries));
        let state = if trouble == Trouble::Undecided { State::Unknown } else { State::Failed };
        Step { harm, ..Stage::Connect.step(state, summary).details(self.contrast(&origins)).probed() }
    }

    fn success(&self) -> Step {
        let from = self.senders(&Vec::from_iter(self.origins));
        let stalled =
            self.paths.iter().filter(|path| path.connection.slow > 0).map(|path| path.connection.worst.total).max();
        let what = if self.flow.url.is_some() { "the request is answered" } else { "the connection gets through" };
        let is_never_held =
            self.idle.is_some() && !self.paths.iter().any(|path| path.connection.held.contains(&Held::Works));
        let ignored: Vec<&Path> = self.paths.iter().filter(|path| path.connection.is_ignored).collect();
        let step = match stalled {
            None if !ignored.is_empty() => {
                let to = self.receivers(&ignored);
                let summary =
                    format!("from {from}: {what}, though no program at {to} seems to notice that it is closed");
                Stage::Connect
                    .step(State::Warning, summary)
                    .next("The server may hang. If it speaks HTTP, give a URL as TO.")
            }
            Some(worst) => Stage::Connect
                .step(State::Warning, format!("from {from}: {what}, though a single try took {}", words::time(worst)))
                .next("Try for longer, with --for 1m, to see whether that comes again."),
            None if is_never_held && self.paths.iter().all(|path| path.connection.held.is_empty()) => {
                Stage::Connect.unknown(format!("from {from}: {what}, but none could be held idle"))
            }
            None if is_never_held => Stage::Connect
                .step(
                    State::Warning,
                    format!("from {from}: {what}; an idle one is closed openly, which a pool notices"),
                )
                .next("Keep the pool's idle timeout below the time after which the other side closes."),
            None => Stage::Connect.ok(format!("from {from}: {what}")),
        };
        step.probed()
    }

    fn lines(&self) -> Vec<String> {
        let mut paths: Vec<&Path> = self.paths.iter().collect();
        paths.sort_by_key(|path| (path.troubles.is_empty(), path.leg.is_some()));
        let line = |path: &&Path| words::line(self.flow, path, self.origins.len() > 1);
        let more = paths.len().checked_sub(MOST_LINES).filter(|more| *more > 0);
        paths
            .iter()
            .take(MOST_LINES)
            .map(line)
            .chain(more.map(|more| format!("and {more} more, which -o json lists")))
            .collect()
    }

    fn notes(&self, record: &mut Record) {
        self.paths
            .iter()
            .filter_map(|path| path.connection.spared)
            .for_each(|spared| record.note(words::sparing(spared)));
    }

    /// Whether only the Service's address fails, in a way that lost packets do not explain.
    pub fn is_not_forwarded(&self, trouble: Trouble, hit: &[&Path]) -> bool {
        hit.iter().all(|path| {
            let dials_backends = self.paths.iter().any(|other| other.shares_origin_with(path) && other.leg.is_some());
            // A SYN that is sent again goes where the first went, so a stale backend gives timeouts and never a stall.
            let is_stale = path.connection.resent == 0 && path.connection.count(|fault| *fault == Fault::Timeout) >= 2;
            path.leg.is_none() && dials_backends && (trouble != Trouble::Lossy || is_stale)
        })
    }
}
