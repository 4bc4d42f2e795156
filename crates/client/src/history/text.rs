//! The timeline, and one incident, for a terminal.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display, Formatter};
use std::path::Path;

use nodenet_core::incidents::{ClusterIncident, Place};
use nodenet_core::model::{Incident, Part};
use nodenet_core::prose::{count, list, moment, shell_word};
use nodenet_render::{incidents, plain, style, text};

use super::timeline::Timeline;

/// Of each, unless `--verbose`.
const MOST_INCIDENTS: usize = 20;
const MOST_SPELLS: usize = 10;
const MOST_LINES: usize = 5;

pub struct Overview<'a> {
    pub timeline: &'a Timeline,
    /// The bundle that it was read from.
    pub from: Option<&'a Path>,
    pub verbose: bool,
}

fn lines(f: &mut Formatter, lines: impl ExactSizeIterator<Item = String>, most: usize) -> fmt::Result {
    let more = lines.len().saturating_sub(most);
    lines.take(most).try_for_each(|line| writeln!(f, "  - {}", plain(&line)))?;
    if more > 0 { writeln!(f, "  - and {more} more, with -v") } else { Ok(()) }
}

/// What the record's node found, what had changed there, and how to see it again.
fn account(f: &mut Formatter, record: &Incident, from: Option<&Path>, most: usize) -> fmt::Result {
    writeln!(f, "  {}", plain(&record.finding.summary))?;
    lines(f, record.finding.evidence.iter().cloned(), most)?;
    if record.from_events {
        return Ok(());
    }
    writeln!(f, "  {}", incidents::comparison(record))?;
    lines(f, record.differences.iter().map(incidents::difference), most)?;
    let id = &record.id;
    match from {
        _ if !Incident::is_id(id) => Ok(()),
        _ if !record.kept.iter().any(|part| matches!(part, Part::Snapshot | Part::WorstSnapshot)) => {
            writeln!(f, "  Its snapshot was not kept, so {id} cannot be replayed.")
        }
        Some(path) => {
            writeln!(f, "  Replay: nodenet diagnose {} --incident {id}", plain(&shell_word(path.display())))
        }
        None => writeln!(f, "  Replay: nodenet history {id} -o json | nodenet diagnose -"),
    }
}

pub fn one(record: &Incident, from: Option<&Path>) -> impl Display {
    fmt::from_fn(move |f| {
        let (severity, name) = (style::severity(record.finding.severity), style::bold(text::name(&record.finding)));
        let (start, course) = (moment(record.start), incidents::course(record));
        writeln!(f, "{start} {severity} {name} on {}, {course}", plain(&record.node))?;
        lines(f, incidents::spells(&record.spells, record.openings).into_iter(), usize::MAX)?;
        account(f, record, from, usize::MAX)?;
        text::next_steps(&record.finding.advice).fmt(f)
    })
}

