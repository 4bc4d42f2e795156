//! What the nodes should say of a fault.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};

use crate::harness::{Finding, Report};

/// A finding that some nodes must give. What is not stated may be anything.
#[derive(Debug, Clone, Default)]
pub struct Expected {
    pub id: &'static str,
    /// Empty for every node.
    nodes: &'static [&'static str],
    severity: Option<&'static str>,
    family: Option<&'static str>,
    subject: Option<&'static str>,
    quote: Option<&'static str>,
}

pub fn everywhere(id: &'static str) -> Expected {
    Expected { id, ..Expected::default() }
}

pub fn on(nodes: &'static [&'static str], id: &'static str) -> Expected {
    Expected { nodes, ..everywhere(id) }
}

impl Expected {
    pub fn critical(self) -> Self {
        Self { severity: Some("critical"), ..self }
    }

    pub fn warning(self) -> Self {
        Self { severity: Some("warning"), ..self }
    }

    pub fn ipv4(self) -> Self {
        Self { family: Some("ipv4"), ..self }
    }

    pub fn ipv6(self) -> Self {
        Self { family: Some("ipv6"), ..self }
    }

    pub fn about(self, subject: &'static str) -> Self {
        Self { subject: Some(subject), ..self }
    }

    /// Text that the summary or the evidence must hold, or several between `|`.
    pub fn quoting(self, quote: &'static str) -> Self {
        Self { quote: Some(quote), ..self }
    }

    fn concerns(&self, node: &str) -> bool {
        self.nodes.is_empty() || self.nodes.contains(&node)
    }

    fn is_met_by(&self, finding: &Finding) -> bool {
        let mut text = finding.evidence.iter().chain([&finding.summary]);
        finding.id == self.id
            && self.severity.is_none_or(|severity| finding.severity == severity)
            && self.family.is_none_or(|family| finding.family == family)
            && self.subject.is_none_or(|subject| finding.subject == subject)
            && self.quote.is_none_or(|quote| text.any(|line| quote.split('|').any(|piece| line.contains(piece))))
            && !finding.evidence.is_empty()
            && !finding.next_step.is_empty()
    }
}

/// What the nodes with no expected finding may say.
#[derive(Debug, Clone, Copy, Default)]
pub enum Others {
    #[default]
    StayHealthy,
    MayName(&'static str),
    MustName(&'static str),
    /// Any of these ids, on a node that cannot see the cause.
    MaySay(&'static [&'static str]),
}

#[derive(Default)]
pub struct Expectation {
    pub findings: Vec<Expected>,
    pub others: Others,
    /// Findings that are true while a fault of several steps is half made, and may outlast the last step.
    pub on_the_way: &'static [&'static str],
}

pub type Reports = BTreeMap<String, Report>;

impl Expectation {
    fn of<'a>(&'a self, node: &'a str) -> impl Iterator<Item = &'a Expected> {
        self.findings.iter().filter(move |expected| expected.concerns(node))
    }

    pub fn concerns(&self, node: &str) -> bool {
        self.of(node).next().is_some()
    }

    fn allows(&self, node: &str, finding: &Finding) -> bool {
        match self.others {
            _ if self.concerns(node) => self.of(node).any(|expected| expected.id == finding.id),
            Others::StayHealthy => false,
            Others::MaySay(ids) => ids.contains(&&*finding.id),
            Others::MayName(culprit) | Others::MustName(culprit) => finding.subject == culprit,
        }
    }

    /// Fails if any node names a cause that is not the fault, even for a moment.
    pub fn check_none_wrong(&self, reports: &Reports) -> Result<()> {
        for (node, report) in reports {
            let is_wrong = |finding: &&Finding| !self.allows(node, finding) && !self.on_the_way.contains(&&*finding.id);
            if let Some(wrong) = report.findings.iter().find(is_wrong) {
                bail!("{node} says {} ({}): {}", wrong.id, wrong.subject, wrong.summary);
            }
        }
        Ok(())
    }

    /// The nodes at fault give their findings, one for each fault and no other.
    pub fn check_named(&self, reports: &Reports) -> Result<()> {
        for name in self.findings.iter().flat_map(|expected| expected.nodes) {
            ensure!(reports.contains_key(*name), "{name} does not answer");
        }
        for (node, report) in reports.iter().filter(|(node, _)| self.concerns(node)) {
            for expected in self.of(node) {
                let is_met = report.findings.iter().any(|finding| expected.is_met_by(finding));
                let (findings, failing) = (&report.findings, report.failing_probes());
                ensure!(is_met, "{node} should say {expected:?}, and says {findings:#?} of {failing:#?}");
            }
            ensure!(report.findings.len() == self.of(node).count(), "{node} says more: {:?}", report.ids());
            let is_critical = report.findings.iter().any(|finding| finding.severity == "critical");
            let verdict = if is_critical { "failing" } else { "degraded" };
            ensure!(report.verdict == verdict, "{node} is {}, not {verdict}", report.verdict);
        }
        Ok(())
    }

    pub fn check_others(&self, reports: &Reports) -> Result<()> {
        for (node, report) in reports.iter().filter(|(node, _)| !self.concerns(node)) {
            let is_allowed = report.findings.iter().all(|finding| self.allows(node, finding));
            // From afar, a full queue is both slow and lossy.
            let is_lossy = report.findings.iter().any(|finding| finding.id == "packet-loss");
            let faults = report.findings.iter().filter(|finding| !(is_lossy && finding.id == "path-slow")).count();
            ensure!(is_allowed && faults <= 1, "{node} says {:#?}", report.findings);
            if let Others::MustName(culprit) = self.others {
                ensure!(!report.findings.is_empty(), "{node} does not name {culprit}");
            }
        }
        Ok(())
    }
}
