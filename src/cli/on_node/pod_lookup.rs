//! A lookup as the pod's C library makes it.

use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use nodenet_client::why::probe::wire::{Lookup, Query};
use nodenet_client::why::{candidates, list};
use nodenet_core::model::{DNS_PORT, Family, Reason};

use crate::probes::dns;
use crate::sources::resolv_conf;

const TIMEOUT: Duration = Duration::from_secs(3);

pub async fn look_up(name: &str) -> Lookup {
    let mut lookup = Lookup { resolved: in_hosts_file(name), ..Lookup::default() };
    if lookup.resolved.is_empty() {
        ask(name, &mut lookup).await;
    }
    lookup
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
async fn ask(name: &str, results: &mut Lookup) {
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
