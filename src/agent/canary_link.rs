//! The agent's end of the socket to the canary.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::future::pending;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use nodenet_core::model::{Attempt, Canary, CanaryPod, Uptime};
use nodenet_core::request::{BURST, LISTEN_ON, Request};
use nodenet_io::{clock, listen};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, sleep, timeout};

use crate::canary::wire;
use crate::canary::wire::{Reader, ToAgent, ToCanary, Writer};
use crate::config::Settings;
use crate::patience;
use crate::probes::LateAnswers;
use crate::probes::responder::Visitors;

/// A canary that is this much later than its slowest probe is frozen or starved.
const SLACK: Duration = Duration::from_secs(3);
/// Unless it has spoken within this time: then it is seldom scheduled, and gets up to `MOST_OVERDUE` more.
const SILENCE: Duration = Duration::from_secs(10);
const MOST_OVERDUE: Duration = Duration::from_secs(20);
const REBIND: Duration = Duration::from_secs(5);
const QUEUE: usize = 256;

struct Job {
    request: Request,
    done: oneshot::Sender<(Vec<Attempt>, LateAnswers)>,
}

#[derive(Clone)]
pub struct CanaryLink {
    pub visitors: Visitors,
    state: watch::Receiver<Canary>,
    jobs: mpsc::Sender<Job>,
    cluster_ca: watch::Sender<String>,
}

impl CanaryLink {
    pub fn start(settings: &Settings) -> Self {
        let reason = "the canary has not connected".into();
        let absent = Canary::Absent { since: clock::uptime(), reason, other_version: false };
        let (announce, state) = watch::channel(if settings.canary.enabled { absent } else { Canary::Disabled });
        let (jobs, queue) = mpsc::channel(QUEUE);
        let (cluster_ca, trust) = watch::channel(String::new());
        let visitors = Visitors::default();
        if settings.canary.enabled {
            let path = wire::socket_path(&settings.state_dir);
            let (uid, visitors) = (settings.canary.uid, visitors.clone());
            tokio::spawn(Listener { path, uid, visitors, announce, queue, trust }.run());
        }
        Self { visitors, state, jobs, cluster_ca }
    }

    pub fn state(&self, now: Uptime) -> Canary {
        let mut canary = self.state.borrow().clone();
        if let Canary::Connected { since, pod } = &mut canary {
            pod.age_seconds = pod.age_seconds.saturating_add(now.since(*since).as_secs());
        }
        canary
    }

    /// Cancel-safe; never resolves while the canary is off.
    pub async fn changed(&mut self) {
        if self.state.changed().await.is_err() {
            pending().await
        }
    }

    /// Resolves once a canary has been heard from, or at once while it is off.
    pub async fn settled(&mut self) {
        let _ = self.state.wait_for(|canary| !matches!(canary, Canary::Absent { other_version: false, .. })).await;
    }

    pub fn trust(&self, pem: &str) {
        if *self.cluster_ca.borrow() != pem {
            self.cluster_ca.send_replace(pem.to_owned());
        }
    }

    /// No attempts at all if the canary went away first.
    pub async fn run(&self, request: Request) -> (Vec<Attempt>, LateAnswers) {
        let (done, outcome) = oneshot::channel();
        let _ = self.jobs.send(Job { request, done }).await;
        outcome.await.unwrap_or_else(|_| (Vec::new(), stream::empty().boxed()))
    }
}

struct Listener {
    path: PathBuf,
    uid: u32,
    visitors: Visitors,
    announce: watch::Sender<Canary>,
    queue: mpsc::Receiver<Job>,
    trust: watch::Receiver<String>,
}

struct Connection {
    reader: Reader,
    writer: Writer,
    /// Each with the time by which it must have ended.
    waiting: BTreeMap<u64, (Instant, Job)>,
    /// The jobs that may still get late answers, and until when.
    listening: BTreeMap<u64, (Instant, futures_channel::mpsc::Sender<Attempt>)>,
    heard: Instant,
    next_job: u64,
}

impl Listener {
    async fn run(mut self) {
        loop {
            // The HTTP port is already ours, so no other agent is running.
            match listen::unix(&self.path) {
                Ok(socket) => self.listen(&socket).await,
                Err(error) => {
                    let path = self.path.display();
                    self.absent(format!("cannot make the socket {path} (the setting stateDir): {error}"), false);
                    sleep(REBIND).await;
                }
            }
        }
    }

    /// Returns when the socket's file has been removed, so that it is made again.
    async fn listen(&mut self, socket: &UnixListener) {
        // A canary of another version stays connected and idle, so that its end is noticed.
        let mut unused: Option<(Reader, Writer)> = None;
        while self.path.exists() {
            tokio::select! {
                Ok((stream, _)) = socket.accept() => match self.greet(stream).await {
                    Ok((Some(pod), ends)) => {
                        unused = None;
                        let Err(error) = self.serve(pod, ends).await;
                        self.lost(&error);
                    }
                    Ok((None, ends)) => {
                        unused = Some(ends);
                        self.absent("the canary is of another version; finish the upgrade".into(), true);
                    }
                    Err(error) => self.lost(&error),
                },
                Some(line) = async { Some(unused.as_mut()?.0.line().await) } => if let Err(error) = line {
                    unused = None;
                    self.lost(&error);
                },
                // With no canary to run it, a job is dropped, which tells its caller so.
                Some(_) = self.queue.recv() => {}
                () = sleep(REBIND) => {}
            }
        }
    }

    fn lost(&self, error: &io::Error) {
        self.absent(format!("the canary is not connected: {error}"), false);
    }

