//! The cluster's summary for a terminal.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use super::summary::{AgentState, Cause, Node, Summary};
use crate::model::Status;
use crate::sinks::{plain, style, text};

/// Longer lists are cut, unless `--verbose`.
const MOST_LISTED: usize = 10;

pub struct Text<'a> {
    pub summary: &'a Summary,
    pub verbose: bool,
}

/// Such as "3 nodes (1 failing, 2 healthy)".
pub fn tally(summary: &Summary) -> String {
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

    fn list<'a>(&self, names: impl ExactSizeIterator<Item = &'a String>) -> String {
        let more = names.len().saturating_sub(self.most_listed());
        let listed = names.take(self.most_listed()).map(|name| plain(name)).collect::<Vec<_>>().join(", ");
        if more == 0 { listed } else { format!("{listed} and {more} more") }
    }

    fn extent<'a>(&self, names: impl ExactSizeIterator<Item = &'a String>) -> String {
        match (names.len(), self.summary.nodes.len()) {
            (count @ 2.., all) if count == all => format!("all {all} nodes"),
            (count, _) => format!("{} ({})", nodes(count), self.list(names)),
        }
    }

    fn cause(&self, f: &mut Formatter, cause: &Cause) -> fmt::Result {
        let (severity, id) = (style::severity(cause.severity), style::bold(plain(&cause.id)));
        writeln!(f, "\n{severity} {id}: {}, since {}", self.extent(cause.nodes.iter()), cause.since)?;
        if !cause.subjects.is_empty() {
            writeln!(f, "  About: {}", self.list(cause.subjects.iter()))?;
        }
        let (node, finding) = &cause.example;
        if cause.nodes.len() > 1 && !finding.summary.is_empty() {
            writeln!(f, "  As {} sees it:", plain(node))?;
        }
        write!(f, "{}", text::explanation(finding))
    }

    /// The nodes of which `reasons` has something to say, grouped by what it says.
    fn group(&self, f: &mut Formatter, title: &str, reasons: impl Fn(&Node) -> Option<String>) -> fmt::Result {
        let mut by_reason: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for node in &self.summary.nodes {
            if let Some(reason) = reasons(node) {
                by_reason.entry(reason).or_default().push(&node.node);
            }
        }
        if by_reason.is_empty() {
            return Ok(());
        }
        let mut names: Vec<_> = by_reason.values().flatten().copied().collect();
        names.sort();
        writeln!(f, "\n{}: {}", style::bold(title), self.extent(names.into_iter()))?;
        for (reason, names) in by_reason.iter().take(self.most_listed()) {
            let which =
                if by_reason.len() > 1 { format!("{}: ", self.list(names.iter().copied())) } else { String::new() };
            writeln!(f, "  - {which}{}", plain(reason))?;
        }
        Ok(())
    }
}

impl Display for Text<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let summary = self.summary;
        writeln!(f, "{}: {}", style::status(summary.verdict), tally(summary))?;
        summary.causes.iter().try_for_each(|cause| self.cause(f, cause))?;
        for (state, title) in [
            (AgentState::Denied, "missing right"),
            (AgentState::Missing, "agent missing"),
            (AgentState::Silent, "agent silent"),
        ] {
            self.group(f, title, |node| node.reason.clone().filter(|_| node.agent == state))?;
        }
        self.group(f, "no cause named", |node| {
            let unexplained = node.verdict != Status::Healthy && node.reason.is_none() && node.findings.is_empty();
            unexplained.then(|| [&[node.verdict.to_string()], &node.notes[..]].concat().join("; "))
        })?;
        self.group(f, "evidence withheld", |node| {
            let withheld = node.agent == AgentState::Restricted && node.verdict != Status::Healthy;
            withheld.then(|| "restrictRoutes is set; run `/nodenet check` in the node's agent pod".into())
        })?;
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
    use super::super::summary::Answer;
    use super::*;
    use crate::model::{Finding, Report, Severity};
    use crate::sinks::samples;

    fn answered(report: Report) -> Answer {
        Answer::Report { report: Box::new(report), restricted: false }
    }

    fn render(answers: impl IntoIterator<Item = Answer>) -> String {
        let named = answers.into_iter().enumerate().map(|(n, answer)| (format!("w{n:02}"), answer));
        style::stripped(Text { summary: &Summary::of(named.collect(), &[]), verbose: false })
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
        let blame = Finding { subject: "w00".into(), ..samples::finding("peer-pods-unreachable", Severity::Critical) };
        let sufferer = || answered(Report { findings: vec![blame.clone()], ..samples::failing() });
        let text = render([answered(samples::failing()), sufferer(), sufferer()]);
        assert!(text.find("ip-forwarding-off: 1 node (w00)").unwrap() < text.find("peer-pods-unreachable: 2").unwrap());
    }

    #[test]
    fn nodes_that_were_not_heard_make_the_verdict_unknown() {
        let missing = (0..12).map(|_| Answer::Missing("no pod".into()));
        let silent = ["refused", "no answer"].map(|reason| Answer::Silent(reason.into()));
        assert_eq!(
            render(missing.chain(silent).chain([answered(samples::healthy())])),
            "unknown: 15 nodes (14 unknown, 1 healthy)

agent missing: 12 nodes (w00, w01, w02, w03, w04, w05, w06, w07, w08, w09 and 2 more)
  - no pod

agent silent: 2 nodes (w12, w13)
  - w13: no answer
  - w12: refused
"
        );
    }
}