impl Overview<'_> {
    fn most(&self, usually: usize) -> usize {
        if self.verbose { usize::MAX } else { usually }
    }

    fn incident(&self, f: &mut Formatter, incident: &ClusterIncident) -> fmt::Result {
        let Some((lead, others)) = incident.records.split_first() else { return Ok(()) };
        let (severity, name) = (style::severity(incident.severity), style::bold(text::name(&incident.finding)));
        let (place, course) = (incidents::place(incident, self.most(MOST_LINES)), incidents::cluster_course(incident));
        writeln!(f, "\n{} {severity} {name} {place}, {course}", moment(incident.start))?;
        lines(f, incidents::spells(&incident.spells, incident.openings).into_iter(), self.most(MOST_SPELLS))?;
        incident.cut.iter().try_for_each(|cut| writeln!(f, "  {}", plain(&cut.summary())))?;
        self.felt(f, incident, others)?;
        incidents::source(incident).iter().try_for_each(|source| writeln!(f, "  {source}"))?;
        account(f, lead, self.from, self.most(MOST_LINES))?;
        for other in others.iter().filter(|_| self.verbose) {
            let (name, node, course) = (text::name(&other.finding), plain(&other.node), incidents::course(other));
            writeln!(f, "  Also: {name} on {node} at {}, {course}: {}", moment(other.start), plain(&other.id))?;
        }
        Ok(())
    }

    /// Where else it was noticed, and as what.
    fn felt(&self, f: &mut Formatter, incident: &ClusterIncident, others: &[Incident]) -> fmt::Result {
        let ids = others.iter().map(|other| &other.finding.id).filter(|id| **id != incident.finding.id);
        let ids = list(BTreeSet::from_iter(ids), MOST_LINES);
        let is_told = incident.felt_on.is_empty() || incident.place == Place::Shared;
        let nodes = incidents::nodes(&incident.felt_on, self.most(2 * MOST_LINES));
        match (is_told, ids.is_empty()) {
            (true, true) => Ok(()),
            (true, false) => writeln!(f, "  Also reported as {}.", plain(&ids)),
            (false, true) => writeln!(f, "  Felt on {nodes}."),
            (false, false) => writeln!(f, "  Felt on {nodes}, as {}.", plain(&ids)),
        }
    }

    /// What is said of several nodes is said once.
    fn remarks<'a>(
        &self,
        f: &mut Formatter,
        title: &str,
        all: impl Iterator<Item = (&'a str, &'a str)>,
    ) -> fmt::Result {
        let mut by_text: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        all.for_each(|(node, text)| by_text.entry(text).or_default().push(node));
        if by_text.is_empty() {
            return Ok(());
        }
        writeln!(f, "\n{}", style::bold(title))?;
        let most = self.most(MOST_LINES);
        lines(f, by_text.iter().map(|(text, nodes)| format!("{}: {text}", list(nodes, most))), most)
    }
}

impl Display for Overview<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let Timeline { since, until, holes, incidents, nodes, .. } = self.timeline;
        let heard = nodes.iter().filter(|node| node.gap.is_none()).count();
        let share = if heard < nodes.len() { format!("{heard} of ") } else { String::new() };
        let since = since.map(|since| format!(" since {}", moment(since))).unwrap_or_default();
        let until = until.map(|until| format!(" until {}", moment(until))).unwrap_or_default();
        let (found, asked) = (count(incidents.len(), "incident", "incidents"), count(nodes.len(), "node", "nodes"));
        writeln!(f, "{found}{since}{until} in the history of {share}{asked}")?;
        if !holes.is_empty() {
            let missing = list(holes.iter().map(|hole| &hole.node), MOST_LINES);
            writeln!(f, "It is incomplete: the records of {} are missing.", plain(&missing))?;
        }
        self.timeline.notes.iter().try_for_each(|note| writeln!(f, "Note: {}", plain(note)))?;
        // Neither one that is still open nor the latest outage is among those that are left out.
        let older = incidents.len().saturating_sub(self.most(MOST_INCIDENTS));
        let outage =
            incidents.iter().rposition(|incident| incident.severity == nodenet_core::model::Severity::Critical);
        let is_shown = |index: usize| index >= older || incidents[index].end.is_none() || Some(index) == outage;
        let left_out = (0..older).filter(|index| !is_shown(*index)).count();
        if left_out > 0 {
            writeln!(f, "The oldest {left_out} that have ended are shown with -v.")?;
        }
        let shown = incidents.iter().enumerate().filter(|(index, _)| is_shown(*index));
        shown.into_iter().try_for_each(|(_, incident)| self.incident(f, incident))?;
        let holes = holes.iter().map(|hole| (&*hole.node, &*hole.reason));
        self.remarks(f, "Not heard, so some incidents may be unknown:", holes)?;
        let notes = nodes.iter().flat_map(|node| node.notes.iter().map(|note| (&*node.node, &**note)));
        self.remarks(f, "Notes:", notes)
    }
}
