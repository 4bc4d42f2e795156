//! Asking an API server whether it is ready, verified as a pod would verify it.

use std::collections::VecDeque;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use http::StatusCode;
use nodenet_core::model::{Failure, Reason};
use nodenet_io::tls;

use super::http::{Connection, status_failure};
use super::{Outcome, Trust, connect, failure};

/// With etcd frozen, `/readyz` takes 4 s to say so.
const READYZ_TIMEOUT: Duration = Duration::from_secs(6);
/// A handshake is two round trips and some arithmetic on a server that may be busy.
const HANDSHAKE_TRIPS: u32 = 3;
/// More API servers than any cluster has; the bound only sheds those that have gone.
const MOST_KEPT: usize = 8;

pub fn longest(timeout: Duration) -> Duration {
    timeout * (1 + HANDSHAKE_TRIPS) + READYZ_TIMEOUT * 2
}

async fn open(address: SocketAddr, service: IpAddr, trust: &Trust, timeout: Duration) -> Result<Connection, Failure> {
    let roots = tls::roots(&trust.cluster_ca);
    if roots.is_empty() {
        return Err(failure(Reason::Local, "the cluster's CA certificate is not at hand"));
    }
    let tcp = connect::tcp(address, timeout).await?;
    let stream = connect::secure(tcp, service.into(), roots, timeout * HANDSHAKE_TRIPS).await?;
    Connection::over(Box::new(stream), address.to_string()).await
}

pub(super) async fn fresh(address: SocketAddr, judge: bool, trust: &Trust, timeout: Duration) -> Outcome {
    let mut connection = open(address, address.ip(), trust, timeout).await?;
    let (status, body) = connection.get("/readyz", trust.token.as_deref(), READYZ_TIMEOUT).await?;
    if judge { readiness(status, &body) } else { Ok(None) }
}

fn readiness(status: StatusCode, body: &str) -> Outcome {
    // 401, 403 and 429 are about us, and come from a server that is serving.
    if !status.is_server_error() {
        return Ok(None);
    }
    let failing: Vec<&str> =
        body.lines().filter_map(|line| line.strip_prefix("[-]")?.split(' ').next()).take(8).collect();
    let mut failure = status_failure(status);
    if !failing.is_empty() {
        failure.detail = format!("/readyz gives {}; failing checks: {}", status.as_u16(), failing.join(", ")).into();
    }
    Err(failure)
}

struct Kept {
    address: SocketAddr,
    connection: Connection,
    /// What is served changes only with a restart, which ends the connection.
    serves_apps: bool,
}

#[derive(Default)]
pub struct KeptConnections(Mutex<VecDeque<Kept>>);

impl KeptConnections {
    pub(super) async fn ready(
        &self,
        address: SocketAddr,
        service: IpAddr,
        trust: &Trust,
        timeout: Duration,
    ) -> Outcome {
        let mut kept = match self.take(address) {
            Some(kept) => kept,
            None => Kept { address, connection: open(address, service, trust, timeout).await?, serves_apps: false },
        };
        let token = trust.token.as_deref();
        let (status, body) = kept.connection.get("/readyz", token, READYZ_TIMEOUT).await?;
        let mut outcome = readiness(status, &body);
        if outcome.is_ok() && !kept.serves_apps {
            let (status, body) = kept.connection.get("/apis/apps", token, READYZ_TIMEOUT).await?;
            kept.serves_apps = status.is_success() && body.contains("\"apps/v1\"");
            if !kept.serves_apps && (status.is_success() || status.is_server_error() || status == StatusCode::NOT_FOUND)
            {
                outcome = Err(failure(
                    Reason::Status,
                    format!("discovery lacks apps/v1: /apis/apps gives {}", status.as_u16()),
                ));
            }
        }
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.push_front(kept);
        all.truncate(MOST_KEPT);
        outcome
    }

    fn take(&self, address: SocketAddr) -> Option<Kept> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|kept| !kept.connection.is_closed());
        let index = all.iter().position(|kept| kept.address == address)?;
        all.remove(index)
    }
}
