//! One healthy set-up, and the trial that counts the findings raised on it.

use std::collections::BTreeSet;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use jiff::Timestamp;

use super::recording;
use super::scoreboard::{self, QuietRow};
use super::step::{self, Step};
use crate::harness::{Lab, Shape, Test, shape};

/// Two rounds and their jitter: time for a finding to open.
const SETTLE: Duration = Duration::from_secs(12);

pub struct Quiet {
    pub name: &'static str,
    shape: &'static Shape,
    quick: bool,
    during: Vec<Step>,
    confirm: Vec<Step>,
    after: Vec<Step>,
}

pub fn quiet(name: &'static str) -> Quiet {
    Quiet { name, shape: &shape::STANDARD, quick: false, during: Vec::new(), confirm: Vec::new(), after: Vec::new() }
}

impl Quiet {
    pub fn shape(self, shape: &'static Shape) -> Self {
        Self { shape, ..self }
    }

    /// Part of `make test`, and not only of the scoreboard.
    pub fn quick(self) -> Self {
        Self { quick: true, ..self }
    }

    /// Done while the agents are watched.
    pub fn during(mut self, step: Step) -> Self {
        self.during.push(step);
        self
    }

    pub fn confirm(mut self, step: Step) -> Self {
        self.confirm.push(step);
        self
    }

    pub fn after(mut self, step: Step) -> Self {
        self.after.push(step);
        self
    }

    pub fn into_test(self) -> Test {
        let quick = self.quick;
        let test = Test::new(&format!("catalogue::{}", self.name), self.shape, move |lab| self.run(lab));
        if quick { test } else { test.slow() }
    }

    fn run(&self, lab: &Lab) -> Result<()> {
        let start = Instant::now();
        let (acted, raised) = self.watch(lab);
        let seconds = start.elapsed().as_secs();
        let outcome = acted.and_then(|()| {
            ensure!(raised.is_empty(), "false alarms: {raised:#?}");
            lab.wait_healthy()?;
            step::run(lab, &self.confirm)?;
            recording::replay(lab, self.name, &lab.nodes()[..1])
        });
        if let Err(error) = &outcome {
            lab.save_evidence(&self.full_name(), error);
        }
        let tidied = step::run_all(lab, &self.after);
        scoreboard::save(self.name, &QuietRow { seconds, findings: raised.len(), right: outcome.is_ok() })?;
        outcome.and(tidied)
    }

    fn full_name(&self) -> String {
        format!("{}::catalogue::{}", self.shape.name, self.name)
    }

    /// Reads the timelines, so a finding that opens and closes between two looks is counted too.
    fn watch(&self, lab: &Lab) -> (Result<()>, BTreeSet<String>) {
        let start = Timestamp::now();
        let mut raised = BTreeSet::new();
        thread::scope(|scope| {
            let actor = scope.spawn(|| step::run(lab, &self.during).map(|()| thread::sleep(SETTLE)));
            while !actor.is_finished() {
                // An agent that is being replaced does not answer.
                for (node, report) in lab.nodes().iter().filter_map(|node| Some((node, lab.report(node).ok()?))) {
                    for entry in report.rest["timeline"].as_array().into_iter().flatten() {
                        let time = entry["time"].as_str().and_then(|time| time.parse::<Timestamp>().ok());
                        if entry["kind"] == "opened" && time.is_none_or(|time| time >= start) {
                            raised.insert(format!("{node}: {entry}"));
                            lab.save_evidence(&self.full_name(), &anyhow!("false alarm on {node}: {entry}"));
                        }
                    }
                }
                thread::sleep(Duration::from_millis(500));
            }
            (actor.join().unwrap_or_else(|_| Err(anyhow!("a step panicked"))), raised)
        })
    }
}
