//! Keeps one HTTP/2 connection to the API server, which all watches and requests share.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use nodenet_core::model::Api;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::backoff::{Backoff, up_to};
use super::client::Client;
use super::error::Error;
use super::status::Outage;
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
pub enum State {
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

pub async fn maintain(client: Arc<Client>) {
    let mut outage = Outage::new(&client.status);
    let mut backoff = Backoff::default();
    sleep(up_to(START_JITTER)).await;
    loop {
        let error = match connect(&client).await {
            Ok((connection, closed)) => {
                client.connection.send_replace(State::Up(connection.clone()));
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
        client.connection.send_replace(State::Down(error));
        sleep(backoff.next(client.nodes())).await;
    }
}

/// Whether this cluster's API server shakes hands there. Nothing else is sent.
pub async fn leads_to_the_api(client: &Client, address: SocketAddr) -> bool {
    let Ok(ca_pem) = credentials::read_ca(&client.options.credentials_dir) else { return false };
    dial::first_to_answer(&[address], client.status.get().service, dial::SERVER_NAME, &ca_pem).await.is_ok()
}

async fn connect(client: &Client) -> Result<(Connection, impl Future<Output = hyper::Result<()>> + use<>), String> {
    let options = &client.options;
    let ca_pem = credentials::read_ca(&options.credentials_dir)?;
    let Api { service, mut servers, .. } = client.status.get();
    fastrand::shuffle(&mut servers);
    let mut guesses = Vec::new();
    if servers.is_empty() {
        let proc_dir = options.proc_dir.clone();
        let discovery = tokio::task::spawn_blocking(move || addresses::discover(&proc_dir));
        if let Ok(Ok(found)) = timeout(Duration::from_secs(1), discovery).await {
            guesses = found;
        }
    }
    let mut candidates = Vec::new();
    for &address in options.preferred.iter().chain(&service).chain(&servers).chain(&options.configured).chain(&guesses)
    {
        if !candidates.contains(&address) {
            candidates.push(address);
        }
    }

    let name = options.named.as_ref().map_or(dial::SERVER_NAME, |named| &named.name);
    let (address, stream) = match (dial::first_to_answer(&candidates, service, name, &ca_pem).await, &options.named) {
        (Err(known), Some(named)) => {
            let with_known = |error| if candidates.is_empty() { error } else { format!("{known}; {error}") };
            let mut resolved = named.resolve().await.map_err(with_known)?;
            resolved.retain(|address| !candidates.contains(address));
            if resolved.is_empty() {
                return Err(known);
            }
            dial::first_to_answer(&resolved, service, name, &ca_pem).await?
        }
        (dialled, _) => dialled?,
    };
    if guesses.contains(&address) {
        client.status.set_servers(vec![address]);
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
