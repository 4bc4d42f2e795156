//! From a snapshot to a report. Pure: no socket, file or clock, so a saved snapshot replays anywhere.
//!
//! Each rule raises suspicions; `judge` hides symptoms behind their causes and opens what is confirmed;
//! `assemble` writes the report.

mod assemble;
mod case;
mod families;
mod judge;
mod loss;
mod memory;
mod rule;
mod rules;
mod selection;
mod status;
#[cfg(test)]
pub mod tests;
mod words;

use std::collections::BTreeSet;
use std::time::Duration;

use crate::model::{Onset, ProbeId, Report, Snapshot};
use case::Case;
pub use loss::LOSS_WINDOW;
pub use memory::{remember, remember_counters};
pub use rules::catalogue;

/// A report, and what the next round needs to know.
pub struct Diagnosis {
    pub report: Report,
    /// The next snapshot's `History::onsets`.
    pub onsets: Vec<Onset>,
    /// How soon a suspicion could open, if it were confirmed.
    pub next_opening: Option<Duration>,
    /// Probes whose losses have a known cause, and must not count towards a rate of loss once it is mended.
    pub accounted_for: BTreeSet<ProbeId>,
    /// This node is the likely cause of what its peers see.
    pub at_fault: bool,
    /// Some lease looks leaked, and only a fresh pod list can tell.
    pub wants_pod_list: bool,
}

pub fn diagnose(snapshot: &Snapshot) -> Report {
    examine(snapshot).report
}

pub fn examine(snapshot: &Snapshot) -> Diagnosis {
    let case = Case::new(snapshot);
    let causes = judge::judge(&case);
    let lasting = causes.iter().filter(|cause| !cause.rule.is_rate && cause.onset.open);
    let accounted_for = lasting.flat_map(|cause| cause.suspicion.covers.iter()).chain(case.excused.iter());
    Diagnosis {
        report: assemble::report(&case, &causes),
        next_opening: causes.iter().filter(|cause| !cause.onset.open).map(|cause| cause.hold_left).min(),
        accounted_for: accounted_for.map(|probe| probe.id.clone()).collect(),
        at_fault: causes.iter().any(|cause| cause.suspicion.hurts_peers),
        wants_pod_list: case.pools.iter().any(|pool| pool.leaks.as_ref().is_some_and(|leaks| leaks.unconfirmed)),
        onsets: causes.into_iter().map(|cause| cause.onset).collect(),
    }
}
