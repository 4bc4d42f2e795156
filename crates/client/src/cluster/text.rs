//! The cluster's summary for a terminal.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use nodenet_core::model::Status;
use nodenet_core::prose::{list, moment};
use nodenet_render::{plain, style, text};

use super::Access;
use super::causes::ClusterFinding;
use super::grid::Grid;
use super::report::{ClusterReport, NodeReport};
use crate::fleet::Unreached;

/// Longer lists are cut, unless `--verbose`.
const MOST_LISTED: usize = 10;

pub struct Text<'a> {
    pub summary: &'a ClusterReport,
    pub verbose: bool,
}

/// Such as "3 nodes (1 failing, 2 healthy)".
pub fn tally(summary: &ClusterReport) -> String {
    if summary.nodes.is_empty() {
        return "no node was asked".into();
    }
    let counts =
        [Status::Failing, Status::Unknown, Status::Degraded, Status::Healthy].into_iter().filter_map(|status| {
            let count = summary.nodes.iter().filter(|node| node.verdict == status).count();
            (count > 0).then(|| format!("{count} {status}"))
        });
    format!("{} ({})", nodes(summary.nodes.len()), counts.collect::<Vec<_>>().join(", "))
}

fn nodes(count: usize) -> String {
    format!("{count} node{}", if count == 1 { "" } else { "s" })
}

impl Text<'_> {
    fn most_listed(&self) -> usize {
        if self.verbose { usize::MAX } else { MOST_LISTED }
    }

    fn list<'a>(&self, names: impl Iterator<Item = &'a String>) -> String {
        list(names.map(|name| plain(name)), self.most_listed())
    }

    pub fn extent<'a>(&self, names: impl ExactSizeIterator<Item = &'a String>) -> String {
        match (names.len(), self.summary.nodes.len()) {
            (count @ 2.., all) if count == all => format!("all {all} nodes"),
            (count, _) => format!("{} ({})", nodes(count), self.list(names)),
        }
    }

    /// What is said of a cause before its example's own words.
    fn preface(&self, cause: &ClusterFinding) -> Vec<String> {
        let mut lines = Vec::new();
        if !cause.suspects.is_empty() {
            let suspects = self.list(cause.suspects.iter());
            lines
                .push(format!("The fault is at {suspects} or on the way there: most nodes that probe there complain."));
        } else if !cause.subjects.is_empty() && cause.zones.is_empty() {
            lines.push(format!("About: {}", self.list(cause.subjects.iter())));
        }
        let ids = self.list(cause.explains.iter());
        match (cause.affected.is_empty(), ids.is_empty()) {
            (true, true) => {}
            (true, false) => lines.push(format!("Also reported as {ids}")),
            (false, true) => lines.push(format!("Also felt on {}", self.extent(cause.affected.iter()))),
            (false, false) => lines.push(format!("Also felt on {}, as {ids}", self.extent(cause.affected.iter()))),
        }
        let witness = cause.witness.as_ref().filter(|_| cause.nodes.len() > 1 && !cause.example.summary.is_empty());
        lines.extend(witness.map(|node| format!("As {} sees it:", plain(node))));
        lines
    }

    fn cause(&self, f: &mut Formatter, cause: &ClusterFinding) -> fmt::Result {
        let (severity, id) = (style::severity(cause.severity), style::bold(plain(&cause.id)));
        writeln!(f, "\n{severity} {id}: {}, since {}", self.extent(cause.nodes.iter()), moment(cause.since))?;
        self.preface(cause).iter().try_for_each(|line| writeln!(f, "  {line}"))?;
        write!(f, "{}", text::explanation(&cause.example))
    }

    /// All that is said of nodes beside the causes.
    pub fn groups(&self) -> Vec<Group> {
        let unheard = |title, is_so: fn(&Unreached) -> bool| {
            self.group(title, |node| node.agent.as_ref().err().filter(|why| is_so(why)).map(Unreached::to_string))
        };
        let not_ready = self.group("node NotReady", |node| {
            let reason = node.not_ready_reason.clone()?;
            Some(if reason.is_empty() { "its Ready condition gives no reason".into() } else { reason })
        });
        let unexplained = self.group("no cause named", |node| {
            let is_explained = node.agent.is_err() || !node.findings.is_empty();
            let is_only_not_ready = node.ready == Some(false) && node.verdict == Status::Degraded;
            let unexplained = node.verdict != Status::Healthy && !is_explained && !is_only_not_ready;
            unexplained.then(|| [&[node.verdict.to_string()], &node.notes[..]].concat().join("; "))
        });
        let withheld = self.group("evidence withheld", |node| {
            let withheld = node.agent == Ok(Access::Restricted) && node.verdict != Status::Healthy;
            withheld.then(|| "restrictRoutes is set; run `/nodenet check` in the node's agent pod".into())
        });
        let unheard = [
            unheard("missing right", |why| matches!(why, Unreached::Denied(_))),
            unheard("agent missing", |why| matches!(why, Unreached::Missing(_))),
            unheard("agent silent", |why| matches!(why, Unreached::Silent(_))),
        ];
        [not_ready].into_iter().chain(unheard).chain([unexplained, withheld]).flatten().collect()
    }

    /// The nodes of which `reasons` has something to say, grouped by what it says.
    fn group(&self, title: &'static str, reasons: impl Fn(&NodeReport) -> Option<String>) -> Option<Group> {
        let mut by_reason: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for node in &self.summary.nodes {
            if let Some(reason) = reasons(node) {
                by_reason.entry(reason).or_default().push(&node.node);
            }
        }
        let mut names: Vec<_> = by_reason.values().flatten().copied().collect();
        names.sort();
        let line = |(reason, names): (&String, &Vec<&String>)| match by_reason.len() {
            1 => plain(reason).into_owned(),
            _ => format!("{}: {}", self.list(names.iter().copied()), plain(reason)),
        };
        let lines: Vec<_> = by_reason.iter().take(self.most_listed()).map(line).collect();
        let nodes = names.iter().copied().cloned().collect();
        (!lines.is_empty()).then(|| Group { title, extent: self.extent(names.into_iter()), nodes, lines })
    }
}

