//! The engine's hands and eyes: reads the sources and sends the probes that it asks for.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::{BoxStream, SelectAll};
use nodenet_core::engine::{Action, Config, Engine, Input, Now, Observation, Transition};
use nodenet_core::hide::Public;
use nodenet_core::model::{Attempt, Finding, Host, ProbeId, ProbeResult, Protocol, Report, Snapshot, Uptime, Vantage};
use nodenet_core::request::Request;
use nodenet_io::clock;
use tokio::task::{self, JoinSet};
use tokio::time::{Instant, sleep, timeout};

use super::OneShot;
use super::canary_link::CanaryLink;
use super::inspector_link::InspectorLink;
use super::store::{Owner, Store};
use crate::config::Settings;
use crate::probes::responder::Visitors;
use crate::probes::{LateAnswers, Prober};
use crate::sources::api::ApiSource;
use crate::sources::cni::CniReader;
use crate::sources::host::{Clues, HostReader};

/// The kubelet replaces a token ten minutes or more before it ends, and a new CA comes beside the old one.
const TRUST_REFRESH: Duration = Duration::from_secs(60);

pub type Recorder = Box<dyn Fn(&ProbeId, &Attempt) + Send + Sync>;

pub struct Shell {
    engine: Engine,
    one_shot: Option<OneShot>,
    actions: VecDeque<Action>,
    api: ApiSource,
    host: HostReader,
    cni: CniReader,
    canary: CanaryLink,
    inspector: InspectorLink,
    /// Of the agent's own responder.
    pub visitors: Visitors,
    store: Store,
    prober: Arc<Prober>,
    trusted_at: Option<Instant>,
    probes: JoinSet<(Vec<Attempt>, LateAnswers)>,
    launched: BTreeMap<task::Id, (ProbeId, Uptime)>,
    late_answers: SelectAll<BoxStream<'static, Input>>,
    recorder: Recorder,
    pub at_fault: bool,
}

fn now() -> Now {
    Now { uptime: clock::uptime(), time: clock::now() }
}

impl Shell {
    /// With `one_shot`, it takes a single look for a command.
    pub fn start(settings: &Settings, one_shot: Option<OneShot>, recorder: Recorder) -> Self {
        let location = one_shot.as_ref().map(|it| it.location.clone());
        let login = one_shot.as_ref().and_then(|it| it.login.clone());
        let place = location.as_ref().map(|location| location.place);
        let (api, canary) = (ApiSource::start(settings, place, login), CanaryLink::start(settings));
        let cluster_ca = api.credentials().map(|credentials| credentials.ca_pem).unwrap_or_default();
        let folder = settings.data_dir.as_deref().filter(|_| one_shot.is_none());
        let mut store = Store::open(folder, Owner::new(&settings.node_name, &cluster_ca));
        let config = Config {
            node: settings.node_name.clone(),
            diagnosis: settings.for_diagnosis(),
            interval: settings.interval,
            probe_timeout: settings.probe_timeout,
            kube_proxy_port: settings.kube_proxy_port,
            responder_port: settings.mesh.port,
            one_shot: location,
            seed: fastrand::u64(..),
        };
        let inspector = settings.inspector.socket.clone().filter(|_| one_shot.is_none());
        Self {
            engine: Engine::new(now(), config, store.load().unwrap_or_default()).with_inspector(inspector.is_some()),
            inspector: InspectorLink::new(inspector),
            visitors: Visitors::default(),
            one_shot,
            actions: VecDeque::new(),
            api,
            host: HostReader::new(settings),
            cni: CniReader::new(settings),
            canary,
            store,
            prober: Arc::default(),
            trusted_at: None,
            probes: JoinSet::new(),
            launched: BTreeMap::new(),
            late_answers: SelectAll::new(),
            recorder,
            at_fault: false,
        }
    }

    /// Gives the API and the canary this long to answer, so that the first look is a whole one.
    pub async fn settle(&mut self, patience: Duration) {
        // The DNS Service is found by the nameservers that pods are given.
        let Observation { canary, host, .. } = self.observe(&BTreeSet::new()).await;
        let nameservers = Snapshot { canary, host, ..Snapshot::default() }.nameservers().to_vec();
        self.api.query(nodenet_core::model::ApiQueries { nameservers, ..Default::default() });
        let _ = timeout(patience, async { tokio::join!(self.api.settled(), self.canary.settled()) }).await;
    }

    pub fn owner(&self) -> Owner {
        self.store.owner.clone()
    }

    pub fn api(&self) -> &ApiSource {
        &self.api
    }

    pub fn snapshot(&self) -> &Snapshot {
        self.engine.snapshot()
    }

    /// Runs the engine until it publishes.
    pub async fn next_report(&mut self) -> Report {
        loop {
            let input = match self.actions.pop_front() {
                None => self.next_input().await,
                Some(Action::Read(routed)) => Input::Observed(Box::new(self.observe(&routed).await)),
                Some(Action::ReadHost(routed)) => {
                    let seen = self.engine.snapshot();
                    let host = read_host(&mut self.host, seen, &routed, Clues::of(seen)).await;
                    Input::HostObserved(Box::new(self.one_shot.iter().fold(host, |host, it| it.correct_host(host))))
                }
                Some(Action::Publish(report)) => return *report,
                Some(action) => {
                    self.perform(action);
                    continue;
                }
            };
            self.pass_on_visitors();
            self.actions.extend(self.engine.handle(now(), input));
        }
    }

    fn pass_on_visitors(&mut self) {
        if self.snapshot().inspection.is_some() {
            for (vantage, visitors) in [(Vantage::Host, &self.visitors), (Vantage::Pod, &self.canary.visitors)] {
                self.actions.extend(self.engine.handle(now(), Input::Visited(vantage, visitors.take())));
            }
        }
    }

