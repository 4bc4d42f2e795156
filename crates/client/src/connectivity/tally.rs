//! What one test has found, node by node.

use std::collections::BTreeSet;
use std::time::Duration;

use nodenet_core::model::Family;

use super::report::TestId;
use super::trial::{Outcome, Trial, Tried};

pub type Nodes = BTreeSet<String>;

#[derive(Default)]
pub struct Tally {
    /// Those on which something has passed.
    passed: Nodes,
    /// Those in which something has passed.
    pub families: BTreeSet<Family>,
    pub faults: Vec<Fault>,
    pub gaps: Vec<Gap>,
    /// Why the test has nothing to prove on this cluster.
    pub moot: Option<String>,
    /// What was measured on the way.
    pub detail: Option<String>,
    pub took: Duration,
}

pub struct Fault {
    pub nodes: Nodes,
    pub cause: String,
    /// Some of the trials that show it.
    pub witnesses: Vec<Trial>,
    /// The ids of the agents' findings that `cause` quotes.
    pub findings: BTreeSet<String>,
}

/// Nodes on which the test, or a part of it, was not seen to pass or fail.
#[derive(Clone)]
pub struct Gap {
    pub nodes: Nodes,
    pub reason: String,
    /// The test that reports what prevented it.
    pub blocker: Option<TestId>,
}

impl Tally {
    pub fn pass(&mut self, node: &str) {
        self.passed.insert(node.into());
    }

    /// Nodes with the same cause make one fault.
    pub fn fail(&mut self, node: &str, cause: String) {
        match self.faults.iter_mut().find(|fault| fault.cause == cause) {
            Some(fault) => drop(fault.nodes.insert(node.into())),
            None => self.faults.push(Fault::new([node.into()].into(), cause, Vec::new())),
        }
    }

    pub fn miss(&mut self, node: &str, reason: String, blocker: Option<TestId>) {
        match self.gaps.iter_mut().find(|gap| gap.reason == reason) {
            Some(gap) => drop(gap.nodes.insert(node.into())),
            None => self.gaps.push(Gap { nodes: [node.into()].into(), reason, blocker }),
        }
    }

    pub fn miss_all(&mut self, gaps: &[Gap]) {
        for Gap { nodes, reason, blocker } in gaps {
            nodes.iter().for_each(|node| self.miss(node, reason.clone(), *blocker));
        }
    }

    /// Takes out the failures on nodes where an earlier test's fault may be their cause.
    pub fn excuse(&mut self, tried: &mut Vec<Tried>, excuses: &[Gap]) {
        tried.retain(|it| {
            let node = &it.trial.from.node;
            let excuse = excuses.iter().find(|gap| it.failure().is_some() && gap.nodes.contains(node));
            excuse.inspect(|gap| self.miss(node, gap.reason.clone(), gap.blocker)).is_none()
        });
    }

    /// The same for faults that are recorded already. Gives the nodes that were excused.
    pub fn withdraw(&mut self, excuse: &Gap) -> Nodes {
        let nodes = &self.at_fault() & &excuse.nodes;
        self.faults.iter_mut().for_each(|fault| fault.nodes = &fault.nodes - &nodes);
        self.faults.retain(|fault| !fault.nodes.is_empty());
        self.miss_all(&[Gap { nodes: nodes.clone(), ..excuse.clone() }]);
        nodes
    }

    /// `locate` turns the failures into faults.
    pub fn record(&mut self, tried: &[Tried], locate: impl Fn(&[Tried]) -> Vec<Fault>) {
        for Tried { trial, outcome } in tried {
            match outcome {
                Outcome::Passed(_) => {
                    self.pass(&trial.from.node);
                    self.families.extend(trial.family());
                }
                Outcome::Unknown(why) => self.miss(&trial.from.node, why.clone(), None),
                Outcome::Failed(_) => {}
            }
        }
        for fault in locate(tried) {
            match self.faults.iter_mut().find(|known| known.nodes == fault.nodes) {
                Some(known) => {
                    known.cause = format!("{}; {}", known.cause, fault.cause);
                    known.witnesses.extend(fault.witnesses);
                }
                None => self.faults.push(fault),
            }
        }
    }

    pub fn at_fault(&self) -> Nodes {
        self.faults.iter().flat_map(|fault| fault.nodes.clone()).collect()
    }

    /// The nodes on which all of it has passed.
    pub fn proven(&self) -> Nodes {
        let unproven = Nodes::from_iter(self.gaps.iter().flat_map(|gap| gap.nodes.clone()).chain(self.at_fault()));
        &self.passed - &unproven
    }
}

impl Fault {
    pub fn new(nodes: Nodes, cause: String, witnesses: Vec<Trial>) -> Self {
        Self { nodes, cause, witnesses, findings: BTreeSet::new() }
    }
}

impl Gap {
    pub fn after(blocker: TestId, nodes: Nodes) -> Self {
        Self { nodes, reason: format!("{blocker} fails"), blocker: Some(blocker) }
    }
}
