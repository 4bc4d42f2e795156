//! The last healthy snapshot, which an incident is compared with.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use nodenet_core::model::{Onset, Report, Snapshot, Stage, Status, TimelineKind};

/// Probes may need this long to feel a change, so a snapshot just after one may hold a fault that nothing shows yet.
const SETTLING: Duration = Duration::from_secs(60);
/// On a node that keeps changing, or has a standing warning, a baseline this old gives way to a less perfect one.
const OUTDATED: Duration = Duration::from_secs(10 * 60);
/// The saved copy is for a power cut; an agent that is stopped saves its latest.
const SAVE_EVERY: Duration = Duration::from_secs(6 * 60 * 60);

#[derive(Default)]
pub struct Baseline {
    /// While the node is healthy, this is the very snapshot that the server holds.
    pub snapshot: Option<Arc<Snapshot>>,
    /// It has a standing warning.
    degraded: bool,
    /// When the snapshot that was last saved had been taken.
    pub saved: Option<Timestamp>,
}

/// Either way round, since the clock may have been set back.
fn apart(one: Timestamp, other: Timestamp) -> Duration {
    one.duration_since(other).unsigned_abs()
}

impl Baseline {
    /// Takes the one that an earlier agent saved, unless there is a newer one already.
    pub fn restore(&mut self, snapshot: Snapshot) {
        self.saved = Some(snapshot.taken);
        self.snapshot.get_or_insert_with(|| Arc::new(snapshot));
    }

    pub fn offer(&mut self, snapshot: &Arc<Snapshot>, report: &Report) {
        let is_suspected = |onset: &Onset| matches!(onset.stage, Stage::Suspected { .. });
        if !matches!(report.verdict, Status::Healthy | Status::Degraded)
            || snapshot.history.onsets.iter().any(is_suspected)
        {
            return;
        }
        let degraded = report.verdict == Status::Degraded;
        let changes = snapshot.history.timeline.iter();
        let mut changes = changes.filter(|entry| !matches!(entry.kind, TimelineKind::Opened | TimelineKind::Closed));
        let has_settled = changes.all(|entry| apart(snapshot.taken, entry.time) >= SETTLING);
        // A probe that has just lost a try may be the first sign.
        let loses = report.probes.iter().any(|probe| probe.failed > 0 && !probe.informational);
        let is_as_good = has_settled && if degraded { self.degraded } else { !loses };
        // Until the first probes are in, there is little to compare with.
        let is_poor =
            |held: &Snapshot| held.history.awaited.len() > snapshot.history.awaited.len() && !degraded && !loses;
        let gives_way = |held: &Arc<Snapshot>| {
            is_as_good || (self.degraded && !degraded) || is_poor(held) || apart(snapshot.taken, held.taken) >= OUTDATED
        };
        if self.snapshot.as_ref().is_none_or(gives_way) {
            (self.snapshot, self.degraded) = (Some(snapshot.clone()), degraded);
        }
    }

    /// The snapshot, if it is time to save it.
    pub fn due(&self, stopping: bool) -> Option<&Arc<Snapshot>> {
        let gap = if stopping { Duration::from_secs(1) } else { SAVE_EVERY };
        self.snapshot.as_ref().filter(|snapshot| self.saved.is_none_or(|saved| apart(snapshot.taken, saved) >= gap))
    }
}
