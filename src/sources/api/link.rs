//! Keeps one HTTP/2 connection to the API server, which all watches and requests share.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::context::{Context, Outage};
use super::error::Error;
use super::pacing::{Backoff, up_to};
use super::{addresses, credentials, dial};

/// A watch is silent for minutes, so only pings tell a quiet server from a frozen one.
const PING_INTERVAL: Duration = Duration::from_secs(5);
const PING_TIMEOUT: Duration = Duration::from_secs(4);
/// These bound what the server can send ahead of our reading.
const STREAM_WINDOW: u32 = 64 << 10;
const CONNECTION_WINDOW: u32 = 128 << 10;
/// A connection that ends sooner counts as a failure to connect.
const STABLE_AFTER: Duration = Duration::from_secs(10);
/// As much as the first verdict can spare.
const START_JITTER: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub enum Link {
    Starting,
    Up(Connection),
    Down(Error),
}

#[derive(Clone)]
pub struct Connection {
    pub sender: http2::SendRequest<Full<Bytes>>,
    /// Told when a request cannot be sent. A server that is draining keeps the connection but takes no new request.
    pub broken: Arc<Notify>,
    pub opened: Instant,
}

pub async fn maintain(context: Arc<Context>, redirect: Option<SocketAddr>) {
    let mut outage = Outage::new(&context);
    let mut backoff = Backoff::default();
    sleep(up_to(START_JITTER)).await;
    loop {
        let error = match connect(&context, redirect).await {
            Ok((connection, closed)) => {
                context.link.send_replace(Link::Up(connection.clone()));
                outage.end();
                tokio::select! {
                    _ = closed => {}
                    () = connection.broken.notified() => {}
                }
                if connection.opened.elapsed() > STABLE_AFTER {
                    backoff.reset();
                }
                Error::Broken
            }
            Err(reason) => Error::Unreachable(reason),
        };
        outage.note(&error);
        context.link.send_replace(Link::Down(error));
        sleep(backoff.next(context.nodes())).await;
    }
}

async fn connect(
    context: &Context,
    redirect: Option<SocketAddr>,
) -> Result<(Connection, impl Future<Output = hyper::Result<()>> + use<>), String> {
    let settings = &context.settings;
    let ca_pem = credentials::read_ca(&settings.api.credentials_dir)?;
    let (service, mut servers) = context.read(|cluster| (cluster.api.service, cluster.api.servers.clone()));
    fastrand::shuffle(&mut servers);
    let mut guesses = Vec::new();
    if servers.is_empty() {
        let proc_dir = settings.proc_dir.clone();
        let discovery = tokio::task::spawn_blocking(move || addresses::discover(&proc_dir));
        if let Ok(Ok(found)) = timeout(Duration::from_secs(1), discovery).await {
            guesses = found;
        }
    }
    let mut candidates = Vec::new();
    for &address in redirect.iter().chain(&service).chain(&servers).chain(&settings.api.addresses).chain(&guesses) {
        if !candidates.contains(&address) {
            candidates.push(address);
        }
    }

    let (address, stream) = dial::first_to_answer(&candidates, service, &ca_pem).await?;
    if guesses.contains(&address) {
        context.set(|cluster| &mut cluster.api.servers, vec![address]);
    }
    let mut builder = http2::Builder::new(TokioExecutor::new());
    builder
        .timer(TokioTimer::new())
        .keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_TIMEOUT)
        .keep_alive_while_idle(true)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW);
    let Ok(Ok((sender, closed))) = timeout(PING_TIMEOUT, builder.handshake(TokioIo::new(stream))).await else {
        return Err(format!("cannot reach the API server ({address}: HTTP/2 did not start)"));
    };
    Ok((Connection { sender, broken: Arc::default(), opened: Instant::now() }, closed))
}
