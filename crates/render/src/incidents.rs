//! The words for an incident, which the pages and `nodenet history` share.

use std::time::Duration;

use nodenet_core::incidents::{ClusterIncident, Place};
use nodenet_core::model::{Difference, Incident, Severity, Spell};
use nodenet_core::prose::{count, list, moment, span};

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

/// How long it was really open, when it ended, and whatever else happened to it.
pub fn course(record: &Incident) -> String {
    course_of(record, record.end.map(|end| record.time_open(end)))
}

/// The same for a fault as every node felt it.
pub fn cluster_course(incident: &ClusterIncident) -> String {
    let ClusterIncident { end, end_unseen, openings, open_seconds, .. } = *incident;
    let as_a_record =
        |lead: &Incident| Incident { end, end_unseen, openings, spells: incident.spells.clone(), ..lead.clone() };
    let open = Some(Duration::from_secs(open_seconds));
    incident.records.first().map(|lead| course_of(&as_a_record(lead), open)).unwrap_or_default()
}

fn course_of(record: &Incident, open: Option<Duration>) -> String {
    // Agents of eb1d001 kept no account of the spells that they dropped.
    let at_least = if record.unlisted_spells() > 0 && record.unlisted_seconds == 0 { "at least " } else { "" };
    let spells = if record.openings > 1 { format!(" in {} spells", record.openings) } else { String::new() };
    let remarks = [
        open.map(|open| format!("for {at_least}{}{spells}", span(open))),
        Some(record.end.map_or("still open".into(), |end| format!("until {}", moment(end)))),
        (open.is_none() && record.openings > 1).then(|| format!("opened {} times", record.openings)),
        record.end_unseen.then(|| "or earlier, as no agent there saw it end".into()),
        record.finding.flapping.then(|| "flapping".into()),
        record.worsened.map(|time| format!("worse from {}", moment(time))),
    ];
    remarks.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

pub fn spell(spell: &Spell) -> String {
    match spell.end {
        Some(end) => format!("{} to {}, {}", moment(spell.start), moment(end), span(spell.length(end))),
        None => format!("{}, still open", moment(spell.start)),
    }
}

/// One line for each spell, and none if there is only one.
pub fn spells(spells: &[Spell], openings: u32) -> Vec<String> {
    let mut lines: Vec<String> = spells.iter().filter(|_| openings > 1).map(spell).collect();
    if let unlisted @ 1.. = (openings as usize).saturating_sub(spells.len()) {
        lines.insert(lines.len().min(1), format!("{} no longer listed", count(unlisted, "spell is", "spells are")));
    }
    lines
}

/// Such as "w1", or "3 nodes (cp, w1 and 1 more)".
pub fn nodes(names: &[String], most: usize) -> String {
    match names {
        [only] => plain(only).into_owned(),
        _ => format!("{} nodes ({})", names.len(), plain(&list(names, most))),
    }
}

/// Where the fault was, such as "on w1". For one in something shared, where it was seen.
pub fn place(incident: &ClusterIncident, most_names: usize) -> String {
    match (incident.place, &incident.at[..]) {
        (Place::Nodes, at) => format!("on {}", nodes(at, most_names)),
        (Place::BetweenNodes, [one, other]) => format!("between {} and {}", plain(one), plain(other)),
        (Place::BetweenNodes, at) => format!("between {}", nodes(at, most_names)),
        (Place::BetweenZones, _) => "between zones".into(),
        (Place::Shared, _) => format!("seen from {}", nodes(&incident.felt_on, most_names)),
    }
}

/// Whose words its finding is in, unless that goes without saying.
pub fn source(incident: &ClusterIncident) -> Option<String> {
    let lead = incident.records.first()?;
    let (node, said) = (plain(&lead.node), lead.finding.since);
    let is_of_it = |spell: &Spell| spell.start <= said && spell.end.is_none_or(|end| said <= end);
    match lead {
        Incident { from_events: true, .. } => Some(format!("As the Events of {node} tell it:")),
        _ if lead.worsened.is_none() && !lead.spells.iter().any(is_of_it) => {
            Some(format!("As {node} saw it another time, at {}:", moment(said)))
        }
        _ => (incident.nodes.len() > 1).then(|| format!("As {node} saw it:")),
    }
}

/// What introduces its differences, or stands in for them.
pub fn comparison(incident: &Incident) -> String {
    match incident.last_healthy.map(moment) {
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
