//! Looking a name up as a workload does: through the search list, with `ndots`.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use hickory_resolver::Resolver;
use hickory_resolver::config::{NameServerConfig, ResolveHosts, ResolverConfig, ServerOrderingStrategy};
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use hickory_resolver::net::{DnsError, NetError};
use hickory_resolver::proto::rr::Name;

use super::{Outcome, dns, failure, io_failure, within};
use crate::model::{DNS_PORT, Failure, Family, Reason, ResolvConf};

pub async fn expect(resolver: &ResolvConf, name: &str, expected: IpAddr, timeout: Duration) -> Outcome {
    dns::expect_only(&resolve(resolver, name, Family::of(expected), timeout * 2).await?, expected)
}

/// At least one address.
pub async fn resolve(conf: &ResolvConf, name: &str, family: Family, timeout: Duration) -> Result<Vec<IpAddr>, Failure> {
    if conf.nameservers.is_empty() {
        return Err(failure(Reason::Unreachable, "resolv.conf gives no nameserver"));
    }
    // With nothing to search, a resolver would only cost CPU.
    let mut found = if name.ends_with('.') {
        let servers: Vec<_> = conf.nameservers.iter().map(|ip| SocketAddr::new(*ip, DNS_PORT)).collect();
        ask_in_turn(&servers, name, family, timeout).await?
    } else {
        Box::pin(search(conf, name, family, timeout)).await?
    };
    found.retain(|address| Family::of(*address) == family);
    if found.is_empty() { Err(failure(Reason::WrongAnswer, "no address")) } else { Ok(found) }
}

/// Goes on past a server that refuses or fails, and believes one that knows no such name. They share the timeout.
pub(super) async fn ask_in_turn(
    servers: &[SocketAddr],
    name: &str,
    family: Family,
    timeout: Duration,
) -> Result<Vec<IpAddr>, Failure> {
    let ask = async {
        let mut first_failure = None;
        for server in servers {
            match dns::addresses_of(*server, name, family, timeout).await {
                Err(failed) if failed.reason != Reason::Nxdomain => _ = first_failure.get_or_insert(failed),
                settled => return settled,
            }
        }
        first_failure.map_or(Ok(Vec::new()), Err)
    };
    within(timeout, Reason::Timeout, ask).await
}

async fn search(conf: &ResolvConf, name: &str, family: Family, timeout: Duration) -> Result<Vec<IpAddr>, Failure> {
    let search = conf.search.iter().filter_map(|domain| Name::from_ascii(domain).ok()).collect();
    let servers = conf.nameservers.iter().map(|ip| NameServerConfig::udp_and_tcp(*ip)).collect();
    let mut builder = Resolver::builder_with_config(
        ResolverConfig::from_parts(None, search, servers),
        TokioRuntimeProvider::default(),
    );
    let options = builder.options_mut();
    options.ndots = conf.ndots.into();
    options.timeout = timeout;
    // Nothing may be answered from memory, and the servers are asked one by one, as glibc asks them.
    options.attempts = 0;
    options.cache_size = 0;
    options.use_hosts_file = ResolveHosts::Never;
    options.num_concurrent_reqs = 1;
    options.server_ordering_strategy = ServerOrderingStrategy::UserProvidedOrder;
    let resolver = builder.build().map_err(|error| failure(Reason::Local, error.to_string()))?;
    let lookup = async { resolver.lookup(name, dns::record_type(family)).await.map_err(lookup_failure) };
    Ok(dns::addresses(within(timeout, Reason::Timeout, lookup).await?.answers()))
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
