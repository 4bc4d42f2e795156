//! Plays one scenario, and holds every report against the four properties.
//!
//! 1. Each fault is located within the promised time, and nothing else is blamed.
//! 2. While an essential flow fails the verdict is never `healthy`, whatever warnings are open or ignored.
//! 3. Churn, restarts and unreadable sources alone open no critical finding, and close no true one.
//! 4. After mending, everything closes.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use super::cluster::ModelCluster;
use super::driver::Driver;
use super::fixture::{present, stray_pod};
use super::network::{Destination, Fault, HERE, Packets, Part, Shape};
use super::oracle::Oracle;
use super::scenario::{Disturbance, Scenario, Warning};
use crate::engine::Input;
use crate::model::*;

/// An outage may begin just after a round, and its probes must time out twice.
const NOTICED_WITHIN_MS: u64 = 15_000;
const CLOSED_WITHIN: Duration = Duration::from_secs(30);
/// Long enough for every probe to have had its turn.
const WARM_UP: Duration = Duration::from_secs(60);

type Agent = Driver<ModelCluster>;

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
    pub fn play(&mut self, scenario: &Scenario) -> Result<(), Violation> {
        let (agent, oracle) = self.0.entry((scenario.shape, scenario.ignores_warnings)).or_insert_with(|| {
            let mut cluster = ModelCluster::new(scenario.shape);
            let ignored = FindingOverride { ignore: scenario.ignores_warnings, ..FindingOverride::default() };
            cluster.sources.policy.findings = Warning::ALL.map(|one| (one.finding().into(), ignored.clone())).into();
            let mut agent = Driver::new(cluster);
            agent.run(WARM_UP);
            assert_eq!(agent.report.verdict, Status::Healthy, "{:?}: {:#?}", scenario.shape, agent.report);
            (agent, Rc::new(Oracle::new(scenario.shape)))
        });
        let judge = Judge { scenario, oracle, outage_since: None, must_stay_named: Vec::new(), was_blind: false };
        Trial { agent: agent.clone(), judge }.play()
    }
}

struct Trial<'a> {
    agent: Agent,
    judge: Judge<'a>,
}

struct Judge<'a> {
    scenario: &'a Scenario,
    oracle: &'a Oracle,
    /// When the verdict must no longer be `healthy`.
    outage_since: Option<u64>,
    must_stay_named: Vec<Fault>,
    /// Some source has been unreadable, so a fault may be placed less well.
    was_blind: bool,
}

