//! Sending one probe until it shows what is hoped for, or patience runs out.

use std::time::Duration;

use nodenet_client::connectivity::wire::{Goal, Measured, Probe, Tries};
use nodenet_client::request::carry_out;
use nodenet_core::request::Request;
use tokio::time::{Instant, sleep};

use crate::pod_lookup::look_up;
use crate::probes::Prober;

const PAUSE: Duration = Duration::from_millis(250);
/// A first try that waited out its whole timeout would hide how soon the thing began to work.
const FIRST_TIMEOUT: Duration = Duration::from_millis(300);
/// Four pairs' worth of these miss a node's loss of one in ten less than once in a thousand runs.
const STEADY_BURSTS: usize = 5;
const DOUBTFUL_BURSTS: usize = 8;
/// Hardly one run in a thousand gets so many clean ones from a Service that misleads a third of its connections.
const SETTLED_BURSTS: usize = 8;
/// Fewer may be chance.
const LOSSY: usize = 3;

pub async fn measure(probe: &Probe) -> Measured {
    match probe {
        Probe::Order(order) => Measured::Results(Box::new(Box::pin(carry_out(order, look_up, drop)).await)),
        Probe::Repeat { request, goal: Goal::Blocked, patience } => until_blocked(request, *patience).await,
        Probe::Repeat { request, goal: Goal::Settled, patience } => {
            until_open(request, SETTLED_BURSTS, *patience).await
        }
        Probe::Repeat { request, goal, patience } => match until_open(request, 1, *patience).await {
            met @ Measured::Met(_) if *goal == Goal::Steady => loss(request).await.map_or(met, Measured::Missed),
            other => other,
        },
    }
}

async fn burst(request: &Request) -> Tries {
    let attempts = Prober::default().run(request).await;
    Tries { sent: attempts.len(), failures: attempts.into_iter().filter_map(|attempt| attempt.failure).collect() }
}

/// Until so many bursts in a row are clean. A row that has begun may end after `patience`.
async fn until_open(request: &Request, bursts: usize, patience: Duration) -> Measured {
    let began = Instant::now();
    loop {
        let (at, is_last) = (began.elapsed(), began.elapsed() >= patience);
        let timeout = if is_last { request.timeout() } else { request.timeout().min(FIRST_TIMEOUT + at / 2) };
        let mut row = burst(&Request { timeout_ms: timeout.as_millis() as u64, ..request.clone() }).await;
        for _ in 1..bursts {
            if !row.is_clean() {
                break;
            }
            row.add(burst(request).await);
        }
        match row {
            row if row.is_clean() => return Measured::Met(at),
            row if is_last => return Measured::Missed(row),
            _ => sleep(PAUSE).await,
        }
    }
}

/// Twice in a row, since a server that waits for a CPU is silent too.
async fn until_blocked(request: &Request, patience: Duration) -> Measured {
    let (began, mut blocked_at) = (Instant::now(), None);
    loop {
        let at = began.elapsed();
        let tries = burst(request).await;
        let is_blocked =
            tries.failures.iter().filter(|failure| failure.reason.is_silence()).count() == tries.sent.max(1);
        match blocked_at {
            Some(first) if is_blocked => return Measured::Met(first),
            _ if !is_blocked && at >= patience => return Measured::Missed(tries),
            _ => blocked_at = is_blocked.then_some(at),
        }
        sleep(2 * PAUSE).await;
    }
}

async fn loss(request: &Request) -> Option<Tries> {
    let mut all = Tries::default();
    for done in 0..DOUBTFUL_BURSTS {
        if done == STEADY_BURSTS && all.failures.is_empty() {
            break;
        }
        all.add(burst(request).await);
    }
    (all.failures.len() >= LOSSY).then_some(all)
}
