//! Carrying out an order in this process: in a pod, or on the user's own machine.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use nodenet_core::analysis::policy::Transport;
use nodenet_core::model::DNS_PORT;
use tokio::net::{TcpStream, UdpSocket};

use super::wire::{Connection, Lookup, Order, Outcome, Progress, Results};

const TIMEOUT: Duration = Duration::from_secs(3);
const TRIES: usize = 3;
const MOST_RESOLVED: usize = 8;
const MOST_ADDRESSES: usize = 128;

/// `look_up` resolves a name as programs do in this place. Dropping the future stops all sending.
pub async fn carry_out(
    order: &Order,
    look_up: impl AsyncFn(&str) -> Lookup,
    mut progress: impl FnMut(Progress),
) -> Results {
    progress(Progress::default());
    let Lookup { queries, resolved } = match &order.name {
        Some(name) => look_up(name).await,
        None => Lookup::default(),
    };
    let mut addresses = order.addresses.clone();
    addresses
        .extend(resolved.iter().take(MOST_RESOLVED).filter_map(|address| Some(SocketAddr::new(*address, order.port?))));
    let connections =
        join_all(addresses.into_iter().take(MOST_ADDRESSES).map(|address| dial(address, order.transport))).await;
    Results { queries, resolved, connections }
}

/// This machine's own resolver, which alone knows of a VPN's split DNS.
pub async fn system_lookup(name: &str) -> Lookup {
    let found = tokio::net::lookup_host((name, 0)).await;
    Lookup { queries: Vec::new(), resolved: found.into_iter().flatten().map(|socket| socket.ip()).collect() }
}

fn micros(started: Instant) -> u64 {
    u64::try_from(started.elapsed().as_micros()).unwrap_or(u64::MAX)
}

async fn dial(address: SocketAddr, transport: Transport) -> Connection {
    let mut connection = Connection { address, micros: u64::MAX, outcome: Outcome::Connected, tries: 0, failed: 0 };
    while connection.tries < TRIES
        && !matches!(connection.outcome, Outcome::Timeout | Outcome::Silent | Outcome::Untried)
    {
        let started = Instant::now();
        let outcome = match transport {
            Transport::Tcp => within(Outcome::Timeout, async { TcpStream::connect(address).await.map(drop) }).await,
            Transport::Udp => within(Outcome::Silent, exchange(address)).await,
            Transport::Sctp => Outcome::Untried,
        };
        connection.micros = connection.micros.min(micros(started));
        connection.outcome = connection.outcome.max(outcome);
        connection.tries += 1;
        connection.failed += usize::from(outcome != Outcome::Connected);
        // ICMP refusals are rate-limited, so a second datagram may only meet silence.
        if transport == Transport::Udp && outcome.is_failure() {
            break;
        }
    }
    connection
}

async fn within(late: Outcome, work: impl Future<Output = io::Result<()>>) -> Outcome {
    match tokio::time::timeout(TIMEOUT, work).await.map(|done| done.map_err(|error| error.kind())) {
        Err(_) | Ok(Err(ErrorKind::TimedOut)) => late,
        Ok(Ok(())) => Outcome::Connected,
        Ok(Err(ErrorKind::ConnectionRefused)) => Outcome::Refused,
        // The handshake was completed before the server closed.
        Ok(Err(ErrorKind::ConnectionReset)) => Outcome::Connected,
        Ok(Err(_)) => Outcome::Unreachable,
    }
}

/// A DNS server answers this query for the root's name servers. Any other gets an empty datagram.
async fn exchange(address: SocketAddr) -> io::Result<()> {
    const ROOT_QUERY: &[u8] = &[0x6e, 0x6e, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 2, 0, 1];
    let any: IpAddr = if address.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).await?;
    socket.connect(address).await?;
    socket.send(if address.port() == DNS_PORT { ROOT_QUERY } else { &[] }).await?;
    socket.recv(&mut [0; 1]).await.map(drop)
}
