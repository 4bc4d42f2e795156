//! The agent's HTTP server.

mod incidents;
mod report_cache;
mod routes;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use nodenet_io::listen;
use nodenet_io::listen::Connections;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

pub use self::incidents::{Incidents, Unavailable};
pub use self::report_cache::ReportCache;
use self::routes::Access;
use crate::config::Settings;

/// For each address, so that no crowd on the node's address can push the kubelet off loopback. Each holds up to
/// 50 KiB, and four addresses' worth must fit the chart's memory limit beside the largest snapshot.
const MOST_CONNECTIONS: usize = 64;

/// What the kernel may queue for a client that does not read. It counts against the memory limit too.
const MOST_UNSENT: u32 = 16 * 1024;

/// A browser on localhost sends the cookies of every other local site.
const LARGEST_REQUEST: usize = 16 * 1024;

/// A connection serves one request, within a little more than Prometheus's default scrape timeout.
const CONNECTION_LIFETIME: Duration = Duration::from_secs(15);

const LOOPBACK: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

#[derive(Debug, thiserror::Error)]
#[error(
    "cannot listen on {address}: {cause}; free the port or choose another with the setting `port` (--port, NODENET_PORT)"
)]
pub struct Error {
    address: SocketAddr,
    cause: io::Error,
}

/// Who is asking.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    /// A client on loopback: someone on the node, or with the right to port-forward to the agent.
    Node,
    /// Any pod or machine that reaches the port.
    Anyone,
}

/// Serves until it is dropped.
pub struct Server {
    cache: Arc<ReportCache>,
    port: u16,
    restrict_routes: bool,
    /// `None` where listening failed and has been logged.
    listeners: BTreeMap<IpAddr, Option<Listener>>,
}

struct Listener(JoinHandle<Infallible>);

impl Drop for Listener {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Server {
    pub fn start(settings: &Settings, cache: Arc<ReportCache>) -> Result<Self, Error> {
        let mut server =
            Self { cache, port: settings.port, restrict_routes: settings.restrict_routes, listeners: BTreeMap::new() };
        for &address in LOOPBACK.iter().chain(&settings.node_addresses) {
            if !server.listeners.contains_key(&address) {
                let listener = server.listen(address)?;
                server.listeners.insert(address, listener);
            }
        }
        Ok(server)
    }

    /// Adds the Node's addresses, and retries those that failed. One that the Node has lost stays open, since the
    /// pod's address, which Prometheus scrapes, may lag behind.
    pub fn listen_on(&mut self, addresses: &[IpAddr]) {
        for &address in addresses {
            let known = self.listeners.get(&address);
            if known.is_some_and(Option::is_some) {
                continue;
            }
            let listener = self.listen(address).unwrap_or_else(|error| {
                if known.is_none() {
                    tracing::warn!("{error}");
                }
                None
            });
            self.listeners.insert(address, listener);
        }
    }

    fn listen(&self, address: IpAddr) -> Result<Option<Listener>, Error> {
        let address = SocketAddr::new(address, self.port);
        match listen::tcp(address) {
            Ok(socket) => {
                tracing::info!(%address, "serving HTTP");
                Ok(Some(Listener(tokio::spawn(accept_clients(socket, self.cache.clone(), self.restrict_routes)))))
            }
            Err(cause) if address.is_ipv6() && listen::family_is_missing(&cause) => Ok(None),
            Err(cause) => Err(Error { address, cause }),
        }
    }
}

async fn accept_clients(socket: TcpListener, cache: Arc<ReportCache>, restrict_routes: bool) -> Infallible {
    let mut connections = Connections::new(MOST_CONNECTIONS);
    loop {
        let (stream, client) = listen::accept(&socket).await;
        // With `route_localnet`, which kube-proxy sets, a neighbour's packet can reach 127.0.0.1.
        let is_local = client.ip().is_loopback() && stream.local_addr().is_ok_and(|own| own.ip().is_loopback());
        let access = match (is_local, restrict_routes) {
            (true, _) => Access::Full,
            (false, false) => Access::Public,
            (false, true) => Access::HealthAndMetrics,
        };
        connections.spawn(tokio::time::timeout(CONNECTION_LIFETIME, serve(stream, cache.clone(), access)));
    }
}

async fn serve(stream: TcpStream, cache: Arc<ReportCache>, access: Access) {
    // A client that says nothing is given no buffers.
    if stream.readable().await.is_err() {
        return;
    }
    let _ = socket2::SockRef::from(&stream).set_tcp_notsent_lowat(MOST_UNSENT);
    let service = service_fn(move |request: http::Request<hyper::body::Incoming>| {
        let (cache, (request, _)) = (cache.clone(), request.into_parts());
        async move {
            let response = routes::answer_in_time(&cache, &request.method, &request.uri, access).await;
            Ok::<_, Infallible>(response.map(Full::new))
        }
    });
    let connection = http1::Builder::new()
        .keep_alive(false)
        .half_close(true)
        .header_read_timeout(None)
        .max_buf_size(LARGEST_REQUEST)
        .max_header_size(LARGEST_REQUEST)
        .serve_connection(TokioIo::new(stream), service);
    if let Err(error) = Box::pin(connection).await {
        tracing::debug!(%error, "an HTTP connection failed");
    }
}
