//! Plays one scenario, has every report judged, and keeps the deadlines.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use nodenet_core::engine::Input;
use nodenet_core::model::*;
use nodenet_sim::driver::Driver;
use nodenet_sim::fixture::{present, stray_pod};

use super::blame::is_marked;
use super::cluster::ModelCluster;
use super::degraded;
use super::judge::*;
use super::network::{Destination, Fault, HERE, Packets, Part, Shape};
use super::oracle::Oracle;
use super::scenario::{Disturbance, Scenario, Story, Warning};
use super::wrong_engines::{Past, WrongEngine};

/// An outage may begin just after a round, and its probes must time out twice.
const NOTICED_WITHIN_MS: u64 = 15_000;
const CLOSED_WITHIN: Duration = Duration::from_secs(30);
/// Two rounds: one to read the sources again, and one to confirm what they show.
const SEES_AGAIN_WITHIN: Duration = Duration::from_secs(12);
/// Long enough for the probes that are under way to time out.
const UNDER_WAY_MS: u64 = 3000;
/// That, and another round.
const STAYS_CALM_MS: u64 = UNDER_WAY_MS + 5000;
/// Long enough for every probe to have had its turn.
const WARM_UP: Duration = Duration::from_secs(60);

pub type Agent = Driver<ModelCluster>;

/// The property that did not hold, and how.
#[derive(Debug)]
pub struct Violation {
    pub property: &'static str,
    pub details: String,
}

/// Agents that have been running for a while, one for each sort of cluster, to be copied.
#[derive(Default)]
pub struct Trials(BTreeMap<(Shape, bool), (Agent, Rc<Oracle>)>);

impl Trials {
    pub fn play(&mut self, story: &Story, wrong: Option<WrongEngine>) -> Result<(), Violation> {
        let observer = Observer { wrong: wrong.map(|wrong| (wrong, Past::default())), ..Observer::default() };
        match story {
            Story::Broken(scenario) => {
                let (agent, oracle) = self.warm(scenario.shape, scenario.ignores_warnings);
                Trial { scenario, agent: agent.clone(), judge: Judge::new(oracle, scenario.warning), observer }.play()
            }
            Story::Degraded(scenario) => {
                degraded::Trial { scenario, agent: self.warm(scenario.shape, false).0.clone(), observer }.play()
            }
        }
    }

    fn warm(&mut self, shape: Shape, ignores_warnings: bool) -> &(Agent, Rc<Oracle>) {
        self.0.entry((shape, ignores_warnings)).or_insert_with(|| {
            let mut cluster = ModelCluster::new(shape);
            let ignored = FindingOverride { ignore: ignores_warnings, ..FindingOverride::default() };
            cluster.sources.settings.findings = Warning::ALL.map(|one| (one.finding().into(), ignored.clone())).into();
            let mut agent = Driver::new(cluster);
            agent.run(WARM_UP);
            assert_eq!(agent.report.verdict, Status::Healthy, "{shape:?}: {:#?}", agent.report);
            (agent, Rc::new(Oracle::new(shape)))
        })
    }
}

struct Trial<'a> {
    scenario: &'a Scenario,
    agent: Agent,
    judge: Judge<'a>,
    observer: Observer,
}

/// Reads the agent's reports, or a wrong engine's version of them.
#[derive(Default)]
pub struct Observer {
    wrong: Option<(WrongEngine, Past)>,
    spoilt: Option<Report>,
}

impl Observer {
    pub fn look(&mut self, agent: &Agent) {
        self.spoilt = self.wrong.as_mut().map(|(wrong, past)| wrong.report(past, &agent.world, &agent.report));
    }

    pub fn report<'a>(&'a self, agent: &'a Agent) -> &'a Report {
        self.spoilt.as_ref().unwrap_or(&agent.report)
    }

    pub fn violation(&self, agent: &Agent, property: &'static str) -> Violation {
        let report = self.report(agent);
        let elapsed = agent.clock - WARM_UP.as_millis() as u64;
        let mut details = format!("{elapsed} ms after the warm-up, {}", report.verdict);
        for finding in report.findings.iter().chain(&report.ignored) {
            let hop = |hop: &PathHop| match hop.flows.filter(|_| is_marked(hop)) {
                Some(flows) => format!("[{}: {}, {}]", hop.name, hop.state, serde_json::json!(flows)),
                None if is_marked(hop) => format!("[{}: {}]", hop.name, hop.state),
                None => hop.name.to_string(),
            };
            let path = Vec::from_iter(finding.path.iter().map(hop)).join(" > ");
            details += &format!("\n  {} {}: {}\n    {path}", finding.severity, finding.id, finding.summary);
        }
        Violation { property, details }
    }

    fn broken_property(&self, judge: &Judge, agent: &Agent) -> Option<&'static str> {
        judge.broken_property(&agent.world, self.report(agent), agent.clock)
    }
}