/// Nodes that have something in common. Its `extent` and `lines` are safe to show.
pub struct Group {
    pub title: &'static str,
    pub extent: String,
    pub nodes: Vec<String>,
    pub lines: Vec<String>,
}

impl Display for Text<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let summary = self.summary;
        writeln!(f, "{}: {}", style::status(summary.verdict), tally(summary))?;
        summary.unmet.iter().try_for_each(|line| writeln!(f, "  - {}", plain(line)))?;
        summary.notes.iter().try_for_each(|note| writeln!(f, "Note: {}", plain(note)))?;
        summary.causes.iter().try_for_each(|cause| self.cause(f, cause))?;
        if let Some(grid) = Grid::of(summary).filter(|grid| self.verbose || grid.shows_trouble()) {
            write!(f, "\n{grid}")?;
        }
        for Group { title, extent, lines, .. } in self.groups() {
            writeln!(f, "\n{}: {extent}", style::bold(title))?;
            lines.iter().try_for_each(|line| writeln!(f, "  - {line}"))?;
        }
        super::recent::write(f, summary.recent_incidents.as_deref().unwrap_or_default())?;
        summary.fullest_pool.iter().try_for_each(|pool| writeln!(f, "\nFullest pool: {pool}"))?;
        if self.verbose {
            writeln!(f)?;
            for node in &summary.nodes {
                writeln!(f, "{} {}", plain(&node.node), style::status(node.verdict))?;
                node.notes.iter().try_for_each(|note| writeln!(f, "  Note: {}", plain(note)))?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use nodenet_core::model::{Finding, Report, Severity};
    use nodenet_sim::samples;

    use super::super::AgentReport;
    use super::*;

    fn answered(report: Report) -> Result<AgentReport, Unreached> {
        Ok(AgentReport::full(report))
    }

    fn render(answers: impl IntoIterator<Item = Result<AgentReport, Unreached>>) -> String {
        let named = answers.into_iter().enumerate().map(|(n, answer)| (format!("w{n:02}"), answer));
        style::stripped(Text { summary: &ClusterReport::of(named.collect(), &[]), verbose: false })
    }

    #[test]
    fn one_cause_on_every_node_is_told_once() {
        let text = render((0..40).map(|_| answered(samples::failing())));
        assert!(
            text.starts_with("failing: 40 nodes (40 failing)\n\ncritical ip-forwarding-off: all 40 nodes,"),
            "{text}"
        );
        assert_eq!(text.matches("net.ipv4.ip_forward is 0").count(), 1);
    }

    #[test]
    fn a_nodes_own_fault_comes_before_what_others_suffer_from_it() {
        let blame = Finding { subject: "w00".into(), ..samples::finding("packet-loss", Severity::Critical) };
        let sufferer = || answered(Report { findings: vec![blame.clone()], ..samples::failing() });
        let text = render([answered(samples::failing()), sufferer(), sufferer()]);
        assert!(text.find("ip-forwarding-off: 1 node (w00)").unwrap() < text.find("packet-loss: 2").unwrap());
    }

    #[test]
    fn nodes_that_were_not_heard_make_the_verdict_unknown() {
        let missing = (0..12).map(|_| Err(Unreached::Missing("no pod".into())));
        let silent = ["refused", "no answer"].map(|reason| Err(Unreached::Silent(reason.into())));
        assert_eq!(
            render(missing.chain(silent).chain([answered(samples::healthy())])),
            "unknown: 15 nodes (14 unknown, 1 healthy)

agent missing: 12 nodes (w00, w01, w02, w03, w04, w05, w06, w07, w08, w09 and 2 more)
  - no pod

agent silent: 2 nodes (w12, w13)
  - w13: no answer
  - w12: refused

Fullest pool: 10.244.11.0/24 on w14, 2 used of 253, unknown leaked
"
        );
    }
}
