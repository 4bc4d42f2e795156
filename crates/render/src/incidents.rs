//! The words for an incident, which the pages and `nodenet history` share.

use std::time::Duration;

use jiff::Timestamp;
use nodenet_core::model::{Difference, Incident, Severity};

use super::plain;

/// The first `most`, and the latest outage however far down it is.
pub fn first_few<T>(newest_first: impl Iterator<Item = T>, most: usize, incident: impl Fn(&T) -> &Incident) -> Vec<T> {
    let is_outage = |item: &T| incident(item).finding.severity == Severity::Critical;
    let mut rest = newest_first;
    let mut shown: Vec<T> = rest.by_ref().take(most).collect();
    if !shown.iter().any(is_outage) {
        shown.extend(rest.find(is_outage));
    }
    shown
}

/// Such as "for 3m 20s" or "still open".
pub fn extent(start: Timestamp, end: Option<Timestamp>) -> String {
    let Some(end) = end else { return "still open".into() };
    let seconds = end.duration_since(start).as_secs().max(0).unsigned_abs();
    let rounded = if seconds < 3600 { seconds } else { seconds - seconds % 60 };
    format!("for {}", humantime::format_duration(Duration::from_secs(rounded)))
}

/// How long it lasted, and whatever else happened to it.
pub fn course(incident: &Incident) -> String {
    let remarks = [
        Some(extent(incident.start, incident.end)),
        incident.end_unseen.then(|| "or less, as it ended while no agent ran".into()),
        (incident.openings > 1).then(|| format!("opened {} times", incident.openings)),
        incident.finding.flapping.then(|| "flapping".into()),
        incident.worsened.map(|time| format!("worse from {time}")),
    ];
    remarks.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// What introduces its differences, or stands in for them.
pub fn comparison(incident: &Incident) -> String {
    match incident.last_healthy {
        None => "There is no healthy snapshot to compare with.".into(),
        Some(time) if incident.differences.is_empty() => {
            format!("Nothing that nodenet compares differs from the last healthy snapshot, of {time}.")
        }
        Some(time) => format!("Changed since the last healthy snapshot, of {time}:"),
    }
}

pub fn difference(Difference { what, before, after }: &Difference) -> String {
    plain(&format!("{what}: {before} -> {after}")).into_owned()
}