impl Trial<'_> {
    fn play(mut self) -> Result<(), Violation> {
        let (scenario, oracle) = (self.judge.scenario, self.judge.oracle);
        self.agent.world.random.seed(scenario.luck);
        let sound = self.agent.world.sources.cluster.clone();
        if let Some(warning) = scenario.warning {
            self.cause(warning);
            self.wait(2000)?;
        }
        for (after, fault) in &scenario.faults {
            self.wait(*after)?;
            self.agent.world.faults.push(*fault);
            self.announce(*fault);
            if oracle.is_outage(&self.agent.world.faults) {
                self.judge.outage_since.get_or_insert(self.agent.clock + NOTICED_WITHIN_MS);
            }
        }
        let faults = self.agent.world.faults.clone();
        if scenario.has_new_agent {
            self.agent.forget_saved_state();
            self.agent.restart();
            self.judge.outage_since = self.judge.outage_since.map(|_| self.agent.clock);
        }
        // An agent that has never seen an outside name resolve takes the cluster for air-gapped.
        // Nor can it tell a peer that has never passed its echoes over UDP from a mesh port that is open only for TCP.
        let Shape { has_tunnel, replicas, .. } = scenario.shape;
        let stops_only_echoes = |fault: &Fault| matches!((fault.part, fault.drops), (Part::Nic(node @ 1..), Packets::Udp) if !has_tunnel && !replicas.contains(&node));
        let can_know =
            |fault: &Fault| !scenario.has_new_agent || (fault.part != Part::Upstream && !stops_only_echoes(fault));
        let felt: Vec<Fault> =
            faults.iter().copied().filter(|one| oracle.is_felt(*one, &faults) && can_know(one)).collect();
        let promised = felt.iter().map(|fault| oracle.promised_time(*fault, &faults)).max().unwrap_or_default();
        let is_outage = self.judge.outage_since.is_some();
        let is_told = |judge: &Judge, agent: &Agent| {
            felt.iter().all(|fault| judge.is_named(agent, *fault))
                && (!is_outage || agent.report.verdict == Status::Failing)
        };
        if !self.watch(promised.max(Duration::from_millis(NOTICED_WITHIN_MS * u64::from(is_outage))), is_told)? {
            return Err(violation("1: a fault is not located in time", &self.agent));
        }

        self.judge.outage_since = self.judge.outage_since.map(|since| since.min(self.agent.clock));
        self.judge.must_stay_named = felt;
        for disturbance in &scenario.disturbances {
            self.disturb(*disturbance)?;
        }

        (self.agent.world.sources.cluster.node, self.agent.world.sources.cluster.pods) = (sound.node, sound.pods);
        self.agent.world.faults.clear();
        faults.iter().for_each(|fault| self.announce(*fault));
        let is_calm = |agent: &Agent| agent.report.verdict == Status::Healthy && agent.report.ignored.is_empty();
        match is_calm(&self.agent) || self.agent.run_until(CLOSED_WITHIN, is_calm) {
            true => Ok(()),
            false => Err(violation("4: something stays open after mending", &self.agent)),
        }
    }

    /// The kernel tells of changes to its own routes and sysctls.
    fn announce(&mut self, fault: Fault) {
        if matches!(fault.part, Part::ForwardingSwitch(HERE) | Part::RouteTo(_)) {
            self.agent.tell(Input::HostChanged(Vec::new()));
        }
    }

    fn cause(&mut self, warning: Warning) {
        let families = self.agent.world.shape.families;
        let cluster = &mut self.agent.world.sources.cluster;
        match warning {
            Warning::StrayPod => present(&mut cluster.pods).push(stray_pod(families)),
            Warning::TooManyPodsAllowed => present(&mut cluster.node).as_mut().unwrap().max_pods = Some(500),
        }
        self.agent.tell(Input::ClusterChanged);
    }

    fn disturb(&mut self, disturbance: Disturbance) -> Result<(), Violation> {
        let now = self.agent.now().uptime;
        match disturbance {
            Disturbance::AgentRestarts => {
                // State is saved a few seconds after it changes.
                self.wait(4000)?;
                self.agent.restart();
            }
            Disturbance::CanaryRestarts => {
                let absent = Canary::Absent { since: now, reason: "it has left".into() };
                let canary = std::mem::replace(&mut self.agent.world.sources.canary, absent);
                self.agent.tell(Input::CanaryChanged);
                self.wait(3000)?;
                self.agent.world.sources.canary = canary;
                self.agent.tell(Input::CanaryChanged);
            }
            Disturbance::PeerAgentRestarts(node) => {
                self.agent.world.node_without_agent = Some(node);
                self.wait(4000)?;
                self.agent.world.node_without_agent = None;
            }
            Disturbance::PeerCanaryIsReplaced(node) => self.replace(Destination::Canary(node), 7000)?,
            Disturbance::ReplicaIsReplaced(node) => self.replace(Destination::Replica(node), 1500)?,
            Disturbance::Unreadable(source) => {
                (self.agent.world.unreadable, self.judge.was_blind) = (Some((source, now)), true);
                self.wait(6000)?;
                self.agent.world.unreadable = None;
            }
        }
        self.wait(2500)
    }

    /// The list of peers is read seldom, so it lags longer than a Service's endpoints do.
    fn replace(&mut self, pod: Destination, lag_ms: u64) -> Result<(), Violation> {
        self.agent.world.delete(pod);
        self.wait(lag_ms)?;
        self.agent.world.list_successor_of(pod);
        self.agent.tell(Input::ClusterChanged);
        Ok(())
    }

    fn wait(&mut self, milliseconds: u64) -> Result<(), Violation> {
        self.watch(Duration::from_millis(milliseconds), |_, _| false).map(drop)
    }

    /// Judges every report for this long, or until `is_done`. True in that case.
    fn watch(&mut self, duration: Duration, is_done: impl Fn(&Judge, &Agent) -> bool) -> Result<bool, Violation> {
        if is_done(&self.judge, &self.agent) {
            return Ok(true);
        }
        let mut broken = None;
        let has_ended = self.agent.run_until(duration, |agent| {
            broken = self.judge.broken_property(agent);
            broken.is_some() || is_done(&self.judge, agent)
        });
        broken.map_or(Ok(has_ended), |property| Err(violation(property, &self.agent)))
    }
}

