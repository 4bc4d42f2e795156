//! The agent: looks, diagnoses and publishes, round after round.

mod canary_link;
mod ledger;
mod observer;
mod pace;
mod runner;
#[allow(dead_code)]
mod store;
#[cfg(test)]
mod tests;
mod timeline;

use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep_until;

use crate::config::Settings;
use crate::model::{Finding, Report, Snapshot, Status, TimelineKind};
use crate::probes::responder::Responder;
use crate::sinks::http::{self as server, ReportCache, Server};
use crate::{clock, diagnose, listen, sinks};
use ledger::Efforts;
use observer::Observer;
use pace::{Look, Pace};

/// Keeps the first verdict within a second, whatever does not answer.
const START_PATIENCE: Duration = Duration::from_millis(600);
const SINGLE_LOOK_PATIENCE: Duration = Duration::from_secs(3);
/// A suspicion that is this close to opening is looked at again without waiting for the beat.
const SOON: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Server(#[from] server::Error),
    #[error("cannot listen on {address} (the setting mesh.port): {source}")]
    Responder { address: SocketAddr, source: io::Error },
}

pub async fn run(settings: Settings) -> Result<Infallible, Error> {
    let cache = ReportCache::new(&settings);
    let server = Server::start(&settings, cache.clone())?;
    let recorder = cache.clone();
    let mut agent = Agent {
        observer: Observer::start(&settings, Box::new(move |probe, attempt| recorder.record(probe, attempt))),
        pace: Pace::new(settings.interval),
        responder: Responder::default(),
        cache,
        server,
        findings: Vec::new(),
        verdict: None,
    };
    agent.respond_on(&settings.node_addresses)?;
    tracing::info!(node = settings.node_name, port = settings.port, version = env!("CARGO_PKG_VERSION"), "started");
    agent.cache.beat();
    agent.observer.settle(START_PATIENCE).await;
    loop {
        agent.look().await;
        agent.publish();
        agent.wait().await;
    }
}

/// One thorough look, for a command. It listens nowhere and sends no Events.
pub async fn look_once(mut settings: Settings) -> Snapshot {
    settings.canary.enabled = false;
    settings.mesh.enabled = false;
    settings.api.events = false;
    let mut observer = Observer::start(&settings, Box::new(|_, _| {}));
    observer.snapshot.history.single_look = true;
    observer.settle(SINGLE_LOOK_PATIENCE).await;
    for _ in 0..2 {
        observer.look(Some(observer.round()), Efforts::default()).await;
        observer.runner.finish().await;
        observer.conclude();
        if observer.snapshot.probes.iter().all(|probe| probe.passed() || probe.id.kind.is_informational()) {
            break;
        }
    }
    observer.snapshot
}

struct Agent {
    observer: Observer,
    pace: Pace,
    responder: Responder,
    cache: Arc<ReportCache>,
    server: Server,
    findings: Vec<Finding>,
    verdict: Option<Status>,
}

impl Agent {
    async fn look(&mut self) {
        let (on_the_beat, asked) = self.pace.begin();
        let round = match asked {
            _ if on_the_beat => Some(self.observer.next_round()),
            Some(Look::Confirm) => Some(self.observer.round()),
            _ => None,
        };
        let at_least = if asked == Some(Look::Confirm) { Efforts::THOROUGH } else { Efforts::default() };
        self.observer.look(round, at_least).await;
    }

    fn publish(&mut self) {
        let mut diagnosis = diagnose::examine(&self.observer.snapshot);
        if diagnosis.next_opening.is_some_and(|left| left <= SOON) {
            self.pace.ask(Look::Confirm);
        }
        self.observer.runner.ledger.forget_losses(&diagnosis.accounted_for);
        self.responder.admit_fault(diagnosis.at_fault);
        self.observer.want_pod_list(diagnosis.wants_pod_list);
        self.observer.snapshot.history.onsets = diagnosis.onsets;
        self.announce(&diagnosis.report);
        diagnosis.report.timeline.clone_from(&self.observer.snapshot.history.timeline);
        self.cache.publish(self.observer.share(), diagnosis.report);

        let addresses = self.observer.snapshot.own_node().map(|node| node.addresses.clone()).unwrap_or_default();
        self.server.listen_on(&addresses);
        if let Err(error) = self.respond_on(&addresses) {
            tracing::debug!(%error);
        }
    }

    /// Tells the log, the timeline and the Node's Events what has opened and closed.
    fn announce(&mut self, report: &Report) {
        let closed = timeline::difference(&self.findings, &report.findings).map(|finding| (finding, false));
        let opened = timeline::difference(&report.findings, &self.findings).map(|finding| (finding, true));
        for (finding, is_open) in closed.chain(opened) {
            let (id, subject) = (finding.id.as_str(), sinks::plain(&finding.subject));
            let named = (!subject.is_empty()).then_some(&*subject);
            let (kind, text) = if is_open {
                tracing::warn!(id, subject = named, severity = %finding.severity, "opened: {}", sinks::plain(&finding.summary));
                (TimelineKind::Opened, format!("{id}: {}", finding.summary))
            } else {
                tracing::info!(id, subject = named, "closed");
                (TimelineKind::Closed, format!("{id} {subject}").trim_end().to_owned())
            };
            timeline::note(&mut self.observer.snapshot.history.timeline, report.time, kind, text);
            self.observer.api.report_event(finding, is_open);
        }
        if self.verdict.replace(report.verdict) != Some(report.verdict) {
            tracing::info!("the verdict is {}", report.verdict);
        }
        self.findings.clone_from(&report.findings);
    }

    fn respond_on(&mut self, addresses: &[IpAddr]) -> Result<(), Error> {
        let Some(port) = self.observer.snapshot.policy.mesh_port else { return Ok(()) };
        for address in addresses.iter().map(|ip| SocketAddr::new(*ip, port)) {
            match self.responder.listen_on(address) {
                Err(source) if !listen::family_is_missing(&source) => return Err(Error::Responder { address, source }),
                _ => {}
            }
        }
        Ok(())
    }

    async fn wait(&mut self) {
        let observer = &mut self.observer;
        loop {
            tokio::select! {
                () = sleep_until(self.pace.due()) => return,
                changes = observer.host.changed() => {
                    for (kind, text) in changes {
                        timeline::note(&mut observer.snapshot.history.timeline, clock::now(), kind, text);
                    }
                    self.pace.ask(Look::Sooner);
                }
                () = observer.api.changed() => self.pace.ask(Look::News),
                () = observer.canary.changed() => self.pace.ask(Look::News),
                changed = observer.runner.next_result() => if changed {
                    let is_trouble = observer.runner.ledger.efforts(clock::uptime()) != Efforts::default();
                    self.pace.ask(if is_trouble { Look::Confirm } else { Look::News });
                },
            }
        }
    }
}