    fn absent(&self, reason: String, other_version: bool) {
        self.announce.send_if_modified(|canary| {
            let since = match canary {
                Canary::Absent { reason: known, .. } if *known == reason => return false,
                Canary::Absent { since, .. } => *since,
                _ => clock::uptime(),
            };
            tracing::warn!("{reason}");
            *canary = Canary::Absent { since, reason: reason.into(), other_version };
            true
        });
    }

    fn connected(&self, pod: CanaryPod) {
        if self.announce.send_replace(Canary::Connected { since: clock::uptime(), pod }).pod().is_none() {
            tracing::info!("the canary is connected");
        }
    }

    async fn greet(&self, stream: UnixStream) -> io::Result<(Option<CanaryPod>, (Reader, Writer))> {
        let uid = stream.peer_cred()?.uid();
        if uid != self.uid {
            return Err(io::Error::other(format!(
                "user {uid} was turned away; the setting canary.uid is {}",
                self.uid
            )));
        }
        let (mut reader, writer) = wire::split(stream);
        Ok((timeout(SLACK, reader.greeting()).await??, (reader, writer)))
    }

    async fn serve(&mut self, pod: CanaryPod, (reader, writer): (Reader, Writer)) -> io::Result<Infallible> {
        let (waiting, listening) = Default::default();
        let mut connection = Connection { reader, writer, waiting, listening, heard: Instant::now(), next_job: 0 };
        self.trust.mark_changed();
        self.connected(pod);
        loop {
            let deadline = connection.deadline();
            tokio::select! {
                biased;
                Ok(()) = self.trust.changed() => {
                    let cluster_ca = self.trust.borrow_and_update().clone();
                    connection.writer.send(&[ToCanary::Trust { cluster_ca }]).await?;
                }
                message = connection.reader.next() => match message? {
                    ToAgent::Hello { pod, .. } => self.connected(pod),
                    ToAgent::Done { job, attempts } => connection.finish(job, attempts),
                    ToAgent::Late { job, attempt } => connection.pass_on(job, attempt),
                    ToAgent::Busy => connection.heard = Instant::now(),
                    ToAgent::Visited { visitors } => for (ip, ago) in visitors {
                        self.visitors.note(ip, Uptime(clock::uptime().0.saturating_sub(ago)));
                    },
                },
                Some(first) = self.queue.recv() => {
                    let jobs = std::iter::once(first).chain(std::iter::from_fn(|| self.queue.try_recv().ok()));
                    let messages: Vec<ToCanary> = jobs.map(|job| connection.begin(job)).collect();
                    connection.writer.send(&messages).await?;
                }
                None = patience::by(deadline.unwrap_or_else(Instant::now), pending::<()>()), if deadline.is_some() => {
                    return Err(io::Error::other("it stopped answering"));
                }
            }
        }
    }
}

impl Connection {
    fn begin(&mut self, job: Job) -> ToCanary {
        self.next_job += 1;
        let request = job.request.clone();
        self.waiting.insert(self.next_job, (Instant::now() + crate::probes::longest(&request) + SLACK, job));
        ToCanary::Run { job: self.next_job, request }
    }

    fn deadline(&self) -> Option<Instant> {
        let due = self.waiting.values().map(|(due, _)| *due).min()?;
        Some((self.heard + SILENCE).clamp(due, due + MOST_OVERDUE))
    }

    fn finish(&mut self, job: u64, mut attempts: Vec<Attempt>) {
        self.heard = Instant::now();
        self.listening.retain(|_, (until, _)| *until > self.heard);
        attempts.truncate(BURST as usize);
        let Some((_, Job { done, .. })) = self.waiting.remove(&job) else { return };
        let has_failed = attempts.iter().any(|attempt| attempt.failure.is_some());
        let late = if has_failed { self.listen_on(job) } else { stream::empty().boxed() };
        let _ = done.send((attempts, late));
    }

    fn listen_on(&mut self, job: u64) -> LateAnswers {
        // Tokio's channel sets aside room for 32 answers, and most stay empty.
        let (late, answers) = futures_channel::mpsc::channel(BURST as usize);
        self.listening.insert(job, (self.heard + LISTEN_ON + SILENCE, late));
        answers.boxed()
    }

    fn pass_on(&mut self, job: u64, answer: Attempt) {
        if let Some((_, late)) = self.listening.get_mut(&job) {
            let _ = late.try_send(answer);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::canary::wire::PROTOCOL;

    async fn becomes(link: &mut CanaryLink, wanted: impl FnMut(&Canary) -> bool) {
        timeout(Duration::from_secs(30), link.state.wait_for(wanted)).await.unwrap().unwrap();
    }

    #[tokio::test]
    async fn a_canary_with_another_protocol_or_none_counts_as_absent_until_it_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let mut settings = Settings { state_dir: folder.path().into(), ..Settings::default() };
        (settings.canary.enabled, settings.canary.uid) = (true, rustix::process::geteuid().as_raw());
        let mut link = CanaryLink::start(&settings);
        let greet = async |hello: serde_json::Value| {
            tokio::task::yield_now().await;
            let mut ends = wire::split(UnixStream::connect(wire::socket_path(folder.path())).await.unwrap());
            ends.1.send(&[hello]).await.unwrap();
            ends
        };
        for hello in [json!({"message": "hello", "pod": {}}), json!({"protocol": PROTOCOL + 1, "pod": 7})] {
            let canary = greet(hello).await;
            becomes(&mut link, |state| matches!(state, Canary::Absent { other_version: true, .. })).await;
            drop(canary);
            becomes(&mut link, |state| matches!(state, Canary::Absent { other_version: false, .. })).await;
        }
        let _canary = greet(json!({"message": "hello", "protocol": PROTOCOL, "pod": {}})).await;
        becomes(&mut link, |state| state.pod().is_some()).await;
    }
}
