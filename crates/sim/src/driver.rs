//! What the agent's shell does, with a queue of results in place of sockets and a number in place of the clock.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::net::IpAddr;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use nodenet_core::engine::{Action, Config, Engine, Input, InspectorJob, Now, Observation, Transition};
use nodenet_core::model::*;
use nodenet_core::request::{LISTEN_ON, Request};

/// The wall clock when a simulation begins.
pub const EPOCH: Timestamp = Timestamp::constant(1_767_323_045, 0);
const API_ROUND_TRIP_MS: u64 = 20;

pub trait World {
    fn config(&self) -> Config;
    fn observe(&self, now: Now, routed: &BTreeSet<IpAddr>) -> Observation;
    /// The probe is over when its slowest try is. A try that is answered after its timeout becomes a late answer.
    fn send(&mut self, id: &ProbeId, request: &Request) -> Vec<Attempt>;
    /// How long the responder sits on this echo before it answers, because it is not scheduled.
    fn holds(&self, _: &ProbeId, _: Now) -> Duration {
        Duration::ZERO
    }
    /// What the API says of the pod or node behind an address, if it can be asked.
    fn should_answer(&self, address: IpAddr) -> Option<bool>;
}

#[derive(Clone)]
enum Arrival {
    Probed(ProbeId, Vec<Attempt>),
    Late(ProbeId, Uptime, Attempt),
    Recheck,
}

#[derive(Clone)]
pub struct Driver<W> {
    pub world: W,
    pub engine: Engine,
    pub report: Report,
    pub events: Vec<(String, Transition)>,
    pub at_fault: bool,
    pub saves: usize,
    /// What the inspector has been asked, for a test to answer.
    pub jobs: Vec<InspectorJob>,
    /// As JSON, the way that it is kept on a node.
    saved: Option<String>,
    /// Milliseconds since the simulation began, and when the present agent started.
    pub clock: u64,
    started: u64,
    arrivals: BTreeMap<(u64, u64), Arrival>,
    sequence: u64,
    rechecks: BTreeMap<IpAddr, Uptime>,
}

impl<W: World> Driver<W> {
    pub fn new(world: W) -> Self {
        let engine = Engine::new(Now { uptime: Uptime(0), time: EPOCH }, world.config(), SavedState::default());
        Self {
            world,
            engine,
            report: Report::default(),
            events: Vec::new(),
            at_fault: false,
            saves: 0,
            jobs: Vec::new(),
            saved: None,
            clock: 0,
            started: 0,
            arrivals: BTreeMap::new(),
            sequence: 0,
            rechecks: BTreeMap::new(),
        }
    }

    pub fn now(&self) -> Now {
        let time = EPOCH + SignedDuration::from_secs((self.clock / 1000) as i64);
        Now { uptime: Uptime(self.clock - self.started), time }
    }

    /// A new agent takes over, with what the old one had saved.
    pub fn restart(&mut self) {
        self.started = self.clock;
        let saved = self.saved.as_deref().map(|json| serde_json::from_str(json).unwrap()).unwrap_or_default();
        self.engine = Engine::new(self.now(), self.world.config(), saved);
        (self.report, self.at_fault) = (Report::default(), false);
        self.arrivals.clear();
        self.rechecks.clear();
    }

    /// The new agent starts with nothing. The answer is the input that brings it the saved state.
    pub fn restart_on_a_slow_disk(&mut self) -> Input {
        let saved = serde_json::from_str(&self.saved.take().unwrap()).unwrap();
        self.restart();
        Input::Restored(Box::new(saved))
    }

    pub fn forget_saved_state(&mut self) {
        self.saved = None;
    }

    pub fn run(&mut self, duration: Duration) {
        self.run_until(duration, |_| false);
    }

    /// Runs for this long, or until `is_done` says so of a new report. True in that case.
    pub fn run_until(&mut self, duration: Duration, mut is_done: impl FnMut(&Self) -> bool) -> bool {
        let end = self.clock + duration.as_millis() as u64;
        loop {
            let tick = self.engine.deadline().map(|deadline| self.started + deadline.0);
            let arrival = self.arrivals.first_key_value().map(|((at, _), _)| *at);
            let next = tick.into_iter().chain(arrival).min().expect("the engine waits for nothing");
            if next > end {
                self.clock = end;
                return false;
            }
            self.clock = self.clock.max(next);
            let input = match arrival.filter(|at| *at == next).and_then(|_| self.arrivals.pop_first()) {
                Some((_, Arrival::Probed(id, attempts))) => Input::Probed(id, attempts),
                Some((_, Arrival::Late(id, launched, attempt))) => Input::AnsweredLate(id, launched, attempt),
                Some((_, Arrival::Recheck)) => Input::ClusterChanged,
                None => Input::Tick,
            };
            if self.tell(input) && is_done(self) {
                return true;
            }
        }
    }

