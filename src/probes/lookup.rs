//! Looking a name up as glibc does: through the search list, with `ndots`, on one nameserver after another.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use hickory_resolver::Resolver;
use hickory_resolver::config::{NameServerConfig, ResolveHosts, ResolverConfig};
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use hickory_resolver::net::{DnsError, NetError};
use hickory_resolver::proto::op::ResponseCode;
use hickory_resolver::proto::rr::Name;
use nodenet_core::model::{DNS_PORT, Failure, Family, Reason, ResolvConf};

use super::{Outcome, dns, failure, io_failure, within};
use crate::patience::MOST_STALLED;

type Found = Result<Vec<IpAddr>, Failure>;

pub async fn expect(resolver: &ResolvConf, name: &str, expected: IpAddr, timeout: Duration) -> Outcome {
    dns::expect_only(&resolve(resolver, name, Family::of(expected), timeout * 2).await?, expected)
}

/// At least one address, within the timeout.
pub async fn resolve(conf: &ResolvConf, name: &str, family: Family, timeout: Duration) -> Found {
    let servers: Vec<_> = conf.nameservers.iter().map(|ip| SocketAddr::new(*ip, DNS_PORT)).collect();
    resolve_on(&servers, conf, name, family, timeout).await
}

pub(super) async fn resolve_on(
    servers: &[SocketAddr],
    conf: &ResolvConf,
    name: &str,
    family: Family,
    timeout: Duration,
) -> Found {
    if servers.is_empty() {
        return Err(failure(Reason::Unreachable, "resolv.conf gives no nameserver"));
    }
    let as_given = |server: &SocketAddr| dns::addresses_of(*server, name, family, timeout);
    // With nothing to search, a resolver would only cost CPU.
    let turns: Vec<BoxFuture<Found>> = if name.ends_with('.') {
        servers.iter().map(|server| as_given(server).boxed()).collect()
    } else {
        let searches = servers.iter().map(|server| search(*server, conf, name, family, timeout).boxed());
        // When a search domain times out, glibc tries the name as it is. A miss then says less than the timeout.
        let last_resort = servers.iter().filter(|_| name.contains('.')).map(|server| {
            as_given(server)
                .map(|found| found.ok().filter(|found| !found.is_empty()).ok_or_else(|| failure(Reason::Timeout, "")))
                .boxed()
        });
        searches.chain(last_resort).collect()
    };
    let mut found = in_turn(turns, timeout).await?;
    found.retain(|address| Family::of(*address) == family);
    if found.is_empty() { Err(dns::code_failure(ResponseCode::NoError)) } else { Ok(found) }
}

/// Goes on past a server that is silent, refuses or fails, and believes one that knows no such name.
///
/// glibc gives each server 5 s, which a probe does not have. So the next is asked once a share of the timeout has
/// passed, and the earlier ones may still answer.
async fn in_turn(turns: Vec<BoxFuture<'_, Found>>, timeout: Duration) -> Found {
    let share = timeout / u32::try_from(turns.len().max(1)).unwrap_or(u32::MAX);
    let mut misses = vec![failure(Reason::Timeout, ""); turns.len()];
    let mut waiting = turns.into_iter().enumerate().map(|(turn, ask)| ask.map(move |found| (turn, found)));
    let mut asked = FuturesUnordered::new();
    let ask = async {
        loop {
            let next = waiting.next().filter(|_| !misses.iter().any(is_denial));
            let patience = if next.is_some() { share } else { timeout };
            asked.extend(next);
            match tokio::time::timeout(patience, asked.next()).await {
                Ok(Some((_, Ok(found)))) if !found.is_empty() => return Ok(Some(found)),
                Ok(Some((turn, missed))) => {
                    misses[turn] = missed.err().unwrap_or_else(|| dns::code_failure(ResponseCode::NoError));
                    if misses.first().is_some_and(is_denial) {
                        return Ok(None);
                    }
                }
                Ok(None) => return Ok(None),
                Err(_) => {}
            }
        }
    };
    if let Ok(Some(found)) = within(timeout, Reason::Timeout, ask).await {
        return Ok(found);
    }
    Err(misses.into_iter().min_by_key(|miss| !is_denial(miss)).unwrap_or_else(|| failure(Reason::Timeout, "")))
}

/// The server says that the name does not exist, or has no such address.
fn is_denial(miss: &Failure) -> bool {
    miss.reason == Reason::Nxdomain || *miss == dns::code_failure(ResponseCode::NoError)
}

async fn search(server: SocketAddr, conf: &ResolvConf, name: &str, family: Family, timeout: Duration) -> Found {
    let search = conf.search.iter().filter_map(|domain| Name::from_ascii(domain).ok()).collect();
    let mut config = NameServerConfig::udp_and_tcp(server.ip());
    config.connections.iter_mut().for_each(|connection| connection.port = server.port());
    let mut builder = Resolver::builder_with_config(
        ResolverConfig::from_parts(None, search, vec![config]),
        TokioRuntimeProvider::default(),
    );
    let options = builder.options_mut();
    options.ndots = conf.ndots.into();
    // The caller ends the search. This clock would run on while the process is not scheduled.
    options.timeout = timeout + MOST_STALLED * 4;
    // Nothing may be answered from memory.
    options.attempts = 0;
    options.cache_size = 0;
    options.use_hosts_file = ResolveHosts::Never;
    let resolver = builder.build().map_err(|error| failure(Reason::Local, error.to_string()))?;
    Ok(dns::addresses(resolver.lookup(name, dns::record_type(family)).await.map_err(lookup_failure)?.answers()))
}

fn lookup_failure(error: NetError) -> Failure {
    match error {
        NetError::Dns(DnsError::NoRecordsFound(none)) => dns::code_failure(none.response_code),
        NetError::Dns(DnsError::ResponseCode(code)) => dns::code_failure(code),
        NetError::Timeout => failure(Reason::Timeout, ""),
        NetError::Io(error) => io_failure(error.kind().into()),
        NetError::NoConnections => failure(Reason::Unreachable, ""),
        other => failure(Reason::Malformed, other.to_string()),
    }
}
