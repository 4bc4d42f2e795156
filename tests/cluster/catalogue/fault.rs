//! One fault: how to cause and mend it, and the trial that times the agents on it.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::expectation::{Expectation, Expected, Others, Reports};
use super::named_rules::{INSPECTOR_ON, Rules};
use super::recording;
use super::repairs::Repair;
use super::scoreboard::{self, FaultRow};
use super::step::{self, CNI_CONFIG, Step, sh};
use crate::harness::{Lab, PATIENCE, Shape, Test, eventually, shape, throughout};

/// Longer than a round, so that every node has looked again, and a late second cause would show.
const LINGER: Duration = Duration::from_secs(6);

/// The seconds within which a fault that needs no rate or grace period should be named.
pub const USUAL_BOUND: u64 = 15;

pub struct Fault {
    pub name: &'static str,
    shape: &'static Shape,
    quick: bool,
    bound: u64,
    expectation: Expectation,
    rules: Rules,
    values: &'static str,
    before: Vec<Step>,
    cause: Vec<Step>,
    confirm: Vec<Step>,
    mend: Vec<Step>,
    after: Vec<Step>,
}

pub fn fault(name: &'static str, expected: Expected) -> Fault {
    Fault {
        name,
        shape: &shape::STANDARD,
        quick: false,
        bound: USUAL_BOUND,
        expectation: Expectation { findings: vec![expected], ..Expectation::default() },
        rules: Rules::default(),
        values: "",
        before: Vec::new(),
        cause: Vec::new(),
        confirm: Vec::new(),
        mend: Vec::new(),
        after: Vec::new(),
    }
}

impl Fault {
    pub fn shape(self, shape: &'static Shape) -> Self {
        Self { shape, ..self }
    }

    /// Part of `make test`, and not only of the scoreboard.
    pub fn quick(self) -> Self {
        Self { quick: true, ..self }
    }

    /// For a finding that needs a rate or a grace period.
    pub fn bound(self, seconds: u64) -> Self {
        Self { bound: seconds, ..self }
    }

    pub fn and(mut self, expected: Expected) -> Self {
        self.expectation.findings.push(expected);
        self
    }

    pub fn others(mut self, others: Others) -> Self {
        self.expectation.others = others;
        self
    }

