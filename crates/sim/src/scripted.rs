//! A world in which a test says what the sources show and which probes fail. For what no model network covers.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::rc::Rc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use nodenet_core::engine::{Config, Now, Observation};
use nodenet_core::model::*;
use nodenet_core::request::Request;

use super::driver::{Driver, World, attempt};
use super::fixture::{self, present};

/// How the network treats a probe: the reason for which it fails, and in how many of every 8 tries.
type Treatment = Rc<dyn Fn(&ProbeId) -> Option<(Reason, u32)>>;

/// The milliseconds that the network adds to a try of a probe.
type Lag = Rc<dyn Fn(&ProbeId) -> u64>;

/// The answer that a probe gets in place of a quick and plain one.
type Answer = Rc<dyn Fn(&ProbeId) -> Option<Attempt>>;

#[derive(Clone)]
pub struct Script {
    /// What the sources show. Its probes and history are not used.
    pub sources: Snapshot,
    pub interval: Duration,
    /// The addresses whose pods or nodes the API says are leaving.
    pub leaving: BTreeSet<IpAddr>,
    /// Whether the API answers when it is asked about an address that fails.
    pub answers_rechecks: bool,
    /// The nodes whose agents say that the fault is theirs.
    pub admitting: Vec<&'static str>,
    /// The node whose responders are stopped again and again, and for how many milliseconds at a time.
    pub stuttering: Option<(&'static str, u64)>,
    /// The largest packet that passes, by how many full-size ones were sent that way before.
    pub size_limit: Option<fn(u32) -> u32>,
    /// How many tries each probe has sent.
    pub sent: BTreeMap<ProbeId, u32>,
    treatments: Vec<Treatment>,
    lags: Vec<Lag>,
    answers: Vec<Answer>,
    /// Each probe's tries since the last treatment was added, of which the first of every 8 are the lost ones.
    treated: BTreeMap<ProbeId, u32>,
}

impl World for Script {
    fn config(&self) -> Config {
        // Short, so that a probe that times out does not hold up the next round.
        let probe_timeout = self.interval / 5;
        Config { interval: self.interval, probe_timeout, ..fixture::config(self.sources.settings.clone()) }
    }

    fn observe(&self, _: Now, _: &BTreeSet<IpAddr>) -> Observation {
        let Snapshot { cluster, canary, cni, host, .. } = self.sources.clone();
        Observation { cluster, canary, cni, host, saving_trouble: None }
    }

    fn send(&mut self, id: &ProbeId, request: &Request) -> Vec<Attempt> {
        let loss = self.treatments.iter().rev().find_map(|treatment| treatment(id));
        let admits =
            id.vantage == Vantage::Host && id.node.as_deref().is_some_and(|node| self.admitting.contains(&node));
        let learnt = (id.kind == ProbeKind::Peer && admits).then_some(Learnt::PeerAtFault);
        *self.sent.entry(id.clone()).or_default() += request.tries;
        if let Some(answer) = self.answers.iter().rev().find_map(|answer| answer(id)) {
            return vec![answer; request.tries as usize];
        }
        let sent = self.treated.entry(id.clone()).or_default();
        let one = |_| {
            *sent += 1;
            let lost = loss.filter(|(_, of_eight)| (*sent - 1) % 8 < *of_eight);
            let mut one = attempt(lost.map_or(Ok(learnt.clone()), |(reason, _)| Err(reason)), request);
            if lost.is_none() {
                one.micros += self.lags.iter().map(|lag| lag(id) * 1000).sum::<u64>();
            }
            match one.micros > request.timeout_ms * 1000 && !request.action.listens_on() {
                true => attempt(Err(Reason::Timeout), request),
                false => one,
            }
        };
        let mut attempts: Vec<Attempt> = (0..request.tries).map(one).collect();
        for passing in attempts.iter_mut().filter(|attempt| attempt.failure.is_none()) {
            if let Some(limit) = self.size_limit.filter(|_| id.kind == ProbeKind::PeerMtu) {
                let learnt = Some(Learnt::PathMtu { tried: 1500, largest: limit(self.sent[id]) });
                *passing = Attempt { learnt, ..attempt(Err(Reason::Timeout), request) };
            }
        }
        attempts
    }

    fn holds(&self, id: &ProbeId, now: Now) -> Duration {
        let stop = self.stuttering.filter(|(node, _)| id.kind == ProbeKind::Peer && on(id, node));
        Duration::from_millis(stop.map_or(0, |(_, stop)| stop - now.uptime.0 % stop))
    }

    fn should_answer(&self, address: IpAddr) -> Option<bool> {
        self.answers_rechecks.then(|| !self.leaving.contains(&address))
    }
}

/// Node w1 of [`fixture::healthy`], with a round each second.
pub type Scripted = Driver<Script>;

impl Scripted {
    /// Its agent has not looked yet.
    pub fn healthy() -> Self {
        Self::with(|_| {})
    }

