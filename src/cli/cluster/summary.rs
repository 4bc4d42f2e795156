//! Every node's answer, grouped by cause. `-o json` prints this, so field names are public.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Serialize;

use super::collisions;
use crate::cli::output::worse;
use crate::model::{self, Check, Finding, REPORT_SCHEMA, Report, Scope, Severity, Status};

pub enum Answer {
    Report {
        report: Box<Report>,
        restricted: bool,
    },
    Missing(String),
    Silent(String),
    /// The user lacks the right to ask.
    Denied(String),
}

#[derive(Serialize)]
pub struct Summary {
    schema: u32,
    pub verdict: Status,
    /// Worst and widest first.
    pub causes: Vec<Cause>,
    pub nodes: Vec<Node>,
}

#[derive(Serialize)]
pub struct Cause {
    pub id: String,
    pub severity: Severity,
    scope: Scope,
    pub since: Timestamp,
    pub nodes: BTreeSet<String>,
    pub subjects: BTreeSet<String>,
    /// The worst and earliest of its findings, and that one's node.
    #[serde(skip)]
    pub example: (String, Finding),
}

#[derive(Serialize)]
pub struct Node {
    pub node: String,
    pub verdict: Status,
    pub agent: AgentState,
    /// Why there is no report.
    pub reason: Option<String>,
    checks: BTreeMap<Check, Status>,
    pub findings: Vec<Finding>,
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum AgentState {
    Answered,
    /// It answered, but without evidence.
    Restricted,
    Missing,
    Silent,
    Denied,
}

impl Summary {
    /// `facts` is what is known of the Nodes, which may be more nodes than were asked, or none.
    pub fn of(answers: BTreeMap<String, Answer>, facts: &[model::Node]) -> Self {
        let collisions = collisions::findings(facts, &answers);
        let nodes: Vec<_> = answers.into_iter().map(|(name, answer)| Node::of(name, answer)).collect();
        let verdict = nodes.iter().map(|node| node.verdict).reduce(worse).unwrap_or(Status::Unknown);
        Self { schema: REPORT_SCHEMA, verdict, causes: Vec::new(), nodes }.with(collisions)
    }

    /// Adds, by node, what only a view of the whole cluster shows.
    fn with(mut self, mut findings: BTreeMap<String, Vec<Finding>>) -> Self {
        for node in &mut self.nodes {
            for finding in findings.remove(&node.node).unwrap_or_default() {
                let status = if finding.severity == Severity::Critical { Status::Failing } else { Status::Degraded };
                (node.verdict, self.verdict) = (worse(node.verdict, status), worse(self.verdict, status));
                for check in &finding.checks {
                    node.checks.entry(*check).and_modify(|known| *known = worse(*known, status));
                }
                node.findings.push(finding);
            }
            node.findings.sort_by_key(|finding| finding.severity);
        }
        Self { causes: causes(&self.nodes), ..self }
    }
}

impl Node {
    fn of(node: String, answer: Answer) -> Self {
        let (agent, reason, report) = match answer {
            Answer::Report { report, restricted: false } => (AgentState::Answered, None, *report),
            Answer::Report { report, restricted: true } => (AgentState::Restricted, None, *report),
            Answer::Missing(reason) => (AgentState::Missing, Some(reason), Report::default()),
            Answer::Silent(reason) => (AgentState::Silent, Some(reason), Report::default()),
            Answer::Denied(reason) => (AgentState::Denied, Some(reason), Report::default()),
        };
        let Report { verdict, checks, findings, notes, .. } = report;
        let applies = |check: Check| checks.get(&check) != Some(&Status::NotApplicable);
        let notes = notes.into_iter().filter(|note| note.check.is_none_or(applies)).map(|note| note.text).collect();
        Self { node, verdict, agent, reason, checks, findings, notes }
    }
}

fn causes(nodes: &[Node]) -> Vec<Cause> {
    let mut findings: Vec<_> =
        nodes.iter().flat_map(|node| node.findings.iter().map(|finding| (&node.node, finding))).collect();
    findings.sort_by_key(|(_, finding)| (finding.severity, finding.since));
    let mut by_id = BTreeMap::new();
    for (node, finding) in findings {
        let cause = by_id.entry(&finding.id).or_insert_with(|| Cause {
            id: finding.id.clone(),
            severity: finding.severity,
            scope: finding.scope,
            since: finding.since,
            nodes: BTreeSet::new(),
            subjects: BTreeSet::new(),
            example: (node.clone(), finding.clone()),
        });
        cause.since = cause.since.min(finding.since);
        cause.nodes.insert(node.clone());
        cause.subjects.extend(Some(finding.subject.clone()).filter(|subject| !subject.is_empty()));
    }
    // What a node suffers from another node comes after that node's own fault, however many suffer it.
    let names: BTreeSet<_> = nodes.iter().map(|node| &node.node).collect();
    let blames_a_node = |cause: &Cause| cause.subjects.iter().any(|subject| names.contains(subject));
    let mut causes: Vec<_> = by_id.into_values().collect();
    causes.sort_by_key(|cause| (cause.severity, blames_a_node(cause), Reverse(cause.nodes.len())));
    causes
}
