//! The change on the timeline that a new finding cites.

use super::selection::Probes;
use super::suspicion::Suspicion;
use super::view::View;
use crate::model::{ProbeResult, Setting, TimelineEntry, TimelineKind};

/// A change older than this is unlikely to be what broke things.
const RECENT_SECONDS: i64 = 15;

/// Of the recent changes, one to something that the evidence names, else one on the failing probes' way, else the last.
pub fn behind(view: &View, suspicion: &Suspicion, failing: &Probes) -> Option<TimelineEntry> {
    let is_recent_change = |entry: &&TimelineEntry| {
        let age = view.taken.as_second() - entry.time.as_second();
        !matches!(entry.kind, TimelineKind::Opened | TimelineKind::Closed) && (0..=RECENT_SECONDS).contains(&age)
    };
    let bearing = |entry: &&TimelineEntry| match &entry.about {
        Some(setting) if suspicion.facts.iter().any(|fact| fact.is_about(setting)) => 2,
        Some(Setting::Route(range) | Setting::Address(range)) => {
            u8::from(failing.iter().filter_map(ProbeResult::ip).any(|ip| range.contains(ip)))
        }
        _ => 0,
    };
    view.history.timeline.iter().filter(is_recent_change).max_by_key(bearing).cloned()
}