    pub fn with(change: impl FnOnce(&mut Script)) -> Self {
        let mut script = Script {
            sources: fixture::healthy(),
            interval: Duration::from_secs(1),
            leaving: BTreeSet::new(),
            answers_rechecks: true,
            admitting: Vec::new(),
            stuttering: None,
            size_limit: None,
            sent: BTreeMap::new(),
            treatments: Vec::new(),
            lags: Vec::new(),
            answers: Vec::new(),
            treated: BTreeMap::new(),
        };
        change(&mut script);
        Self::new(script)
    }

    /// Everything has worked once.
    pub fn running() -> Self {
        Self::healthy().started()
    }

    pub fn started(mut self) -> Self {
        assert_eq!(self.after(2).verdict, Status::Healthy, "{:#?}", self.report);
        self
    }

    pub fn sources(&mut self) -> &mut Snapshot {
        &mut self.world.sources
    }

    pub fn seconds_ago(&self, seconds: i64) -> Timestamp {
        self.now().time - SignedDuration::from_secs(seconds)
    }

    pub fn lease(&mut self, address: IpAddr, age_seconds: i64) {
        let modified = Some(self.seconds_ago(age_seconds).as_second());
        let leases = present(&mut self.sources().cni.leases);
        leases.push(Lease { address, modified });
        leases.sort_by_key(|lease| lease.address);
    }

    pub fn list_pods(&mut self) {
        self.sources().cluster.pods_listed_at = Some(self.now().uptime);
    }

    pub fn sysctl(&mut self, name: &str, value: i64) {
        self.sources().host.sysctls.insert(name.into(), Observed::Present(value));
    }

    pub fn own_node(&mut self) -> &mut Node {
        present(&mut self.sources().cluster.node).as_mut().unwrap()
    }

    pub fn network(&mut self) -> &mut Network {
        fixture::network(self.sources())
    }

    pub fn fail(&mut self, reason: Reason, which: impl Fn(&ProbeId) -> bool + 'static) {
        self.lose(reason, 8, which);
    }

    pub fn lose(&mut self, reason: Reason, of_eight: u32, which: impl Fn(&ProbeId) -> bool + 'static) {
        self.world.treated.clear();
        self.world.treatments.push(Rc::new(move |id| which(id).then_some((reason, of_eight))));
    }

    pub fn delay(&mut self, milliseconds: u64, which: impl Fn(&ProbeId) -> bool + 'static) {
        self.delay_by(move |id| if which(id) { milliseconds } else { 0 });
    }

    /// `milliseconds` is asked for each try.
    pub fn delay_by(&mut self, milliseconds: impl Fn(&ProbeId) -> u64 + 'static) {
        self.world.lags.push(Rc::new(milliseconds));
    }

    /// The server takes this long. An answer that tells of a failed AAAA query fails, as the prober's does.
    pub fn answer(&mut self, millis: u64, learnt: Option<Learnt>, which: impl Fn(&ProbeId) -> bool + 'static) {
        let failure = match learnt {
            Some(Learnt::AaaaFails(reason)) => Some(Failure { reason, detail: Default::default(), resolving: false }),
            _ => None,
        };
        let answer = Attempt { micros: millis * 1000, failure, learnt };
        self.world.answers.push(Rc::new(move |id| which(id).then(|| answer.clone())));
    }

    pub fn answer_with_status(&mut self, status: u16, which: impl Fn(&ProbeId) -> bool + 'static) {
        let failure = Failure { reason: Reason::Status, detail: format!("HTTP {status}").into(), resolving: false };
        let answer = Attempt { micros: 1000, failure: Some(failure), learnt: None };
        self.world.answers.push(Rc::new(move |id| which(id).then(|| answer.clone())));
    }

    pub fn mend(&mut self) {
        self.world.answers.clear();
        self.world.lags.clear();
        self.world.treatments.clear();
    }

    /// The last report within this many seconds.
    pub fn after(&mut self, seconds: u64) -> Report {
        self.run(Duration::from_secs(seconds));
        self.report.clone()
    }

    /// Every report within this many seconds.
    pub fn during(&mut self, seconds: u64) -> Vec<Report> {
        let mut reports = Vec::new();
        self.run_until(Duration::from_secs(seconds), |agent| {
            reports.push(agent.report.clone());
            false
        });
        reports
    }

    /// The ids of the findings that are suspected or open.
    pub fn raised(&self) -> Vec<&str> {
        let onsets = self.engine.snapshot().history.onsets.iter();
        onsets.filter(|onset| onset.stage.is_ongoing()).map(|onset| onset.id.as_str()).collect()
    }
}

pub fn ids(report: &Report) -> Vec<&str> {
    report.findings.iter().map(|finding| finding.id.as_str()).collect()
}

pub fn from_a_pod(id: &ProbeId) -> bool {
    id.vantage == Vantage::Pod
}

pub fn on(id: &ProbeId, node: &str) -> bool {
    id.node.as_deref() == Some(node)
}

pub fn to_cluster_ip(id: &ProbeId) -> bool {
    matches!(id.kind.traits().aim, Aim::ClusterIp | Aim::ClusterName | Aim::OutsideName)
}

/// The probes from a pod that this node has to forward.
pub fn forwarded(id: &ProbeId) -> bool {
    from_a_pod(id) && !on(id, "w1") && id.kind != ProbeKind::CanaryService
}
