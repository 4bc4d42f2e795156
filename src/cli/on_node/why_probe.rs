//! The probe itself, which runs in the ephemeral container and so has the pod's network, resolv.conf and hosts file.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use nodenet_client::why::probe::wire::{Connection, Order, Outcome, Query, Results};
use nodenet_client::why::{candidates, list};
use nodenet_client::{Failure, output, runtime};
use nodenet_core::analysis::policy::Transport;
use nodenet_core::model::{DNS_PORT, Family, Reason};
use tokio::net::{TcpStream, UdpSocket};

use crate::probes::dns;
use crate::sources::resolv_conf;

/// Long enough for a lost SYN to be sent again.
const TIMEOUT: Duration = Duration::from_secs(3);
/// One after another, since a small server may take one connection at a time.
const TRIES: usize = 3;
const MOST_RESOLVED: usize = 8;
const MOST_ADDRESSES: usize = 128;

#[derive(clap::Args)]
pub struct Args {
    /// What to look up and dial, as JSON
    order: String,
}

pub fn run(args: &Args) -> Result<ExitCode, Failure> {
    let order: Order =
        serde_json::from_str(&args.order).map_err(|error| Failure::Usage(format!("not an order: {error}")))?;
    runtime::command(async {
        let mut results = Results::default();
        if let Some(name) = &order.name {
            results.resolved = in_hosts_file(name);
            if results.resolved.is_empty() {
                look_up(name, &mut results).await;
            }
        }
        let mut addresses = order.addresses.clone();
        addresses.extend(
            results
                .resolved
                .iter()
                .take(MOST_RESOLVED)
                .filter_map(|address| Some(SocketAddr::new(*address, order.port?))),
        );
        results.connections =
            join_all(addresses.into_iter().take(MOST_ADDRESSES).map(|address| dial(address, order.transport))).await;
        output::print_json(serde_json::to_vec(&results)).map(|()| ExitCode::SUCCESS)
    })
}

fn micros(started: Instant) -> u64 {
    u64::try_from(started.elapsed().as_micros()).unwrap_or(u64::MAX)
}

fn in_hosts_file(name: &str) -> Vec<IpAddr> {
    let entry = |line: &str| {
        let mut words = line.split('#').next()?.split_whitespace();
        let address = words.next()?.parse().ok()?;
        words.any(|word| word.eq_ignore_ascii_case(name)).then_some(address)
    };
    std::fs::read_to_string("/etc/hosts").unwrap_or_default().lines().filter_map(entry).collect()
}

/// Asks for each suffix in turn, until one has an address or no server replies.
async fn look_up(name: &str, results: &mut Results) {
    let conf = std::fs::read("/etc/resolv.conf")
        .map_err(|error| error.to_string())
        .and_then(|bytes| resolv_conf::parse(&bytes));
    let mut conf = match conf {
        Ok(conf) => conf,
        Err(cause) => {
            return results.queries.push(Query {
                name: name.into(),
                micros: 0,
                answer: format!("resolv.conf: {cause}"),
                unanswered: true,
            });
        }
    };
    for full in candidates(name, &conf.search, conf.ndots.into()) {
        let (started, absolute) = (Instant::now(), format!("{full}."));
        let mut reason = Some(Reason::Timeout);
        while let Some(server) = conf.nameservers.first() {
            let ask = |family| dns::addresses_of(SocketAddr::new(*server, DNS_PORT), &absolute, family, TIMEOUT);
            let replies = join_all(Family::ALL.map(ask)).await;
            results.resolved = replies.iter().flatten().flatten().copied().collect();
            reason = replies.into_iter().next().and_then(Result::err).map(|failure| failure.reason);
            if !results.resolved.is_empty()
                || !reason.is_some_and(|reason| reason.is_silence() || reason == Reason::DnsRefused)
            {
                break;
            }
            conf.nameservers.remove(0);
        }
        let answer = match reason {
            _ if !results.resolved.is_empty() => list(&results.resolved),
            None => "no address".into(),
            Some(reason @ (Reason::Nxdomain | Reason::Servfail)) => reason.to_string().to_uppercase(),
            Some(reason) => reason.to_string(),
        };
        results.queries.push(Query {
            name: full,
            micros: micros(started),
            answer,
            unanswered: conf.nameservers.is_empty(),
        });
        if !results.resolved.is_empty() || conf.nameservers.is_empty() {
            return;
        }
    }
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
