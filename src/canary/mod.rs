//! The canary: an ordinary pod that runs the agent's probes from the pod network, and answers other nodes'.

pub mod wire;

use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::SelectAll;
use nodenet_core::model::CanaryPod;
use nodenet_io::{clock, listen};
use nodenet_sys::heap;
use tokio::net::UnixStream;
use tokio::task::JoinSet;
use tokio::time::{Instant, interval_at, sleep, sleep_until, timeout_at};
use wire::{PROTOCOL, ToAgent, ToCanary};

use crate::config::Settings;
use crate::probes::Prober;
use crate::probes::responder::{Responder, Visitors};
use crate::sources::own_pod;

/// Short, so that an agent that has just started has both vantages for its first verdict.
const RECONNECT: Duration = Duration::from_millis(250);
const DESCRIBE_EVERY: Duration = Duration::from_secs(30);
/// A result waits this long for the others of its round, so that the agent is woken once.
const GATHERING: Duration = Duration::from_millis(10);
/// How long a canary with jobs may be silent. One that is seldom scheduled thus speaks whenever it is.
const BUSY_EVERY: Duration = Duration::from_secs(1);
/// Above any real plan; it only bounds what a broken agent could ask for.
const MOST_JOBS: usize = 2048;

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on port {port} (the setting mesh.port): {source}")]
pub struct Error {
    port: u16,
    source: io::Error,
}

pub async fn run(settings: Settings) -> Result<Infallible, Error> {
    let port = settings.mesh.port;
    let mut responder = Responder::default();
    for any in [IpAddr::from(Ipv4Addr::UNSPECIFIED), Ipv6Addr::UNSPECIFIED.into()] {
        match responder.listen_on(SocketAddr::new(any, port)) {
            Err(source) if !listen::family_is_missing(&source) => return Err(Error { port, source }),
            _ => {}
        }
    }
    let path = wire::socket_path(&settings.state_dir);
    let prober = Arc::new(Prober::default());
    let mut last_error = String::new();
    loop {
        let Err(error) = match UnixStream::connect(&path).await {
            Ok(stream) => serve(stream, &settings, &prober, &responder.visitors, &mut last_error).await,
            Err(error) => Err(error),
        };
        if error.to_string() != last_error {
            last_error = error.to_string();
            tracing::warn!(socket = %path.display(), %error, "waiting for the agent");
        }
        sleep(RECONNECT).await;
    }
}

async fn serve(
    stream: UnixStream,
    settings: &Settings,
    prober: &Arc<Prober>,
    visitors: &Visitors,
    last_error: &mut String,
) -> io::Result<Infallible> {
    let (mut reader, mut writer) = wire::split(stream);
    let mut described = own_pod::read(settings).await;
    writer.send(&[ToAgent::Hello { protocol: PROTOCOL, pod: described.clone() }]).await?;
    let mut describe = interval_at(Instant::now() + DESCRIBE_EVERY, DESCRIBE_EVERY);
    let (mut jobs, mut late, mut spoke) = (JoinSet::new(), SelectAll::new(), Instant::now());
    loop {
        tokio::select! {
            message = reader.next(), if jobs.len() < MOST_JOBS => match message? {
                ToCanary::Trust { cluster_ca } => {
                    prober.trust(&cluster_ca, None);
                    last_error.clear();
                    tracing::info!("probing for the agent");
                }
                ToCanary::Run { job, request } => {
                    let prober = prober.clone();
                    jobs.spawn(async move { (job, prober.run_and_listen(request).await) });
                }
            },
            Some(first) = jobs.join_next() => {
                let (mut finished, until) = (vec![first], Instant::now() + GATHERING);
                while let Ok(Some(next)) = timeout_at(until, jobs.join_next()).await {
                    finished.push(next);
                }
                let mut messages = Vec::from_iter(visited(visitors));
                for (job, (attempts, answers)) in finished.into_iter().flatten() {
                    if attempts.iter().any(|attempt| attempt.failure.is_some()) {
                        late.push(answers.map(move |attempt| ToAgent::Late { job, attempt }));
                    }
                    messages.push(ToAgent::Done { job, attempts });
                }
                writer.send(&messages).await?;
                spoke = Instant::now();
            }
            Some(answer) = late.next() => writer.send(&[answer]).await?,
            () = sleep_until(spoke + BUSY_EVERY), if !jobs.is_empty() => {
                writer.send(&[ToAgent::Busy]).await?;
                spoke = Instant::now();
            }
            _ = describe.tick() => {
                let pod = own_pod::read(settings).await;
                if pod != (CanaryPod { age_seconds: pod.age_seconds, ..described }) {
                    writer.send(&[ToAgent::Hello { protocol: PROTOCOL, pod: pod.clone() }]).await?;
                }
                described = pod;
                heap::trim();
            }
        }
    }
}

fn visited(visitors: &Visitors) -> Option<ToAgent> {
    let now = clock::uptime();
    let visitors: Vec<_> = visitors.take().into_iter().map(|(ip, at)| (ip, now.0.saturating_sub(at.0))).collect();
    (!visitors.is_empty()).then_some(ToAgent::Visited { visitors })
}
