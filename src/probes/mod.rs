//! Sending probes. The agent and the canary run the same code, each from its own network.

mod api_server;
mod both_types;
mod connect;
pub mod dns;
pub mod echo;
mod exchange;
mod fresh_port;
mod http;
mod kernel_time;
mod kube_proxy;
mod lookup;
mod mtu;
pub mod reserved;
pub mod responder;
mod stopwatch;
mod target;
#[cfg(test)]
mod tests;

use std::future::{poll_fn, ready};
use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::Poll;
use std::time::Duration;

use futures_util::future::{BoxFuture, join_all};
use futures_util::stream::{BoxStream, FuturesUnordered};
use futures_util::{FutureExt, StreamExt};
use nodenet_core::model::{Attempt, Failure, Learnt, Message, Protocol, Reason};
use nodenet_core::request::{BURST, ProbeAction, Question, Request};
use stopwatch::{Stopwatch, within};
use tokio::sync::Semaphore;
use tokio::time::sleep;

/// Spreads a burst, so that one full queue does not lose all of it.
const BURST_GAP: Duration = Duration::from_millis(15);

/// Each holds a socket, and in an outage every try would.
static LISTENERS: Semaphore = Semaphore::const_new(256);

/// The answers that come to a run's tries after their timeout. It ends when none is listened for any more.
pub type LateAnswers = BoxStream<'static, Attempt>;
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

/// How long the request can take, while its prober is scheduled.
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

    /// Ends within [`longest`]. Tries that failed for want of a CPU are left out.
    pub async fn run(&self, request: &Request) -> Vec<Attempt> {
        let one = |index| async move {
            let stopwatch = Stopwatch::new(false);
            let outcome = stopwatch.time(self.in_turn(index, request)).await;
            judged(outcome, &stopwatch)
        };
        join_all(tries(request).map(one)).await.into_iter().flatten().collect()
    }

    /// The same, but tries that time out go on listening.
    pub async fn run_and_listen(self: Arc<Self>, request: Request) -> (Vec<Attempt>, LateAnswers) {
        let request = Arc::new(request);
        let one = |index| {
            let stopwatch = Stopwatch::new(listens_on(&request.action, index));
            let (prober, request) = (self.clone(), request.clone());
            let work = stopwatch.time(async move { prober.in_turn(index, &request).await });
            until_overdue(work.boxed(), stopwatch)
        };
        let (attempts, listeners): (Vec<_>, Vec<_>) = join_all(tries(&request).map(one)).await.into_iter().unzip();
        let listeners: FuturesUnordered<_> = listeners.into_iter().flatten().collect();
        (attempts.into_iter().flatten().collect(), listeners.filter_map(ready).boxed())
    }

    async fn in_turn(&self, index: u32, request: &Request) -> Outcome {
        if index > 0 {
            sleep(BURST_GAP * index).await;
        }
        self.once(&request.action, request.timeout()).await
    }

    async fn once(&self, action: &ProbeAction, timeout: Duration) -> Outcome {
        let trust = || self.trust.lock().unwrap_or_else(PoisonError::into_inner).clone();
        // Boxed, so that a burst of small probes does not reserve the room of a TLS handshake for each.
        match action {
            ProbeAction::Dns { server, name, question: Question::BothTypes { is_uncached }, .. } => {
                Box::pin(both_types::ask(*server, name, *is_uncached, timeout)).await
            }
            ProbeAction::Dns { server, protocol, name, question } => {
                Box::pin(dns::ask(*server, *protocol, name, question, timeout)).await
            }
            ProbeAction::Search { resolver, name, expected } => {
                Box::pin(lookup::expect(resolver, name, *expected, timeout)).await
            }
            ProbeAction::Connect { address } => Box::pin(connect::tcp(*address, timeout)).await.map(|_| None),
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

fn tries(request: &Request) -> std::ops::Range<u32> {
    0..request.tries.clamp(1, BURST)
}

/// A connection that is kept waiting sends its SYN again and again, so one in a burst is enough.
fn listens_on(action: &ProbeAction, index: u32) -> bool {
    let is_udp = matches!(
        action,
        ProbeAction::Dns { protocol: Protocol::Udp, .. } | ProbeAction::Echo { protocol: Protocol::Udp, .. }
    );
    action.listens_on() && (is_udp || index == 0)
}

/// Runs a try to its end, or until it has failed but listens on. In that case, also gives the rest of it.
async fn until_overdue(
    mut work: BoxFuture<'static, Outcome>,
    stopwatch: Stopwatch,
) -> (Option<Attempt>, Option<BoxFuture<'static, Option<Attempt>>>) {
    let ended = poll_fn(|context| match work.poll_unpin(context) {
        Poll::Ready(outcome) => Poll::Ready(Ok(outcome)),
        Poll::Pending => stopwatch.overdue().map_or(Poll::Pending, |overdue| Poll::Ready(Err(overdue))),
    });
    let (failure, waited) = match ended.await {
        Ok(outcome) => return (judged(outcome, &stopwatch), None),
        Err(overdue) => overdue,
    };
    let rest = LISTENERS.try_acquire().ok().map(|permit| {
        work.map(move |outcome| {
            drop(permit);
            let is_answer = outcome.as_ref().err().is_none_or(|failure| {
                !failure.reason.is_silence()
                    && !matches!(failure.reason, Reason::NoReply | Reason::Malformed | Reason::Local)
            });
            is_answer.then(|| attempt(outcome, stopwatch.total()))
        })
        .boxed()
    });
    (Some(attempt(Err(failure), waited)), rest)
}

fn judged(outcome: Outcome, stopwatch: &Stopwatch) -> Option<Attempt> {
    let is_void = outcome.as_ref().is_err_and(|failure| stopwatch.was_own_doing(failure));
    (!is_void).then(|| attempt(outcome, stopwatch.total()))
}

fn attempt(outcome: Outcome, took: Duration) -> Attempt {
    let micros = u64::try_from(took.as_micros()).unwrap_or(u64::MAX);
    match outcome {
        Ok(learnt) => both_types::fail_without_aaaa(mtu::fail_if_blackholed(Attempt { micros, failure: None, learnt })),
        Err(failure) => Attempt { micros, failure: Some(failure), learnt: None },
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