impl<'a> Trial<'a> {
    fn play(mut self) -> Result<(), Violation> {
        let scenario = self.scenario;
        self.agent.world.random.seed(scenario.luck);
        let sound = self.agent.world.sources.cluster.clone();
        if let Some(warning) = scenario.warning {
            self.cause(warning)?;
            self.wait(2000)?;
        }
        for (after, fault) in &scenario.faults {
            self.wait(*after)?;
            self.agent.world.faults.push(*fault);
            self.judge.faults.push(*fault);
            self.announce(*fault)?;
            if self.judge.oracle.is_outage(&self.agent.world.faults) {
                self.judge.outage_since.get_or_insert(self.agent.clock + NOTICED_WITHIN_MS);
            }
        }
        if scenario.has_new_agent {
            self.agent.forget_saved_state();
            self.agent.restart();
            self.observer.look(&self.agent);
            self.judge.outage_since = self.judge.outage_since.map(|_| self.agent.clock);
        }
        self.settle(Duration::ZERO, NOT_LOCATED)?;
        for disturbance in &scenario.disturbances {
            self.disturb(*disturbance)?;
        }
        self.wait(scenario.mended_after)?;

        let while_mending = |violation: Violation| match violation.property {
            WRONG_PLACE | TOO_WIDE => Violation { property: WRONG_WHILE_MENDING, ..violation },
            _ => violation,
        };
        if let Some(index) = scenario.mended_first.filter(|_| scenario.faults.len() > 1) {
            self.mend(&[scenario.faults[index].1]).map_err(while_mending)?;
        }
        (self.agent.world.sources.cluster.node, self.agent.world.sources.cluster.pods) = (sound.node, sound.pods);
        self.mend(&self.agent.world.faults.clone()).map_err(while_mending)?;
        self.wait(if scenario.faults.is_empty() { 0 } else { STAYS_CALM_MS })
    }

    /// The faults that the agent must name.
    fn knowable(&self) -> Vec<Fault> {
        // An agent that has never seen an outside name resolve takes the cluster for air-gapped.
        // Nor can it tell a peer that has never passed its echoes over UDP from a mesh port that is open only for TCP.
        let Shape { has_tunnel, replicas, .. } = self.scenario.shape;
        let stops_only_echoes = |fault: &Fault| matches!((fault.part, fault.drops), (Part::Nic(node @ 1..), Packets::Udp) if !has_tunnel && !replicas.contains(&node));
        let can_know =
            |fault: &Fault| !self.scenario.has_new_agent || (fault.part != Part::Upstream && !stops_only_echoes(fault));
        let (oracle, faults) = (self.judge.oracle, &self.agent.world.faults);
        // Where each of two faults masks the other, mending one gives nothing back, but something must be said.
        let are_masked = !faults.iter().any(|one| oracle.is_felt(*one, faults));
        let is_felt = |one: Fault| if are_masked { oracle.is_felt(one, &[one]) } else { oracle.is_felt(one, faults) };
        faults.iter().copied().filter(|one| is_felt(*one) && can_know(one)).collect()
    }

    /// Waits until the report tells exactly of the faults that are there now, and from then on holds it to that.
    fn settle(&mut self, at_least: Duration, or_else: &'static str) -> Result<(), Violation> {
        let (oracle, faults, named) = (self.judge.oracle, self.agent.world.faults.clone(), self.knowable());
        let is_outage = self.judge.outage_since.is_some();
        let noticed = Duration::from_millis(NOTICED_WITHIN_MS * u64::from(is_outage));
        let promised = named.iter().map(|fault| oracle.promised_time(*fault, &faults)).chain([noticed, at_least]).max();
        let is_all_mended = faults.is_empty() && or_else == STAYS_OPEN;
        let warning = self.judge.warning.filter(|_| !is_all_mended);
        let exact = Judge {
            faults,
            warning,
            must_stay_named: named,
            must_stay_failing: is_outage,
            is_settled: true,
            ..self.judge.clone()
        };
        let due = is_all_mended.then_some(Status::Healthy);
        self.reach(exact, due, promised.unwrap_or_default(), or_else)?;
        self.judge.outage_since = self.judge.outage_since.map(|since| since.min(self.agent.clock));
        Ok(())
    }

    /// Waits for a report that satisfies a stricter judge, who then takes over.
    fn reach(
        &mut self,
        stricter: Judge<'a>,
        verdict: Option<Status>,
        within: Duration,
        or_else: &'static str,
    ) -> Result<(), Violation> {
        let is_met = |observer: &Observer, agent: &Agent| {
            verdict.is_none_or(|verdict| observer.report(agent).verdict == verdict)
                && observer.broken_property(&stricter, agent).is_none()
        };
        if !self.watch(within, is_met)? {
            let Violation { property, details } = self.violation(or_else);
            let lacking = self.observer.broken_property(&stricter, &self.agent).unwrap_or("the verdict");
            return Err(Violation { property, details: format!("by {lacking}; {details}") });
        }
        self.judge = stricter;
        Ok(())
    }