impl Judge<'_> {
    fn is_named(&self, agent: &Agent, fault: Fault) -> bool {
        let breaks: Vec<&Break> = open_claims(agent).flat_map(|(_, claim)| &claim.breaks).collect();
        self.oracle.locates(&agent.world, &breaks, fault) || open_claims(agent).any(|(_, claim)| self.is_a_guess(claim))
    }

    fn is_a_guess(&self, claim: &Claim) -> bool {
        self.was_blind && claim.from_probes
    }

    fn broken_property(&self, agent: &Agent) -> Option<&'static str> {
        let is_expected = |id: &str, claim: &Claim| {
            let is_blind = id == "check-blind" && self.was_blind;
            let is_odd = self.scenario.warning.is_some_and(|warning| warning.finding() == id);
            let faults = &agent.world.faults;
            let is_shared_symptom =
                id == "dns-upstream-failing" && faults.len() > 1 && self.oracle.loses_upstream(faults);
            (is_blind || is_odd || is_shared_symptom) && claim.severity == Severity::Warning
        };
        let is_true = |claim: &Claim| {
            let shows_where = claim.path.iter().any(|hop| matches!(hop.state, HopState::Broken | HopState::Suspect));
            let is_fair = self.oracle.is_fair(&agent.world, &claim.breaks.iter().collect::<Vec<_>>());
            (is_fair && (shows_where || claim.probes.is_empty()))
                || (self.is_a_guess(claim) && !agent.world.faults.is_empty())
        };
        if open_claims(agent).any(|(id, claim)| !is_expected(id, claim) && !is_true(claim)) {
            return Some(match agent.world.faults.is_empty() {
                true => "3: a finding opens though nothing is broken",
                false => "1: something else is blamed",
            });
        }
        if agent.report.verdict == Status::Healthy && self.outage_since.is_some_and(|since| agent.clock >= since) {
            return Some("2: healthy during an outage");
        }
        self.must_stay_named.iter().any(|fault| !self.is_named(agent, *fault)).then_some("3: a true finding closes")
    }
}

fn open_claims(agent: &Agent) -> impl Iterator<Item = (&str, &Claim)> {
    let open = agent.engine.snapshot().history.onsets.iter().filter(|onset| onset.open);
    open.filter_map(|onset| Some((onset.id.as_str(), onset.claim.as_ref()?)))
}

fn violation(property: &'static str, agent: &Agent) -> Violation {
    let mut details =
        format!("{} ms after the warm-up, {}", agent.clock - WARM_UP.as_millis() as u64, agent.report.verdict);
    for (id, claim) in open_claims(agent) {
        let hops: Vec<&Hop> = claim.breaks.iter().map(|broken| &broken.hop).collect();
        details += &format!("\n  {id}: {} {hops:?}", claim.summary.text);
    }
    Violation { property, details }
}
