//! The timeline, and one incident, for a terminal.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};
use std::path::Path;

use nodenet_core::model::{Incident, Part};
use nodenet_core::prose::{count, list, shell_word};
use nodenet_render::{incidents, plain, style, text};

use super::timeline::{ClusterIncident, Timeline};

/// Of each, unless `--verbose`.
const MOST_INCIDENTS: usize = 20;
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
        writeln!(f, "{} {severity} {name} on {}, {}", record.start, plain(&record.node), incidents::course(record))?;
        if record.spells.len() > 1 {
            let spells = record.spells.iter();
            lines(f, spells.map(|it| format!("{} {}", it.start, incidents::extent(it.start, it.end))), usize::MAX)?;
        }
        account(f, record, from, usize::MAX)?;
        text::next_steps(&record.finding.advice).fmt(f)
    })
}

impl Overview<'_> {
    fn most(&self, usually: usize) -> usize {
        if self.verbose { usize::MAX } else { usually }
    }

    fn incident(&self, f: &mut Formatter, incident: &ClusterIncident) -> fmt::Result {
        let Some(((lead, others), first)) = incident.records.split_first().zip(incident.nodes.first()) else {
            return Ok(());
        };
        let (severity, name) = (style::severity(incident.severity), style::bold(text::name(&incident.finding)));
        let course = incidents::course(&Incident { start: incident.start, end: incident.end, ..lead.clone() });
        match incident.nodes.len() {
            1 => writeln!(f, "\n{} {severity} {name} on {}, {course}", incident.start, plain(first))?,
            all => {
                writeln!(f, "\n{} {severity} {name} on {all} nodes, {course}", incident.start)?;
                let later = list(&incident.nodes[1..], self.most(2 * MOST_LINES));
                incident.cut.iter().try_for_each(|cut| writeln!(f, "  {}", plain(&cut.summary())))?;
                writeln!(f, "  It began on {}, and reached {}.", plain(first), plain(&later))?;
                writeln!(f, "  As {} saw it:", plain(&lead.node))?;
            }
        }
        account(f, lead, self.from, self.most(MOST_LINES))?;
        if self.verbose {
            for other in others {
                let (name, course) = (text::name(&other.finding), incidents::course(other));
                writeln!(
                    f,
                    "  Also: {name} on {} at {}, {course}: {}",
                    plain(&other.node),
                    other.start,
                    plain(&other.id)
                )?;
            }
            return Ok(());
        }
        let mut by_finding: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for other in others.iter().filter(|other| other.finding.id != lead.finding.id) {
            let nodes = by_finding.entry(&other.finding.id).or_default();
            nodes.extend(Some(&*other.node).filter(|node| !nodes.contains(node)));
        }
        by_finding
            .iter()
            .try_for_each(|(id, on)| writeln!(f, "  Also: {} on {}", plain(id), plain(&list(on, MOST_LINES))))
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
        let Timeline { since, incidents, nodes, .. } = self.timeline;
        let heard = nodes.iter().filter(|node| node.gap.is_none()).count();
        let share = if heard < nodes.len() { format!("{heard} of ") } else { String::new() };
        let since = since.map(|since| format!(" since {since}")).unwrap_or_default();
        let (found, asked) = (count(incidents.len(), "incident", "incidents"), count(nodes.len(), "node", "nodes"));
        writeln!(f, "{found}{since} in the history of {share}{asked}")?;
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
        let gaps = nodes.iter().filter_map(|node| Some((&*node.node, node.gap.as_ref()?.reason())));
        self.remarks(f, "Not heard, so their incidents are unknown:", gaps)?;
        let notes = nodes.iter().flat_map(|node| node.notes.iter().map(|note| (&*node.node, &**note)));
        self.remarks(f, "Notes:", notes)
    }
}
