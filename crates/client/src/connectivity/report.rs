//! The result, as `-o json` gives it. Field names are public.

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;

use nodenet_core::model::Family;
use nodenet_core::prose::list;
use serde::Serialize;

use super::Plan;
use super::tally::{Gap, Nodes, Tally};
use crate::output::{FAILING, UNKNOWN};

const SCHEMA: u32 = 1;
const MOST_NAMED: usize = 5;

/// In the order in which they build on each other.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum, strum::Display, strum::EnumIter,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum TestId {
    NewPod,
    PodToPod,
    LargePackets,
    NewService,
    Dns,
    NodePort,
    Kubelet,
    Policy,
    Outside,
    LongConnection,
}

impl TestId {
    pub fn crosses_nodes(self) -> bool {
        !matches!(self, Self::NewPod | Self::Dns | Self::Kubelet | Self::Outside)
    }
}

/// From good to bad. A verdict is never `Skipped`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Grade {
    Skipped,
    Passed,
    Unknown,
    Failed,
}

/// What the tests hand back.
#[derive(Default)]
pub struct Findings {
    pub tallies: BTreeMap<TestId, Tally>,
    pub families: BTreeSet<Family>,
}

#[derive(Serialize)]
pub struct TestReport {
    schema: u32,
    pub verdict: Grade,
    /// Those that were to be tested.
    pub nodes: Nodes,
    pub families: BTreeSet<Family>,
    pub tests: Vec<TestResult>,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct TestResult {
    pub id: TestId,
    pub result: Grade,
    /// Those at fault.
    pub nodes: Nodes,
    /// Why it has not passed, one line for each fault.
    pub cause: Option<String>,
    pub seconds: f64,
    /// The ids of the agents' findings that `cause` quotes.
    findings: BTreeSet<String>,
    pub passed_on: Nodes,
    /// Those in which something has passed.
    pub families: BTreeSet<Family>,
    pub untested: Vec<Untested>,
    pub detail: Option<String>,
}

#[derive(Serialize)]
pub struct Untested {
    pub nodes: Nodes,
    pub reason: String,
}

impl Grade {
    pub fn exit_code(self) -> ExitCode {
        match self {
            Self::Skipped | Self::Passed => ExitCode::SUCCESS,
            Self::Failed => FAILING.into(),
            Self::Unknown => UNKNOWN.into(),
        }
    }
}

impl TestReport {
    pub(super) fn of(plan: &Plan, Findings { mut tallies, families }: Findings) -> Self {
        let nodes = Nodes::from_iter(plan.selection.nodes.iter().map(|node| node.name.to_string()));
        let result = |id: &TestId| TestResult::of(*id, tallies.remove(id).unwrap_or_default(), plan.tests, &nodes);
        let tests = Vec::from_iter(plan.tests.iter().map(result));
        let verdict = match tests.iter().map(|test| test.result).fold(Grade::Skipped, Grade::max) {
            // That there is no policy to enforce was seen.
            Grade::Skipped if tests.iter().all(|test| test.id == TestId::Policy) => Grade::Passed,
            Grade::Skipped => Grade::Unknown,
            worst => worst,
        };
        let mut notes = plan.selection.notes.clone();
        if nodes.len() == 1 {
            notes.push("with one node, nothing was sent across nodes".into());
        }
        Self { schema: SCHEMA, verdict, nodes, families, tests, notes }
    }

    /// For a run that could not begin.
    pub fn of_nothing(tests: &BTreeSet<TestId>, why: &str) -> Self {
        let unknown = |id: &TestId| TestResult {
            cause: Some(why.into()),
            ..TestResult::of(*id, Tally::default(), tests, &Nodes::new())
        };
        let (nodes, families, notes) = Default::default();
        Self {
            schema: SCHEMA,
            verdict: Grade::Unknown,
            nodes,
            families,
            tests: tests.iter().map(unknown).collect(),
            notes,
        }
    }
}

impl TestResult {
    fn of(id: TestId, tally: Tally, chosen: &BTreeSet<TestId>, all: &Nodes) -> Self {
        // A gap is excused only by a test that this very report holds against the verdict.
        let is_open = |gap: &&Gap| gap.blocker.is_none_or(|blocker| !chosen.contains(&blocker));
        let placed = |nodes: &Nodes, what: &str| format!("{}: {what}", extent(nodes, all));
        let told = |gap: &Gap| if gap.nodes == *all { gap.reason.clone() } else { placed(&gap.nodes, &gap.reason) };
        let passed_on = tally.proven();
        let (result, lines): (_, Vec<String>) = match &tally.moot {
            _ if !tally.faults.is_empty() => {
                (Grade::Failed, tally.faults.iter().map(|fault| placed(&fault.nodes, &fault.cause)).collect())
            }
            _ if tally.gaps.iter().any(|gap| is_open(&gap)) => {
                (Grade::Unknown, tally.gaps.iter().filter(is_open).map(told).collect())
            }
            Some(why) => (Grade::Skipped, vec![why.clone()]),
            None if !passed_on.is_empty() => (Grade::Passed, Vec::new()),
            None if !tally.gaps.is_empty() => (Grade::Skipped, tally.gaps.iter().map(told).collect()),
            None => (Grade::Unknown, vec!["there was nothing to send".into()]),
        };
        Self {
            id,
            result,
            nodes: tally.at_fault(),
            cause: (!lines.is_empty()).then(|| lines.join("\n")),
            seconds: (tally.took.as_secs_f64() * 10.0).round() / 10.0,
            findings: tally.faults.into_iter().flat_map(|fault| fault.findings).collect(),
            passed_on: if tally.moot.is_some() { Nodes::new() } else { passed_on },
            untested: tally.gaps.into_iter().map(|Gap { nodes, reason, .. }| Untested { nodes, reason }).collect(),
            families: tally.families,
            detail: tally.detail,
        }
    }
}

pub fn extent(nodes: &Nodes, all: &Nodes) -> String {
    if nodes == all && all.len() > 2 { format!("all {} nodes", all.len()) } else { list(nodes, MOST_NAMED) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_not_seen_passes_only_beside_the_test_that_says_why() {
        let graded = |passes: bool, blocker, chosen: &[TestId]| {
            let mut tally = Tally::default();
            tally.miss("w1", "no pod".into(), blocker);
            if passes {
                tally.pass("w2");
            }
            TestResult::of(TestId::Dns, tally, &chosen.iter().copied().collect(), &Nodes::new()).result
        };
        assert_eq!(graded(true, Some(TestId::NewPod), &[TestId::NewPod]), Grade::Passed);
        assert_eq!(graded(false, Some(TestId::NewPod), &[TestId::NewPod]), Grade::Skipped);
        assert_eq!(graded(true, Some(TestId::NewPod), &[]), Grade::Unknown);
        assert_eq!(graded(true, None, &[TestId::NewPod]), Grade::Unknown);
    }
}
