//! Sending probes. The agent and the canary run the same code, each from its own network.

mod api_server;
mod connect;
pub mod dns;
pub mod echo;
mod http;
mod kube_proxy;
mod lookup;
mod mtu;
pub mod reserved;
pub mod responder;
mod target;
#[cfg(test)]
mod tests;

use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures_util::future::join_all;
use nodenet_core::model::{Attempt, Failure, Learnt, Message, Reason};
use nodenet_core::request::{BURST, ProbeAction, Request};
use tokio::time::{Instant, sleep};

/// Spreads a burst, so that one full queue does not lose all of it.
const BURST_GAP: Duration = Duration::from_millis(15);

type Outcome = Result<Option<Learnt>, Failure>;

#[derive(Default)]
pub struct Prober {
    trust: Mutex<Trust>,
    kept: api_server::KeptConnections,
}

#[derive(Default, Clone)]
struct Trust {
    cluster_ca: Arc<str>,
    token: Option<Arc<str>>,
}

/// How long the request can take.
pub fn longest(request: &Request) -> Duration {
    let timeout = request.timeout();
    BURST_GAP * BURST
        + match request.action {
            ProbeAction::ApiHandshake { .. } | ProbeAction::ApiReady { .. } => api_server::longest(timeout),
            ProbeAction::PathMtu { .. } => mtu::longest(timeout),
            ProbeAction::Target(_) => target::longest(timeout),
            _ => timeout * 2,
        }
}

impl Prober {
    pub fn trust(&self, cluster_ca: &str, token: Option<&str>) {
        *self.trust.lock().unwrap_or_else(PoisonError::into_inner) =
            Trust { cluster_ca: cluster_ca.into(), token: token.map(Arc::from) };
    }

    /// Ends within [`longest`].
    pub async fn run(&self, request: &Request) -> Vec<Attempt> {
        let attempt = |index: u32| async move {
            if index > 0 {
                sleep(BURST_GAP * index).await;
            }
            let started = Instant::now();
            let outcome = self.once(&request.action, request.timeout()).await;
            let micros = u64::try_from(started.elapsed().as_micros()).unwrap_or(u64::MAX);
            match outcome {
                Ok(learnt) => Attempt { micros, failure: None, learnt },
                Err(failure) => Attempt { micros, failure: Some(failure), learnt: None },
            }
        };
        join_all((0..request.tries.clamp(1, BURST)).map(attempt))
            .await
            .into_iter()
            .map(mtu::fail_if_blackholed)
            .collect()
    }

    async fn once(&self, action: &ProbeAction, timeout: Duration) -> Outcome {
        let trust = || self.trust.lock().unwrap_or_else(PoisonError::into_inner).clone();
        // Boxed, so that a burst of small probes does not reserve the room of a TLS handshake for each.
        match action {
            ProbeAction::Dns { server, protocol, name, question } => {
                Box::pin(dns::ask(*server, *protocol, name, question, timeout)).await
            }
            ProbeAction::Search { resolver, name, expected } => {
                Box::pin(lookup::expect(resolver, name, *expected, timeout)).await
            }
            ProbeAction::Connect { address } => connect::tcp(*address, timeout).await.map(|_| None),
            ProbeAction::Get { address, path } => Box::pin(http::get_plain(*address, path, timeout)).await,
            ProbeAction::ApiHandshake { address, judge } => {
                Box::pin(api_server::fresh(*address, *judge, &trust(), timeout)).await
            }
            ProbeAction::ApiReady { address, service } => {
                Box::pin(self.kept.ready(*address, *service, &trust(), timeout)).await
            }
            ProbeAction::Echo { address, protocol } => Box::pin(echo::ask(*address, *protocol, timeout)).await,
            ProbeAction::PathMtu { address } => Box::pin(mtu::measure(*address, timeout)).await,
            ProbeAction::Target(target) => Box::pin(target::probe(target, &trust(), timeout)).await,
            ProbeAction::ProxyHeardSince { address, since } => {
                Box::pin(kube_proxy::heard_since(*address, *since, timeout)).await
            }
        }
    }
}

pub fn failure(reason: Reason, detail: impl Into<Message>) -> Failure {
    Failure { reason, detail: detail.into(), resolving: false }
}

fn io_failure(error: io::Error) -> Failure {
    use io::ErrorKind::*;
    match error.kind() {
        TimedOut => failure(Reason::Timeout, ""),
        ConnectionRefused => failure(Reason::Refused, ""),
        ConnectionReset | ConnectionAborted | BrokenPipe => failure(Reason::Refused, "connection reset"),
        PermissionDenied => failure(Reason::Refused, "by a firewall rule"),
        UnexpectedEof => failure(Reason::NoReply, "connection closed"),
        HostUnreachable => failure(Reason::Unreachable, "no route to host"),
        // A blackhole route gives EINVAL.
        NetworkUnreachable | NetworkDown | InvalidInput => failure(Reason::Unreachable, "no route"),
        _ if nodenet_io::listen::family_is_missing(&error) => failure(Reason::Unreachable, "no address to send from"),
        _ => failure(Reason::Local, error.to_string()),
    }
}

/// Fails with this reason when the time is up.
async fn within<T>(
    time: Duration,
    reason: Reason,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    tokio::time::timeout(time, work).await.unwrap_or_else(|_| Err(failure(reason, "")))
}