    /// Gives the engine an input and does what it asks. True if it published.
    pub fn tell(&mut self, input: Input) -> bool {
        let now = self.now();
        let mut actions = VecDeque::from(self.engine.handle(now, input));
        let mut published = false;
        while let Some(action) = actions.pop_front() {
            match action {
                Action::Read(routed) => {
                    let observation = self.observe(&routed);
                    actions.extend(self.engine.handle(now, Input::Observed(Box::new(observation))));
                }
                Action::ReadHost(routed) => {
                    let host = self.observe(&routed).host;
                    actions.extend(self.engine.handle(now, Input::HostObserved(Box::new(host))));
                }
                Action::Probe(id, request) => self.probe(id, &request),
                Action::Query(queries) => self.recheck(&queries),
                Action::Publish(report) => (self.report, published) = (*report, true),
                Action::AdmitFault(at_fault) => self.at_fault = at_fault,
                Action::Inspect(job) => self.jobs.push(job),
                Action::Log(..) => {}
                Action::WriteEvent(finding, transition) => self.events.push((finding.id, transition)),
                Action::Save(state) => (self.saved, self.saves) = (serde_json::to_string(&state).ok(), self.saves + 1),
            }
        }
        published
    }

    fn probe(&mut self, id: ProbeId, request: &Request) {
        let now = self.now();
        let held = self.world.holds(&id, now);
        let mut attempts = self.world.send(&id, request);
        let mut takes = Duration::from_millis(1);
        for sent in &mut attempts {
            let mut waited = held + Duration::from_micros(sent.micros);
            let is_answer = sent.failure.as_ref().is_none_or(|failure| !failure.reason.is_silence());
            if is_answer && waited > request.timeout() && request.action.listens_on() {
                let is_connected = !held.is_zero() && id.protocol == Protocol::Tcp;
                let reason = if is_connected { Reason::NoReply } else { Reason::Timeout };
                let answer = std::mem::replace(sent, attempt(Err(reason), request));
                if !is_connected && waited <= request.timeout() + LISTEN_ON {
                    self.arrive(waited.as_millis() as u64 + 1, Arrival::Late(id.clone(), now.uptime, answer));
                }
                waited = request.timeout();
            }
            takes = takes.max(waited);
        }
        self.arrive(takes.as_micros().div_ceil(1000) as u64, Arrival::Probed(id, attempts));
    }

    fn arrive(&mut self, after_ms: u64, arrival: Arrival) {
        self.sequence += 1;
        self.arrivals.insert((self.clock + after_ms, self.sequence), arrival);
    }

    fn recheck(&mut self, queries: &ApiQueries) {
        let before = std::mem::take(&mut self.rechecks);
        let asked = self.now().uptime;
        let still_good = |address, since| before.get(address).copied().filter(|at| *at >= since);
        self.rechecks = queries
            .failing
            .iter()
            .map(|(address, since)| (*address, still_good(address, *since).unwrap_or(asked)))
            .collect();
        if self.rechecks.iter().any(|(address, at)| before.get(address) != Some(at)) {
            self.arrive(API_ROUND_TRIP_MS, Arrival::Recheck);
        }
    }

    fn observe(&self, routed: &BTreeSet<IpAddr>) -> Observation {
        let now = self.now();
        let mut observation = self.world.observe(now, routed);
        for (address, at) in self.rechecks.iter().filter(|(_, at)| at.0 + API_ROUND_TRIP_MS <= now.uptime.0) {
            if let Some(should_answer) = self.world.should_answer(*address) {
                observation.cluster.rechecks.insert(*address, Recheck { at: *at, should_answer, node: None });
            }
        }
        // The agent drops from a sample what turns out to be gone.
        let Cluster { dns_service, rechecks, .. } = &mut observation.cluster;
        if let Observed::Present(Some(Service { polled: true, endpoints: Observed::Present(endpoints), .. })) =
            dns_service
        {
            endpoints.retain(|endpoint| rechecks.get(&endpoint.address).is_none_or(|recheck| recheck.should_answer));
        }
        observation
    }
}

pub fn attempt(outcome: Result<Option<Learnt>, Reason>, request: &Request) -> Attempt {
    match outcome {
        Ok(learnt) => Attempt { micros: 400, failure: None, learnt },
        Err(reason) => Attempt {
            micros: if reason == Reason::Timeout { request.timeout_ms * 1000 } else { 400 },
            failure: Some(Failure { reason, detail: Default::default(), resolving: false }),
            learnt: None,
        },
    }
}
