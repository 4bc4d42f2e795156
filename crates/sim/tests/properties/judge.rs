//! Holds one report against the four properties of outages. It sees what a user sees, and no more.
//!
//! 1. Each fault is located within the promised time, and nothing else is blamed.
//! 2. While an essential flow fails the verdict is never `healthy`, whatever warnings are open or ignored.
//! 3. Churn, restarts and unreadable sources alone open no finding but `check-blind`, and close no true one.
//! 4. After mending, what was said of the fault closes and stays closed, and nothing else is blamed meanwhile.

use nodenet_core::model::{Finding, HopState, Report, Severity, Status};

use super::blame::{Blame, beside_its_path, blames, family_of_its_path};
use super::cluster::ModelCluster;
use super::network::{Fault, Part};
use super::oracle::Oracle;
use super::scenario::Warning;

pub const NOT_LOCATED: &str = "1: a fault is not located in time";
pub const WRONG_PLACE: &str = "1: something else is blamed";
pub const TOO_WIDE: &str = "1: a hop is blamed that such packets get past";
pub const FALSE_GREEN: &str = "2: healthy during an outage";
pub const WRONG_VERDICT: &str = "2: the verdict does not follow from the findings";
pub const FALSE_ALARM: &str = "3: a finding is open though nothing is broken";
pub const CLOSES_EARLY: &str = "3: a true finding closes";
pub const PLAYED_DOWN: &str = "3: an outage goes on, and the verdict is no longer failing";
pub const STAYS_BLIND: &str = "3: the report stays vague after the sources are back";
pub const STAYS_OPEN: &str = "4: something stays open after mending";
pub const WRONG_WHILE_MENDING: &str = "4: something else is blamed while mending";

#[derive(Clone)]
pub struct Judge<'a> {
    pub oracle: &'a Oracle,
    pub warning: Option<Warning>,
    /// The faults that a finding may tell of: those that are there, and those whose findings have yet to close.
    pub faults: Vec<Fault>,
    pub must_stay_named: Vec<Fault>,
    /// When the verdict must no longer be `healthy`.
    pub outage_since: Option<u64>,
    pub must_stay_failing: bool,
    /// A source is unreadable or was a moment ago, so a fault may be placed less well.
    pub is_blind: bool,
    /// The probes have had the time to clear every hop that they can.
    pub is_settled: bool,
}

impl<'a> Judge<'a> {
    pub fn new(oracle: &'a Oracle, warning: Option<Warning>) -> Self {
        let (faults, must_stay_named) = (Vec::new(), Vec::new());
        Self {
            oracle,
            warning,
            faults,
            must_stay_named,
            outage_since: None,
            must_stay_failing: false,
            is_blind: false,
            is_settled: false,
        }
    }

    pub fn broken_property(&self, cluster: &ModelCluster, report: &Report, clock: u64) -> Option<&'static str> {
        let findings = || report.findings.iter().chain(&report.ignored);
        let mut said: Vec<Blame> = Vec::new();
        for finding in findings().filter(|finding| !self.is_expected(finding)) {
            let blames = blames(cluster, finding);
            if let Some(property) = self.fault_in(finding, &blames) {
                return Some(property);
            }
            said.extend(blames);
            said.extend(beside_its_path(cluster, finding).filter(|_| self.faults.len() > 1));
        }
        if report.verdict == Status::Healthy && self.outage_since.is_some_and(|since| clock >= since) {
            return Some(FALSE_GREEN);
        }
        if self.must_stay_failing && report.verdict != Status::Failing {
            return Some(PLAYED_DOWN);
        }
        let follows = match report.findings.iter().map(|finding| finding.severity).min() {
            Some(Severity::Critical) => report.verdict == Status::Failing,
            Some(Severity::Warning) => matches!(report.verdict, Status::Degraded | Status::Unknown),
            // The cause of failing probes is being confirmed, or nothing is probed from a pod.
            None if report.verdict == Status::Degraded => {
                !self.faults.is_empty() || cluster.sources.canary.pod().is_none()
            }
            None => report.verdict != Status::Failing,
        };
        if !follows {
            return Some(WRONG_VERDICT);
        }
        if findings().any(|finding| finding.id == "dns-upstream-failing") {
            said.push(Blame { parts: vec![Part::Upstream], flows: Default::default(), is_certain: false });
        }
        let is_named = |fault: &Fault| {
            (!said.is_empty() && self.oracle.locates(&self.faults, &said, *fault))
                || findings().any(|finding| self.is_a_guess(finding) || self.is_in_its_other_family(finding, *fault))
        };
        (!self.must_stay_named.iter().all(is_named)).then_some(CLOSES_EARLY)
    }

    fn is_expected(&self, finding: &Finding) -> bool {
        let is_blind = finding.id == "check-blind" && self.is_blind;
        let is_odd = self.warning.is_some_and(|warning| warning.finding() == finding.id);
        let is_shared_symptom =
            finding.id == "dns-upstream-failing" && self.faults.len() > 1 && self.oracle.loses_upstream(&self.faults);
        (is_blind || is_odd || is_shared_symptom) && finding.severity == Severity::Warning
    }

    /// Without its sources the agent has only the probes to go by.
    fn is_a_guess(&self, finding: &Finding) -> bool {
        self.is_blind && finding.path.iter().any(|hop| hop.state == HopState::Suspect)
    }

    /// A finding that has a fault in each family shows the path of only one.
    fn is_in_its_other_family(&self, finding: &Finding, fault: Fault) -> bool {
        let (Some(own), Some(shown)) = (fault.family, family_of_its_path(finding)) else { return false };
        self.faults.len() > 1 && finding.family.is_empty() && own != shown
    }

    fn fault_in(&self, finding: &Finding, blames: &[Blame]) -> Option<&'static str> {
        let (oracle, faults) = (self.oracle, &self.faults[..]);
        if faults.is_empty() {
            return Some(FALSE_ALARM);
        }
        if self.is_a_guess(finding) {
            return None;
        }
        let in_its_family = |fault: &Fault| {
            finding.family.is_empty() || fault.family.is_none_or(|family| family.label() == finding.family)
        };
        let innocent = || blames.iter().filter(|blame| !faults.iter().any(|fault| blame.parts.contains(&fault.part)));
        if !oracle.is_fair(faults, blames)
            || !faults.iter().any(in_its_family)
            || innocent().any(|blame| blame.is_certain)
        {
            return Some(WRONG_PLACE);
        }
        (self.is_settled && innocent().any(|blame| oracle.clears(faults, blame))).then_some(TOO_WIDE)
    }
}
