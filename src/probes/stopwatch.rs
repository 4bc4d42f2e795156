//! Timing one try. Its time is that of its waits for the other end, and never that of the prober's own work.

use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use nodenet_core::model::{Failure, Reason};
use nodenet_core::request::LISTEN_ON;
use tokio::time::Instant;

use super::failure;
use crate::patience::{self, GaveUp};

/// Servers close a connection on which nothing is said for a second or two.
const IDLE_TOO_LONG: Duration = Duration::from_secs(1);

tokio::task_local! {
    static CURRENT: Stopwatch;
}

#[derive(Clone)]
pub struct Stopwatch(Arc<Mutex<Reading>>);

#[derive(Default)]
struct Reading {
    waits: Vec<(Instant, Duration)>,
    listens_on: bool,
    gave_up: bool,
    /// The try has failed so, but is still listening.
    overdue: Option<(Failure, Duration)>,
}

impl Reading {
    /// Waits that overlap count once.
    fn total(&mut self) -> Duration {
        self.waits.sort_unstable();
        let (mut total, mut counted_until) = (Duration::ZERO, None);
        for (began, took) in self.waits.iter().copied() {
            let from = counted_until.map_or(began, |until: Instant| until.max(began));
            total += (began + took).saturating_duration_since(from);
            counted_until = Some(from.max(began + took));
        }
        total
    }
}

impl Stopwatch {
    pub fn new(listens_on: bool) -> Self {
        Self(Arc::new(Mutex::new(Reading { listens_on, ..Reading::default() })))
    }

    /// The waits in `work` are noted here.
    pub fn time<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        CURRENT.scope(self.clone(), work)
    }

    pub fn total(&self) -> Duration {
        self.read(Reading::total)
    }

    /// Whether the try may have failed so only because the prober was not scheduled.
    pub fn was_own_doing(&self, failure: &Failure) -> bool {
        let was_hung_up_on =
            matches!(failure.reason, Reason::NoReply | Reason::Refused | Reason::Tls) && !failure.detail.is_empty();
        self.read(|reading| {
            let lasted = reading.waits.iter().map(|(began, _)| began.elapsed()).max().unwrap_or_default();
            reading.gave_up || (was_hung_up_on && lasted > reading.total() + IDLE_TOO_LONG)
        })
    }

    pub fn overdue(&self) -> Option<(Failure, Duration)> {
        self.read(|reading| reading.overdue.clone())
    }

    fn read<T>(&self, read: impl FnOnce(&mut Reading) -> T) -> T {
        read(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

fn current<T: Default>(read: impl FnOnce(&mut Reading) -> T) -> T {
    CURRENT.try_with(|stopwatch| stopwatch.read(read)).unwrap_or_default()
}

pub fn note(began: Instant, took: Duration) {
    current(|reading| reading.waits.push((began, took)));
}

pub fn is_overdue() -> bool {
    current(|reading| reading.overdue.is_some())
}

/// Waits for the answer to what was sent then. The caller notes how long an answer took, which only the kernel knows.
pub async fn answer<T>(
    sent: Instant,
    timeout: Duration,
    silence: Failure,
    mut work: Pin<&mut impl Future<Output = T>>,
) -> Result<T, Failure> {
    if let Some(done) = patience::by(sent + timeout, &mut work).await {
        return Ok(done);
    }
    let listens_on = current(|reading| {
        if reading.listens_on && reading.overdue.is_none() {
            reading.overdue = Some((silence.clone(), reading.total().max(timeout)));
        }
        reading.listens_on
    });
    if listens_on && let Some(done) = patience::by(sent + timeout + LISTEN_ON, work).await {
        return Ok(done);
    }
    note(sent, timeout);
    Err(silence)
}

/// Times an exchange of several steps, which fails with this reason when the time is up.
pub async fn within<T>(
    time: Duration,
    reason: Reason,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let began = Instant::now();
    let (done, ran) = patience::while_running(time, work).await;
    note(began, ran);
    current(|reading| reading.gave_up |= matches!(done, Err(GaveUp::Unscheduled)));
    done.map_err(|_| failure(reason, if reason == Reason::Tls { "no answer in time" } else { "" }))?
}