    /// Until their findings close, those may go on telling of the mended faults.
    fn mend(&mut self, mended: &[Fault]) -> Result<(), Violation> {
        let faults = &mut self.agent.world.faults;
        faults.retain(|fault| !mended.contains(fault));
        self.judge.outage_since = self.judge.outage_since.filter(|_| self.judge.oracle.is_outage(faults));
        let was_told = std::mem::take(&mut self.judge.must_stay_named) == mended && faults.is_empty();
        (self.judge.must_stay_failing, self.judge.is_settled) = (false, false);
        mended.iter().try_for_each(|fault| self.announce(*fault))?;
        // Otherwise the probes that are under way may bring the first word of a mended fault.
        let under_way = if was_told { 0 } else { UNDER_WAY_MS };
        self.wait(under_way)?;
        self.settle(CLOSED_WITHIN - Duration::from_millis(under_way), STAYS_OPEN)
    }

    /// The kernel tells of changes to its own routes and sysctls.
    fn announce(&mut self, fault: Fault) -> Result<(), Violation> {
        match fault.part {
            Part::ForwardingSwitch(HERE) | Part::RouteTo(_) => self.tell(Input::HostChanged(Vec::new())),
            _ => Ok(()),
        }
    }

    fn tell(&mut self, input: Input) -> Result<(), Violation> {
        if !self.agent.tell(input) {
            return Ok(());
        }
        self.observer.look(&self.agent);
        self.observer.broken_property(&self.judge, &self.agent).map_or(Ok(()), |broken| Err(self.violation(broken)))
    }

    fn cause(&mut self, warning: Warning) -> Result<(), Violation> {
        let families = self.agent.world.shape.families;
        let cluster = &mut self.agent.world.sources.cluster;
        match warning {
            Warning::StrayPod => present(&mut cluster.pods).push(stray_pod(families)),
            Warning::TooManyPodsAllowed => present(&mut cluster.node).as_mut().unwrap().max_pods = Some(500),
        }
        self.tell(Input::ClusterChanged)
    }

    fn disturb(&mut self, disturbance: Disturbance) -> Result<(), Violation> {
        let (now, exact) = (self.agent.now().uptime, self.judge.clone());
        // A probe that cannot be sent clears no hop.
        self.judge.is_settled = false;
        match disturbance {
            Disturbance::AgentRestarts => {
                // State is saved a few seconds after it changes.
                self.wait(4000)?;
                self.agent.restart();
            }
            Disturbance::CanaryRestarts => {
                let absent = Canary::Absent { since: now, reason: "it has left".into(), other_version: false };
                let canary = std::mem::replace(&mut self.agent.world.sources.canary, absent);
                self.tell(Input::CanaryChanged)?;
                self.wait(3000)?;
                self.agent.world.sources.canary = canary;
                self.tell(Input::CanaryChanged)?;
            }
            Disturbance::PeerAgentRestarts(node) => {
                self.agent.world.node_without_agent = Some(node);
                self.wait(4000)?;
                self.agent.world.node_without_agent = None;
            }
            Disturbance::PeerCanaryIsReplaced(node) => self.replace(Destination::Canary(node), 7000)?,
            Disturbance::ReplicaIsReplaced(node) => self.replace(Destination::Replica(node), 1500)?,
            Disturbance::Unreadable(source) => {
                (self.agent.world.unreadable, self.judge.is_blind) = (Some((source, now)), true);
                self.wait(6000)?;
                self.agent.world.unreadable = None;
            }
        }
        self.wait(2500)?;
        let or_else = if self.judge.is_blind { STAYS_BLIND } else { TOO_WIDE };
        self.reach(exact, None, SEES_AGAIN_WITHIN, or_else)
    }

    /// The list of peers is read seldom, so it lags longer than a Service's endpoints do.
    fn replace(&mut self, pod: Destination, lag_ms: u64) -> Result<(), Violation> {
        self.agent.world.delete(pod);
        self.wait(lag_ms)?;
        self.agent.world.list_successor_of(pod);
        self.tell(Input::ClusterChanged)
    }

    fn wait(&mut self, milliseconds: u64) -> Result<(), Violation> {
        self.watch(Duration::from_millis(milliseconds), |_, _| false).map(drop)
    }

    /// Judges every report for this long, or until `is_done`. True in that case.
    fn watch(&mut self, duration: Duration, is_done: impl Fn(&Observer, &Agent) -> bool) -> Result<bool, Violation> {
        if is_done(&self.observer, &self.agent) {
            return Ok(true);
        }
        let mut broken = None;
        let has_ended = self.agent.run_until(duration, |agent| {
            self.observer.look(agent);
            broken = self.observer.broken_property(&self.judge, agent);
            broken.is_some() || is_done(&self.observer, agent)
        });
        broken.map_or(Ok(has_ended), |property| Err(self.violation(property)))
    }

    fn violation(&self, property: &'static str) -> Violation {
        self.observer.violation(&self.agent, property)
    }
}
