//! The state machine that plans probes, takes in their results and decides what is reported. It does no I/O and
//! reads no clock, so the agent and the simulator drive the very same code.

mod announcer;
mod baselines;
mod census;
mod delays;
mod effort;
mod in_flight;
mod inspecting;
mod late;
mod look;
mod outages;
pub mod plan;
mod results;
mod saving;
mod schedule;
mod timeline;
mod trace_plan;
mod vetting;
mod waits;
mod worked;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Duration;

use announcer::Announcer;
pub use announcer::CLOSING_EVENT_DELAY;
use delays::Delays;
use in_flight::InFlight;
use inspecting::Inspecting;
pub use inspecting::InspectorJob;
use jiff::Timestamp;
use look::Phase;
use plan::Planned;
use results::Results;
use saving::Saver;
use schedule::{Look, Schedule};

use crate::diagnose::Measuring;
use crate::model::{
    ApiQueries, Attempt, Canary, Change, Cluster, Cni, DiagnosisSettings, Finding, Host, Inspected, Inspection,
    Location, ProbeId, Report, SNAPSHOT_FORMAT, SavedState, Snapshot, Uptime, Vantage,
};
use crate::request::Request;

#[derive(Debug, Clone, Copy)]
pub struct Now {
    pub uptime: Uptime,
    pub time: Timestamp,
}

#[derive(Debug, Clone)]
pub struct Config {
    pub node: String,
    pub diagnosis: DiagnosisSettings,
    pub interval: Duration,
    pub probe_timeout: Duration,
    pub kube_proxy_port: u16,
    pub responder_port: u16,
    /// Where a command looks from, which makes this one thorough look, published once. The agent has none.
    pub one_shot: Option<Location>,
    /// For the jitter between rounds, and for which replicas are asked first.
    pub seed: u64,
}

/// Everything that the sources show at one time.
#[derive(Debug, Clone, Default)]
pub struct Observation {
    pub cluster: Cluster,
    pub canary: Canary,
    pub cni: Cni,
    pub host: Host,
    pub saving_trouble: Option<String>,
}

#[derive(Debug)]
pub enum Input {
    /// The time of [`Engine::deadline`] has come.
    Tick,
    /// The answer to [`Action::Read`].
    Observed(Box<Observation>),
    /// The answer to [`Action::ReadHost`].
    HostObserved(Box<Host>),
    /// The answer to [`Action::Probe`]. There are no attempts if the canary went away first, or the prober was
    /// too seldom scheduled.
    Probed(ProbeId, Vec<Attempt>),
    /// A try that [`Input::Probed`] gave as timed out has been answered after all. Its probe was launched at this time.
    AnsweredLate(ProbeId, Uptime, Attempt),
    /// The kernel has announced these.
    HostChanged(Vec<Change>),
    ClusterChanged,
    /// The canary has connected, left, or said something new of itself.
    CanaryChanged,
    /// The answer to [`Action::Inspect`].
    Inspected(Inspected),
    /// The saved state, where the disk was too slow for [`Engine::new`].
    Restored(Box<SavedState>),
    /// Who has probed the canary or the agent, and when last. Only given where the inspector is on.
    Visited(Vantage, BTreeMap<IpAddr, Uptime>),
}