    pub fn on_the_way(mut self, ids: &'static [&'static str]) -> Self {
        self.expectation.on_the_way = ids;
        self
    }

    /// Sets the stage; the cluster must be healthy again afterwards.
    pub fn before(mut self, step: Step) -> Self {
        self.before.push(step);
        self
    }

    /// The clock starts when the last of these returns.
    pub fn cause(mut self, step: Step) -> Self {
        self.cause.push(step);
        self
    }

    /// A further check, made while the fault is named.
    pub fn confirm(mut self, step: Step) -> Self {
        self.confirm.push(step);
        self
    }

    pub fn mend(mut self, step: Step) -> Self {
        self.mend.push(step);
        self
    }

    pub fn after(mut self, step: Step) -> Self {
        self.after.push(step);
        self
    }

    pub fn shell(self, node: &'static str, cause: impl Into<String>, mend: impl Into<String>) -> Self {
        self.cause(sh(node, cause)).mend(sh(node, mend))
    }

    pub fn sysctl_off(self, node: &'static str, key: &str) -> Self {
        self.shell(node, format!("sysctl -w {key}=0"), format!("sysctl -w {key}=1"))
    }

    /// A slow wire, as `tests/lab/cluster delay` takes it: `w2 300` adds 300 ms to w2's round trips.
    pub fn delay(self, words: &str) -> Self {
        self.cause(step::cluster(format!("delay {words}"))).mend(step::cluster("delay off"))
    }

    /// nftables rules, separated by semicolons, in a table of their own.
    pub fn firewall(mut self, node: &'static str, hook: &str, rules: &str) -> Self {
        match node {
            "switch" => self.rules.is_beyond_the_nodes = true,
            _ => self = self.by_rule(node, &format!("inet fault_{hook} fault"), "drop|reject"),
        }
        let table = format!("table inet fault_{hook}");
        let chain = format!("chain fault {{ type filter hook {hook} priority -10; {rules}; }}");
        self.shell(node, format!(r#"nft "{table} {{ {chain}; }}""#), format!("nft delete {table}"))
    }

    /// The rule that the inspector must name: where it is, and a piece of its text, or several between `|`.
    pub fn by_rule(mut self, node: &'static str, place: &str, piece: &'static str) -> Self {
        self.rules.planted.push((node, place.into(), piece));
        self
    }

    /// Its rules drop only large packets or other programs', which the inspector does not trace.
    pub fn sparing_the_probes(self) -> Self {
        Self { rules: Rules::default(), ..self }
    }

    /// With the inspector on, as `LAB_INSPECTOR` has it for every case.
    pub fn inspected(self) -> Self {
        Self { values: INSPECTOR_ON, ..self }
    }

    /// Rewrites the CNI config with a jq filter.
    pub fn cni_config(self, node: &'static str, filter: &str) -> Self {
        let edit = format!("jq '{filter}' /run/kept >{CNI_CONFIG}.new; mv {CNI_CONFIG}.new {CNI_CONFIG}");
        self.shell(node, format!("cp {CNI_CONFIG} /run/kept; {edit}"), format!("cp /run/kept {CNI_CONFIG}"))
    }

    pub fn into_test(self) -> Test {
        let (quick, values) = (self.quick, self.values);
        let test = Test::new(&format!("catalogue::{}", self.name), self.shape, move |lab| self.run(lab)).values(values);
        if quick { test } else { test.slow() }
    }

    fn run(&self, lab: &Lab) -> Result<()> {
        let mut row = FaultRow { bound: self.bound, ..FaultRow::default() };
        let outcome = self.keeping_evidence(lab, self.break_and_mend(lab, &mut row));
        let tidied = step::run_all(lab, &self.after);
        row.right = outcome.is_ok();
        print!("{} ", row.times());
        scoreboard::save(self.name, &row)?;
        outcome.and(tidied)
    }

    /// The agents' view is worth most before anything is mended.
    fn keeping_evidence(&self, lab: &Lab, outcome: Result<()>) -> Result<()> {
        outcome.inspect_err(|error| lab.save_evidence(&format!("{}::catalogue::{}", self.shape.name, self.name), error))
    }

    fn break_and_mend(&self, lab: &Lab, row: &mut FaultRow) -> Result<()> {
        step::run(lab, &self.before)?;
        lab.wait_settled()?;
        let named = self.keeping_evidence(lab, step::run(lab, &self.cause).and_then(|()| self.watch(lab, row)));
        let cleared = match Repair::of(self.name).filter(|_| named.is_ok()) {
            Some(repair) => self.follow_runbook(lab, repair, row),
            None => step::run_all(lab, &self.mend).and_then(|()| self.clears(lab, row)),
        };
        named.and(cleared)
    }

    /// The runbook's commands alone must clear the finding. The fault's own mending then only tidies up.
    fn follow_runbook(&self, lab: &Lab, repair: &Repair, row: &mut FaultRow) -> Result<()> {
        let repaired = self.keeping_evidence(lab, repair.run(lab).and_then(|()| self.clears(lab, row)));
        row.by_runbook = repaired.is_ok();
        let mended = if repair.is_complete && repaired.is_ok() { Ok(()) } else { step::run_all(lab, &self.mend) };
        let taken_back = repair.take_back(lab);
        repaired.with_context(|| format!("the repair in {}.md", repair.runbook)).and(mended).and(taken_back)
    }

    fn clears(&self, lab: &Lab, row: &mut FaultRow) -> Result<()> {
        let start = Instant::now();
        eventually("the finding clears", self.deadline(), || lab.check_healthy())?;
        row.cleared = Some(start.elapsed().as_secs_f64());
        Ok(())
    }

    fn deadline(&self) -> Duration {
        Duration::from_secs(self.bound * 3).min(PATIENCE + Duration::from_secs(self.bound))
    }

    fn watch(&self, lab: &Lab, row: &mut FaultRow) -> Result<()> {
        let start = Instant::now();
        let expectation = &self.expectation;
        let mut first_wrong = Ok(());
        let mut look = || {
            let reports = lab.nodes().into_iter().map(|node| Ok((node.clone(), lab.report(&node)?)));
            let reports: Reports = reports.collect::<Result<_>>()?;
            if first_wrong.is_ok() {
                let right = expectation.check_none_wrong(&reports).and_then(|()| self.rules.check_none_wrong(&reports));
                first_wrong = self.keeping_evidence(lab, right);
            }
            anyhow::Ok(reports)
        };
        eventually("the cause is named", self.deadline(), || {
            let reports = look()?;
            let report = reports.iter().find(|(node, _)| expectation.concerns(node));
            row.given = report.map(|(_, report)| report.ids().join(", ")).unwrap_or_default();
            expectation.check_named(&reports)
        })?;
        row.named = Some(start.elapsed().as_secs_f64());
        if let Some(took) = self.rules.wait(lab, &mut look)? {
            print!("traced {:.1} s later, ", took.as_secs_f64());
        }
        throughout("the cause stays named", LINGER, || expectation.check_named(&look()?))?;
        eventually("the other nodes agree", self.deadline(), || expectation.check_others(&look()?))?;
        first_wrong?;
        step::run(lab, &self.confirm)?;

        let (at_fault, others): (Vec<_>, Vec<_>) = lab.nodes().into_iter().partition(|node| expectation.concerns(node));
        self.check_other_outputs(lab, &at_fault[0])?;
        let witness = others.first().filter(|_| matches!(expectation.others, Others::MustName(_)));
        recording::replay(lab, self.name, [&at_fault[0]].into_iter().chain(witness))
    }

    fn check_other_outputs(&self, lab: &Lab, node: &str) -> Result<()> {
        let report = lab.report(node)?;
        let id = report.ids().first().copied().unwrap_or("a finding");
        let (status, text) = lab.get(node, "/healthz")?;
        let expected = if report.verdict == "failing" { 503 } else { 200 };
        ensure!(status == expected && text.contains(id), "/healthz gives {status} for {id}: {text}");
        let (_, metrics) = lab.get(node, "/metrics")?;
        let is_active = |line: &str| line.starts_with("nodenet_finding{") && line.contains(&format!("id=\"{id}\""));
        ensure!(metrics.lines().any(is_active), "/metrics lacks {id}");
        ensure!(lab.get(node, "/livez")?.0 == 200, "a broken network must not restart the agent");
        Ok(())
    }
}
