//! Probing a user's target phase by phase: resolve, connect, TLS, status.

use std::net::SocketAddr;
use std::time::Duration;

use nodenet_core::model::{Failure, Reason, TargetHost};
use nodenet_core::request::TargetRequest;
use nodenet_io::http::Stream;
use nodenet_io::tls;
use rustls::pki_types::ServerName;

use super::http::{Connection, status_failure};
use super::{Outcome, Trust, connect, failure, lookup};

/// A target may be far away, so each phase gets this many timeouts.
const PATIENCE: u32 = 3;
const PHASES: u32 = 4;

pub fn longest(timeout: Duration) -> Duration {
    timeout * PATIENCE * PHASES
}

pub(super) async fn probe(target: &TargetRequest, trust: &Trust, timeout: Duration) -> Outcome {
    let timeout = timeout * PATIENCE;
    let ip = match &target.host {
        TargetHost::Address(ip) => *ip,
        TargetHost::Name(name) => {
            let found = lookup::resolve(&target.resolver, name, target.family, timeout).await;
            let found = found.map_err(|failure| Failure { resolving: true, ..failure })?;
            fastrand::choice(found).ok_or_else(|| failure(Reason::WrongAnswer, "no address"))?
        }
    };
    let Some(port) = target.port else { return Ok(None) };
    let address = SocketAddr::new(ip, port);
    let tcp = connect::tcp(address, timeout).await?;
    let Some(path) = &target.path else { return Ok(None) };

    let (name, host) = match &target.host {
        TargetHost::Address(ip) => (Ok(ServerName::from(*ip)), address.to_string()),
        TargetHost::Name(name) if port == if target.tls { 443 } else { 80 } => {
            (ServerName::try_from(name.to_string()), name.to_string())
        }
        TargetHost::Name(name) => (ServerName::try_from(name.to_string()), format!("{name}:{port}")),
    };
    let stream: Box<dyn Stream> = if target.tls {
        let mut roots = tls::roots(&trust.cluster_ca);
        roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned());
        let name = name.map_err(|error| failure(Reason::Tls, error.to_string()))?;
        Box::new(connect::secure(tcp, name, roots, timeout).await?)
    } else {
        Box::new(tcp)
    };
    let status = Connection::over(stream, host).await?.status(path, timeout).await?;
    let expected = if target.expect_status.is_empty() { &[200..=399][..] } else { &target.expect_status };
    if expected.iter().any(|range| range.contains(&status.as_u16())) { Ok(None) } else { Err(status_failure(status)) }
}
