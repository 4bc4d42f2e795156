//! Plays one scenario in which a part works badly, and holds every report against two more properties.
//!
//! 5. A degraded hop is located, as one finding, and is never reported as a block or an MTU fault.
//! 6. Noise below the floor raises nothing.

use std::collections::BTreeSet;
use std::time::Duration;

use nodenet_core::model::{Finding, Report, Status};
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::blame::blames;
use super::degradation::{Degradation, Harm};
use super::network::{Part, Shape};
use super::scenario::shapes;
use super::trial::{Agent, Observer, Violation};

pub const CALLED_AN_OUTAGE: &str = "5: a degraded hop is reported as a block, an MTU fault or another outage";
pub const MISPLACED: &str = "5: a degraded hop is looked for in the wrong place";
pub const NOT_NAMED: &str = "5: a degraded hop is not named in time";
pub const COMES_AND_GOES: &str = "5: a steady degradation does not stay one finding";
pub const NOT_CLEARED: &str = "5: a finding outlasts its degradation";
pub const NOISE_RAISES: &str = "6: noise raises a finding";

/// The findings that say how well a hop works. Any other says that it does not work at all.
const OF_DEGREE: [&str; 6] =
    ["packet-loss", "dns-lossy", "path-slow", "link-congested", "node-drops-packets", "dns-overloaded"];
/// From the first probe that meets it. A light loss may spare the few probes of a healthy node for a while.
const NAMED_WITHIN: Duration = Duration::from_secs(60);
const FIRST_MET_WITHIN: Duration = Duration::from_secs(600);
const STAYS_NAMED: Duration = Duration::from_secs(30);
const CLEARED_WITHIN: Duration = Duration::from_secs(30);
const STAYS_CALM: Duration = Duration::from_secs(15);
const NOISE_LASTS: Duration = Duration::from_secs(240);

#[derive(Debug, Clone)]
pub struct Degraded {
    pub shape: Shape,
    pub degradation: Degradation,
    /// It is below the floor.
    pub is_noise: bool,
    pub begins_after: u64,
    pub luck: u64,
}

/// What can happen in such a cluster, in groups that are equally likely, each with whether it is noise.
fn possible(shape: Shape) -> Vec<(Vec<Part>, Vec<Harm>, bool)> {
    use Harm::*;
    let replicas = || shape.replicas.iter().copied().map(Part::Replica).collect();
    let heavy = || [0.1, 0.3, 0.5, 0.7, 0.9].map(Loses).to_vec();
    vec![
        (shape.links(), vec![Loses(0.02), Loses(0.05)], false),
        (shape.links(), heavy(), false),
        (shape.ways_of_pods(), heavy(), false),
        (replicas(), heavy()[1..].to_vec(), false),
        (shape.links(), vec![Delays(60), Delays(300), Delays(1500), Delays(2500)], false),
        (shape.links(), vec![Queues(100, 0.05), Queues(300, 0.4), Queues(1200, 0.3)], false),
        (replicas(), vec![Starves(700)], false),
        (shape.links(), vec![Loses(0.001), Delays(8), Queues(10, 0.0005)], true),
        (shape.peers().map(Part::Canary).collect(), vec![Starves(300), Starves(1500)], true),
    ]
}

pub fn scenarios() -> impl Strategy<Value = Degraded> {
    let picks = [any::<Index>(), any::<Index>(), any::<Index>()];
    (shapes(), picks, select(&[None, None, Some(0), Some(1)][..]), 0..5500u64, any::<u64>().no_shrink()).prop_map(
        |(shape, [group, part, harm], family, begins_after, luck)| {
            let (parts, harms, is_noise) = group.get(&possible(shape)).clone();
            let (part, harm) = (*part.get(&parts), *harm.get(&harms));
            // A queue and a process serve both families.
            let is_apart = shape.families.len() > 1 && matches!(harm, Harm::Loses(_) | Harm::Delays(_));
            let family = family.filter(|_| is_apart).map(|index: usize| shape.families[index]);
            Degraded { shape, degradation: Degradation { part, family, harm }, is_noise, begins_after, luck }
        },
    )
}

