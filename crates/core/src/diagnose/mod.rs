//! From a snapshot to a report. Pure: no socket, file or clock, so a saved snapshot replays anywhere.
//!
//! `stops` locates lost probes, each file in `findings` raises suspicions, `coverage` works out what they explain,
//! `hiding` files symptoms under causes, `life_cycle` opens and closes them, and `assemble` writes the report.

mod assemble;
mod cause;
mod chance;
mod coverage;
mod definition;
#[cfg(feature = "disable-a-rule")]
mod disabled_rule;
mod excuses;
mod families;
pub mod findings;
mod firewall;
mod graph;
mod hiding;
mod life_cycle;
mod loss;
mod memory;
mod next_steps;
mod one_shot;
mod overrides;
mod pending;
mod phrases;
mod pool_status;
mod recent_change;
mod selection;
mod shown_path;
mod source;
mod status;
mod stops;
mod suspicion;
mod traffic;
mod unsent;
mod view;

use std::collections::BTreeSet;
use std::time::Duration;

use cause::Cause;
pub(crate) use definition::{Affects, Extent};
pub use definition::{Definition, Ownership, PeerRole};
pub use findings::shared::ipams::REFUSALS;
pub use firewall::TraceNeeds;
use life_cycle::Presence;
pub use loss::{LOSS_WINDOW, Measuring, lossy_peers};
pub use memory::{CONNTRACK_INSERT_FAILURES, remember, remember_counters};
use view::View;

use crate::model::{Finding, Onset, ProbeId, Report, Snapshot, Stage};

/// A report, and what the next round needs to know.
pub struct Diagnosis {
    pub report: Report,
    /// The next snapshot's `History::onsets`.
    pub onsets: Vec<Onset>,
    /// How soon another look could change the findings, where something waits to be confirmed.
    pub next_opening: Option<Duration>,
    /// Probes whose losses have a known cause, and must not count towards a rate of loss once it is mended.
    pub accounted_for: BTreeSet<ProbeId>,
    pub measuring: Measuring,
    /// This node is the likely cause of what its peers see.
    pub at_fault: bool,
    /// Some lease looks leaked, and only a fresh pod list can tell.
    pub wants_pod_list: bool,
    /// The agent is new, and some essential probe has yet to pass or something is suspected.
    pub still_starting: bool,
    pub trace_needs: TraceNeeds,
}

/// Every finding, causes before their symptoms.
pub fn catalogue() -> impl Iterator<Item = &'static Definition> {
    graph::GRAPH.order.iter().copied()
}

/// The finding with this id. A stored report may hold an id that no longer exists.
pub fn definition(id: &str) -> Option<&'static Definition> {
    findings::ALL.iter().copied().find(|definition| definition.id == id)
}

/// Whether the graph has a way from the one finding to the other.
pub fn can_explain(cause: &str, symptom: &str) -> bool {
    definition(cause).zip(definition(symptom)).is_some_and(|(cause, symptom)| graph::GRAPH.can_explain(cause, symptom))
}

pub fn diagnose(snapshot: &Snapshot) -> Report {
    examine(snapshot).report
}

pub fn examine(snapshot: &Snapshot) -> Diagnosis {
    let view = View::new(snapshot);
    let mut causes = hiding::causes(&view);
    traffic::mark_causes(&view, &mut causes);
    let loss_is_known = causes.iter().any(|cause| cause.is_partial() && cause.onset.stage.is_open());
    let is_pending =
        |cause: &&Cause| cause.is_suspected() || (cause.presence == Presence::Fading && cause.explained.dead().any());
    Diagnosis {
        report: assemble::report(&view, &causes),
        next_opening: causes.iter().filter(is_pending).map(|cause| cause.hold_left).min(),
        accounted_for: accounted_for(&view, &causes),
        measuring: loss::measuring(&view, loss_is_known),
        at_fault: causes.iter().any(|cause| cause.claim.hurts_peers && cause.presence != Presence::Fading),
        wants_pod_list: view.pools.iter().any(|pool| pool.leaks.as_ref().is_some_and(|leaks| leaks.unconfirmed)),
        still_starting: !status::doubts_at_start(&view, &causes).is_empty(),
        trace_needs: firewall::needs(&causes),
        onsets: causes.into_iter().map(Cause::into_onset).collect(),
    }
}

/// What an outage loses is forgotten at once. A share that is lost is its finding's evidence until that closes.
fn accounted_for(view: &View, causes: &[Cause]) -> BTreeSet<ProbeId> {
    let (partial, outages): (Vec<&Cause>, Vec<&Cause>) = causes.iter().partition(|cause| cause.is_partial());
    let lost = outages
        .iter()
        .filter(|cause| cause.onset.stage.is_open())
        .flat_map(|cause| cause.explained.iter().filter(|probe| !probe.passed() || cause.onset.stage.is_flapping()));
    let has_just_closed = |cause: &&&Cause| {
        cause.presence == Presence::Fading
            && view.history.onsets.iter().any(|onset| onset.is_same(&cause.onset) && onset.stage.is_open())
    };
    let is_evidence =
        |probe| partial.iter().any(|cause| cause.presence == Presence::Raised && cause.explained.contains(probe));
    let mended = partial.iter().filter(has_just_closed).flat_map(|cause| cause.explained.iter());
    let is_overload =
        |cause: &&Cause| *cause.definition == findings::dns_overloaded::FINDING && cause.onset.stage.is_open();
    let overloaded = causes.iter().filter(is_overload).flat_map(|cause| cause.explained.iter());
    let forgotten = lost.chain(overloaded).chain(mended.filter(|probe| !is_evidence(probe))).chain(view.excused.iter());
    forgotten.map(|probe| probe.id.clone()).collect()
}

/// The findings that the snapshot's history holds as open, as they were last said.
pub fn last_findings(snapshot: &Snapshot) -> Vec<Finding> {
    let view = View::new(snapshot);
    let as_last_said =
        |onset: &Onset| Cause::as_claimed(&view, definition(&onset.id)?, onset.clone(), Presence::Raised);
    let causes: Vec<Cause> = snapshot.history.onsets.iter().filter_map(as_last_said).collect();
    assemble::findings(&view, &causes, false)
}

/// The onsets after a reading of the node that was taken while probes were under way. Their results are half in,
/// so only what the node's own state shows is noted. That catches a fault that is gone again before they end.
pub fn onsets_mid_round(snapshot: &Snapshot) -> Vec<Onset> {
    let before = &snapshot.history.onsets;
    let mut onsets = before.clone();
    for cause in hiding::causes(&View::new(snapshot)) {
        let earlier = before.iter().position(|onset| onset.is_same(&cause.onset));
        let stage = earlier.map(|index| before[index].stage);
        let was_raised = stage.is_some_and(Stage::is_ongoing);
        let is_raised = cause.presence == Presence::Raised;
        let is_settled = matches!(stage, Some(Stage::Open { .. } | Stage::Doubted { .. }));
        if cause.claim.from_probes || cause.claim.breaks.is_empty() || was_raised == is_raised || is_settled {
            continue;
        }
        let mut onset = cause.into_onset();
        onset.stage = match onset.stage {
            Stage::Flapping { .. } => Stage::Flapping { mid_round: is_raised },
            _ if is_raised => Stage::Suspected { mid_round: true },
            ended => ended,
        };
        match earlier {
            Some(index) => onsets[index] = onset,
            None => onsets.push(onset),
        }
    }
    onsets
}
