//! The agent's end of the socket to the canary.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use nodenet_core::model::{Attempt, Canary, CanaryPod, Uptime};
use nodenet_core::request::Request;
use nodenet_io::{clock, listen};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::canary::wire;
use crate::canary::wire::{Reader, ToAgent, ToCanary, Writer};
use crate::config::Settings;
use crate::probes::responder::Visitors;

/// A canary that is this much later than its slowest probe is frozen or starved.
const SLACK: Duration = Duration::from_secs(3);
const REBIND: Duration = Duration::from_secs(5);
const QUEUE: usize = 256;

struct Job {
    request: Request,
    done: oneshot::Sender<Vec<Attempt>>,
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
        let absent = Canary::Absent { since: clock::uptime(), reason: "the canary has not connected".into() };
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
            std::future::pending().await
        }
    }

    pub async fn not_absent(&mut self) {
        let _ = self.state.wait_for(|canary| !matches!(canary, Canary::Absent { .. })).await;
    }

    pub fn trust(&self, pem: &str) {
        if *self.cluster_ca.borrow() != pem {
            self.cluster_ca.send_replace(pem.to_owned());
        }
    }

    /// No attempts at all if the canary went away first.
    pub async fn run(&self, request: Request) -> Vec<Attempt> {
        let (done, attempts) = oneshot::channel();
        let _ = self.jobs.send(Job { request, done }).await;
        attempts.await.unwrap_or_default()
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
    waiting: BTreeMap<u64, (Instant, oneshot::Sender<Vec<Attempt>>)>,
    next_job: u64,
}

impl Listener {
    async fn run(mut self) {
        loop {
            // The HTTP port is already ours, so no other agent is running.
            match listen::unix(&self.path) {
                Ok(socket) => self.listen(&socket).await,
                Err(error) => {
                    self.absent(format!(
                        "cannot make the socket {} (the setting stateDir): {error}",
                        self.path.display()
                    ));
                    sleep(REBIND).await;
                }
            }
        }
    }

    /// Returns when the socket's file has been removed, so that it is made again.
    async fn listen(&mut self, socket: &UnixListener) {
        while self.path.exists() {
            tokio::select! {
                Ok((stream, _)) = socket.accept() => {
                    let Err(error) = self.serve(stream).await;
                    self.absent(format!("the canary is not connected: {error}"));
                }
                // With no canary to run it, a job is dropped, which tells its caller so.
                Some(_) = self.queue.recv() => {}
                () = sleep(REBIND) => {}
            }
        }
    }

    fn absent(&self, reason: String) {
        self.announce.send_if_modified(|canary| {
            let since = match canary {
                Canary::Absent { reason: known, .. } if *known == reason => return false,
                Canary::Absent { since, .. } => *since,
                _ => clock::uptime(),
            };
            tracing::warn!("{reason}");
            *canary = Canary::Absent { since, reason: reason.into() };
            true
        });
    }

    fn connected(&self, pod: CanaryPod) {
        if self.announce.send_replace(Canary::Connected { since: clock::uptime(), pod }).pod().is_none() {
            tracing::info!("the canary is connected");
        }
    }

    async fn serve(&mut self, stream: UnixStream) -> io::Result<Infallible> {
        let uid = stream.peer_cred()?.uid();
        if uid != self.uid {
            return Err(io::Error::other(format!(
                "user {uid} was turned away; the setting canary.uid is {}",
                self.uid
            )));
        }
        let (mut reader, writer) = wire::split(stream);
        let ToAgent::Hello { pod } = timeout(SLACK, reader.next()).await?? else {
            return Err(io::Error::other("it sent no greeting"));
        };
        let mut connection = Connection { reader, writer, waiting: BTreeMap::new(), next_job: 0 };
        self.trust.mark_changed();
        self.connected(pod);
        loop {
            let deadline = connection.waiting.values().map(|(deadline, _)| *deadline).min();
            tokio::select! {
                biased;
                Ok(()) = self.trust.changed() => {
                    let cluster_ca = self.trust.borrow_and_update().clone();
                    connection.writer.send(&[ToCanary::Trust { cluster_ca }]).await?;
                }
                message = connection.reader.next() => match message? {
                    ToAgent::Hello { pod } => self.connected(pod),
                    ToAgent::Done { job, attempts } => connection.finish(job, attempts),
                    ToAgent::Visited { visitors } => for (ip, ago) in visitors {
                        self.visitors.note(ip, Uptime(clock::uptime().0.saturating_sub(ago)));
                    },
                    ToAgent::Unknown => {}
                },
                Some(first) = self.queue.recv() => {
                    let jobs = std::iter::once(first).chain(std::iter::from_fn(|| self.queue.try_recv().ok()));
                    let messages: Vec<ToCanary> = jobs.map(|job| connection.begin(job)).collect();
                    connection.writer.send(&messages).await?;
                }
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {
                    return Err(io::Error::other("it stopped answering"));
                }
            }
        }
    }
}

impl Connection {
    fn begin(&mut self, Job { request, done }: Job) -> ToCanary {
        self.next_job += 1;
        self.waiting.insert(self.next_job, (Instant::now() + crate::probes::longest(&request) + SLACK, done));
        ToCanary::Run { job: self.next_job, request }
    }

    fn finish(&mut self, job: u64, mut attempts: Vec<Attempt>) {
        attempts.truncate(nodenet_core::request::BURST as usize);
        if let Some((_, done)) = self.waiting.remove(&job) {
            let _ = done.send(attempts);
        }
    }
}