#[derive(Debug)]
pub enum Action {
    /// Read every source, with the routes to these addresses, and answer before any other input.
    Read(BTreeSet<IpAddr>),
    /// The same for the node's kernel alone.
    ReadHost(BTreeSet<IpAddr>),
    Probe(ProbeId, Request),
    Query(ApiQueries),
    /// No other is asked for until it is answered.
    Inspect(InspectorJob),
    /// This report is the diagnosis of [`Engine::snapshot`].
    Publish(Box<Report>),
    /// Whether the responder tells peers that the fault is on this node.
    AdmitFault(bool),
    Log(Box<Finding>, Transition),
    WriteEvent(Box<Finding>, Transition),
    Save(Box<SavedState>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Transition {
    Opened,
    /// From a warning to critical.
    Worsened,
    Closed,
}

#[derive(Clone)]
pub struct Engine {
    probe_timeout: Duration,
    snapshot: Snapshot,
    phase: Phase,
    schedule: Schedule,
    context: plan::Context,
    plan: Vec<Planned>,
    in_flight: InFlight,
    results: Results,
    delays: Delays,
    announcer: Announcer,
    saver: Saver,
    inspecting: Inspecting,
    /// The kernel has announced a change that no reading has shown yet.
    host_changed: bool,
    wants_pod_list: bool,
    measuring: Measuring,
    last_sweep: Option<Uptime>,
}

impl Engine {
    pub fn new(now: Now, config: Config, saved: SavedState) -> Self {
        let mut random = fastrand::Rng::with_seed(config.seed);
        let mut snapshot = Snapshot {
            format: SNAPSHOT_FORMAT,
            version: env!("CARGO_PKG_VERSION").into(),
            node: config.node.into(),
            settings: config.diagnosis,
            ..Snapshot::default()
        };
        snapshot.history.one_shot = config.one_shot.is_some();
        snapshot.location = config.one_shot;
        snapshot.history.starting = Some(!snapshot.mode().is_one_shot());
        let mut delays = Delays::new(config.interval, config.probe_timeout);
        let worked = saving::restore(&mut snapshot.history, &mut delays.baselines, saved, now);
        let results = Results::new(worked);
        let mut announcer = Announcer::default();
        announcer.resume(&snapshot);
        Self {
            probe_timeout: config.probe_timeout,
            announcer,
            saver: Saver::new(&snapshot.history, &results.worked, &delays.baselines),
            snapshot,
            inspecting: Inspecting::new(config.interval),
            phase: Phase::Idle,
            context: plan::Context {
                round: random.u32(..).into(),
                kube_proxy_port: config.kube_proxy_port,
                responder_port: config.responder_port,
                sweep: false,
            },
            schedule: Schedule::new(now.uptime, config.interval, random),
            plan: Vec::new(),
            in_flight: InFlight::default(),
            results,
            delays,
            host_changed: false,
            wants_pod_list: false,
            measuring: Measuring::No,
            last_sweep: None,
        }
    }

    pub fn with_inspector(mut self, is_on: bool) -> Self {
        self.snapshot.inspection = is_on.then(Inspection::default);
        self
    }

    pub fn handle(&mut self, now: Now, input: Input) -> Vec<Action> {
        let mut actions = Vec::new();
        match input {
            Input::Tick => {}
            Input::Observed(observation) => self.observed(now, *observation, &mut actions),
            Input::HostObserved(host) => self.host_observed(now, *host, &mut actions),
            Input::Probed(id, attempts) => self.probed(now, id, &attempts),
            Input::AnsweredLate(id, launched, attempt) => self.answered_late(now.uptime, &id, launched, &attempt),
            Input::HostChanged(changes) => self.kernel_changed(now, changes, &mut actions),
            Input::ClusterChanged => self.cluster_changed(now, &mut actions),
            Input::CanaryChanged => self.schedule.ask(now.uptime, Look::News),
            Input::Inspected(answer) => {
                self.inspecting.answered(&mut self.snapshot, now.uptime, answer);
                self.schedule.ask(now.uptime, Look::News);
            }
            Input::Restored(saved) => {
                self.results.recall(saving::restore(
                    &mut self.snapshot.history,
                    &mut self.delays.baselines,
                    *saved,
                    now,
                ));
                self.announcer.resume(&self.snapshot);
                self.saver = Saver::default();
                self.schedule.ask(now.uptime, Look::News);
            }
            Input::Visited(vantage, visitors) => {
                self.inspecting.visited(&self.snapshot, vantage, visitors);
                return actions;
            }
        }
        self.advance(now, &mut actions);
        actions
    }

    /// When [`Input::Tick`] is next needed. `None` while the engine waits for a reading or for probes.
    pub fn deadline(&self) -> Option<Uptime> {
        match &self.phase {
            Phase::Idle => Some(self.schedule.due()),
            Phase::Probing(run) if !self.in_flight.awaits_quick_probes() => run.grace_ends,
            Phase::Vetting(_, vetting) => Some(vetting.until),
            _ => None,
        }
    }

    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }
}