    fn perform(&mut self, action: Action) {
        match action {
            Action::Probe(id, request) => self.launch(id, request),
            Action::Query(queries) => self.api.query(queries),
            Action::Inspect(job) => self.inspector.start(job, self.prober.clone(), self.canary.clone()),
            Action::AdmitFault(at_fault) => self.at_fault = at_fault,
            Action::Log(finding, transition) => log(&finding, transition),
            Action::WriteEvent(finding, transition) => {
                // Whoever may view the namespace `default` reads these.
                match Public::finding(&finding, self.snapshot()) {
                    Ok(public) => self.api.report_event(&public, transition != Transition::Closed),
                    Err(error) => tracing::warn!(id = finding.id, "no Event is written: {error}"),
                }
            }
            Action::Save(state) => self.store.save(&state),
            Action::Read(_) | Action::ReadHost(_) | Action::Publish(_) => {}
        }
    }

    async fn next_input(&mut self) -> Input {
        if let Some(saved) = self.store.load_late() {
            return Input::Restored(saved);
        }
        let wait = self.engine.deadline().map(|deadline| deadline.since(clock::uptime()));
        tokio::select! {
            biased;
            Some(joined) = self.probes.join_next_with_id() => match joined {
                Ok((task, (attempts, late))) => self.land(task, attempts, late),
                Err(error) => self.land(error.id(), Vec::new(), futures_util::stream::empty().boxed()),
            },
            Some(answer) = self.late_answers.next() => answer,
            Some(answer) = self.inspector.answer() => Input::Inspected(answer),
            () = sleep(wait.unwrap_or_default()), if wait.is_some() => Input::Tick,
            changes = self.host.changed() => Input::HostChanged(changes),
            () = self.api.changed() => Input::ClusterChanged,
            () = self.canary.changed() => Input::CanaryChanged,
        }
    }

    fn launch(&mut self, id: ProbeId, request: Request) {
        let task = if id.vantage != self.snapshot().own_vantage() {
            let canary = self.canary.clone();
            self.probes.spawn(async move { canary.run(request).await })
        } else {
            let prober = self.prober.clone();
            self.probes.spawn(async move { prober.run_and_listen(request).await })
        };
        self.launched.insert(task.id(), (id, clock::uptime()));
    }

    fn land(&mut self, task: task::Id, attempts: Vec<Attempt>, late: LateAnswers) -> Input {
        let Some((id, launched)) = self.launched.remove(&task) else { return Input::Tick };
        let stutters = |probe: &ProbeResult| probe.responder_stalled.is_some() && probe.id == id;
        let is_excused = self.snapshot().probes.iter().any(stutters);
        let counted = attempts.iter().filter(|attempt| attempt.failure.is_none() || !is_excused);
        counted.for_each(|attempt| (self.recorder)(&id, attempt));
        if attempts.iter().any(|attempt| attempt.failure.is_some()) {
            let id = id.clone();
            self.late_answers.push(late.map(move |answer| Input::AnsweredLate(id.clone(), launched, answer)).boxed());
        }
        Input::Probed(id, attempts)
    }

    fn refresh_trust(&mut self) {
        let is_refused = |probe: &ProbeResult| probe.id.protocol == Protocol::Https && !probe.passed();
        let is_recent = self.trusted_at.is_some_and(|at| at.elapsed() < TRUST_REFRESH);
        if is_recent
            && !self.snapshot().probes.iter().any(is_refused)
            && self.snapshot().cluster.api.stale_since.is_none()
        {
            return;
        }
        if let Some(credentials) = self.api.credentials() {
            self.prober.trust(&credentials.ca_pem, credentials.token.as_deref());
            self.canary.trust(&credentials.ca_pem);
            self.trusted_at = Some(Instant::now());
        }
    }

    async fn observe(&mut self, routed: &BTreeSet<IpAddr>) -> Observation {
        self.refresh_trust();
        let mut seen = Snapshot { cluster: self.api.cluster(), ..Snapshot::default() };
        let canary = self.canary.state(clock::uptime());
        seen.cni = self.cni.read(seen.own_node()).await;
        self.api.follow_ipam(seen.network());
        seen.cluster.ipam = self.api.records();
        let host = read_host(&mut self.host, &seen, routed, Clues::of(self.engine.snapshot())).await;
        let seen =
            Observation { cluster: seen.cluster, canary, cni: seen.cni, host, saving_trouble: self.store.note() };
        self.one_shot.iter().fold(seen, |seen, it| it.correct(seen))
    }
}

async fn read_host(reader: &mut HostReader, seen: &Snapshot, routed: &BTreeSet<IpAddr>, clues: Clues) -> Host {
    let bridge = seen.network().and_then(|network| network.bridge.as_deref());
    reader.read(bridge, seen.own_node().map_or(&[], |node| &node.addresses), routed, clues).await
}

fn log(finding: &Finding, transition: Transition) {
    let (id, subject) = (finding.id.as_str(), nodenet_render::plain(&finding.subject));
    let subject = (!subject.is_empty()).then_some(&*subject);
    match transition {
        Transition::Opened | Transition::Worsened => {
            let (evidence, next_step) = (finding.evidence.join("; "), finding.advice.to_string());
            let (evidence, next_step, summary) = (
                &*nodenet_render::plain(&evidence),
                &*nodenet_render::plain(&next_step),
                nodenet_render::plain(&finding.summary),
            );
            let verb = if transition == Transition::Opened { "opened" } else { "grew worse" };
            tracing::warn!(id, subject, severity = %finding.severity, evidence, next_step, "{verb}: {summary}");
        }
        Transition::Closed => tracing::info!(id, subject, "closed"),
    }
}