pub struct Trial<'a> {
    pub scenario: &'a Degraded,
    pub agent: Agent,
    pub observer: Observer,
}

impl Trial<'_> {
    pub fn play(mut self) -> Result<(), Violation> {
        let Degraded { degradation, is_noise, begins_after, luck, .. } = *self.scenario;
        self.agent.world.random.seed(luck);
        self.agent.run(Duration::from_millis(begins_after));
        self.agent.world.degrade(Some(degradation));
        let is_calm = |report: &Report| report.findings.is_empty() && report.verdict == Status::Healthy;
        if is_noise {
            return self.throughout(NOISE_LASTS, NOISE_RAISES, is_calm);
        }
        self.watch(FIRST_MET_WITHIN, |agent, _| agent.world.has_suffered)?;
        self.within(NAMED_WITHIN, NOT_NAMED, |report| !report.findings.is_empty())?;
        // A symptom may come first, and a finding may take in a second family or node.
        self.watch(STAYS_CALM, |_, _| false)?;
        let said = |report: &Report| {
            BTreeSet::from_iter(report.findings.iter().map(|one| (one.id.clone(), one.subject.clone())))
        };
        // A queue that no counter shows is known by its two symptoms.
        let most = if matches!(degradation.harm, Harm::Queues(..)) { 2 } else { 1 };
        let first = said(self.observer.report(&self.agent));
        self.throughout(STAYS_NAMED, COMES_AND_GOES, |report| {
            (1..=most).contains(&first.len()) && said(report) == first
        })?;
        self.agent.world.degrade(None);
        self.within(CLEARED_WITHIN, NOT_CLEARED, is_calm)?;
        self.throughout(STAYS_CALM, NOT_CLEARED, is_calm)
    }

    fn within(
        &mut self,
        time: Duration,
        or_else: &'static str,
        holds: impl Fn(&Report) -> bool,
    ) -> Result<(), Violation> {
        if self.watch(time, |_, report| holds(report))? { Ok(()) } else { Err(self.violation(or_else)) }
    }

    fn throughout(
        &mut self,
        time: Duration,
        or_else: &'static str,
        holds: impl Fn(&Report) -> bool,
    ) -> Result<(), Violation> {
        if self.watch(time, |_, report| !holds(report))? { Err(self.violation(or_else)) } else { Ok(()) }
    }

    /// Judges every report for this long, or until `is_done`. True in that case.
    fn watch(&mut self, time: Duration, is_done: impl Fn(&Agent, &Report) -> bool) -> Result<bool, Violation> {
        let mut broken = None;
        let has_ended = self.agent.run_until(time, |agent| {
            self.observer.look(agent);
            let report = self.observer.report(agent);
            broken = report.findings.iter().find_map(|finding| self.scenario.fault_in(agent, finding));
            broken.is_some() || is_done(agent, report)
        });
        broken.map_or(Ok(has_ended), |property| Err(self.violation(property)))
    }

    fn violation(&self, property: &'static str) -> Violation {
        self.observer.violation(&self.agent, property)
    }
}

impl Degraded {
    fn fault_in(&self, agent: &Agent, finding: &Finding) -> Option<&'static str> {
        let Degradation { part, family, .. } = self.degradation;
        if self.is_noise {
            return Some(NOISE_RAISES);
        }
        if !OF_DEGREE.contains(&finding.id.as_str()) {
            return Some(CALLED_AN_OUTAGE);
        }
        let is_in_its_family =
            finding.family.is_empty() || family.is_none_or(|family| family.label() == finding.family);
        // `path-slow` judges each path by itself, and loss makes them count as slow at different times.
        let is_excused = finding.id == "path-slow" && matches!(self.degradation.harm, Harm::Queues(..));
        // Only two replicas are asked directly at a time.
        let is_out_of_view = finding.id == "dns-lossy" && self.shape.replicas.len() > 2;
        let is_located = is_excused
            || is_out_of_view
            || blames(&agent.world, finding).iter().any(|blame| blame.parts.contains(&part));
        (!is_in_its_family || !is_located).then_some(MISPLACED)
    }
}
