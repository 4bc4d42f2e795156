//! Which of the user's changes to findings hold on this node at the snapshot's time.

use crate::model::{FindingOverride, Override, Snapshot};

/// With their places in the setting.
fn for_this_node(snapshot: &Snapshot) -> impl DoubleEndedIterator<Item = (usize, &Override)> {
    let all = snapshot.settings.overrides.iter().enumerate();
    all.filter(|(place, one)| !one.by_label || snapshot.cluster.selected_by.contains(place))
}

fn has_ended(snapshot: &Snapshot, one: &Override) -> bool {
    one.until.is_some_and(|until| until <= snapshot.taken)
}

/// The last override that names the finding takes the place of its entry in `findings`.
pub fn of(snapshot: &Snapshot, id: &str) -> FindingOverride {
    let holding = for_this_node(snapshot).rev().filter(|(_, one)| !has_ended(snapshot, one));
    let mut sources = holding.map(|(_, one)| &one.findings).chain([&snapshot.settings.findings]);
    sources.find_map(|findings| findings.get(id)).cloned().unwrap_or_default()
}

/// Says why this node is judged otherwise than the rest, or no longer is.
pub fn notes(snapshot: &Snapshot) -> Vec<String> {
    let note = |(place, one): (usize, &Override)| {
        let ids = one.findings.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
        match one.until {
            Some(until) if has_ended(snapshot, one) => {
                format!("overrides[{place}] changed {ids} here; it ended at {until}")
            }
            Some(until) => format!("overrides[{place}] changes {ids} here, until {until}"),
            None => format!("overrides[{place}] changes {ids} here"),
        }
    };
    let mut notes: Vec<_> = for_this_node(snapshot).filter(|(_, one)| !one.findings.is_empty()).map(note).collect();
    let needs_labels = snapshot.settings.overrides.iter().any(|one| one.by_label && !has_ended(snapshot, one));
    if needs_labels && snapshot.own_node().is_none() {
        notes.push("overrides with a nodeSelector are not applied while this Node's labels are unknown".into());
    }
    notes
}
