//! Timeouts for a process that may itself be stopped, throttled or starved. When it wakes, a plain timeout fires before
//! the work has had a look at what came meanwhile.

use std::pin::pin;
use std::time::Duration;

use tokio::time::{Instant, timeout, timeout_at};

/// A timer that fires this late shows that the process was not running.
const STALL: Duration = Duration::from_millis(5);
/// Enough for the runtime to poll its sockets, and for a responder in this very process to answer.
const LAST_LOOK: Duration = Duration::from_millis(2);
/// A stall is only seen from the end of the step in which it began, so short waits take short steps.
const SHORTEST_STEP: Duration = Duration::from_millis(10);
const LONGEST_STEP: Duration = Duration::from_millis(100);
/// A process that hardly ever runs must still finish: it gives up when it is past both of these.
const MOST_STALLS: u32 = 4;
pub const MOST_STALLED: Duration = Duration::from_secs(5);

/// For work that goes on without this process, such as a packet's round trip. What has come by the time that the process
/// looks still counts.
pub async fn by<T>(mut deadline: Instant, work: impl Future<Output = T>) -> Option<T> {
    let mut work = pin!(work);
    for look in 0..=MOST_STALLS {
        match timeout_at(deadline, &mut work).await {
            Ok(done) => return Some(done),
            Err(_) if look > 0 && deadline.elapsed() < STALL => break,
            Err(_) => deadline = Instant::now() + LAST_LOOK,
        }
    }
    None
}

#[derive(Debug, PartialEq)]
pub enum GaveUp {
    TimedOut,
    /// The process ran too little to tell.
    Unscheduled,
}

/// For work in several steps, each of which needs this process. Only the time in which it ran counts, and is returned.
pub async fn while_running<T>(time: Duration, work: impl Future<Output = T>) -> (Result<T, GaveUp>, Duration) {
    let mut work = pin!(work);
    let (began, mut ran, mut stalls) = (Instant::now(), Duration::ZERO, 0);
    loop {
        let step = (ran / 4).clamp(SHORTEST_STEP, LONGEST_STEP).min(time.saturating_sub(ran).max(LAST_LOOK));
        let stepped = Instant::now();
        let done = timeout(step, &mut work).await;
        let took = stepped.elapsed();
        let has_stalled = took > step + STALL;
        ran += if has_stalled { step } else { took };
        stalls += u32::from(has_stalled);
        match done {
            Ok(done) => return (Ok(done), ran),
            Err(_) if ran >= time && (!has_stalled || ran >= time + LAST_LOOK * MOST_STALLS) => {
                return (Err(GaveUp::TimedOut), ran);
            }
            Err(_) if stalls > MOST_STALLS && began.elapsed() > ran + MOST_STALLED => {
                return (Err(GaveUp::Unscheduled), ran);
            }
            Err(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use tokio::time::{advance, sleep};

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// Lets the process run for a moment between stalls of 3 s.
    async fn stutter(stalls: u32) {
        for _ in 0..stalls {
            sleep(Duration::from_millis(1)).await;
            advance(SECOND * 3).await;
        }
    }

    #[tokio::test(start_paused = true)]
    async fn stalls_do_not_use_up_the_time_of_work_in_steps() {
        let steps = async {
            for _ in 0..10 {
                sleep(Duration::from_millis(5)).await;
            }
        };
        let ((done, ran), ()) = tokio::join!(while_running(SECOND, steps), stutter(3));
        assert!(done.is_ok() && ran < SECOND / 5, "{done:?} after {ran:?}");
    }

    #[tokio::test(start_paused = true)]
    async fn work_that_never_ends_times_out_only_if_the_process_ran() {
        let began = Instant::now();
        assert_eq!(while_running(SECOND, pending::<()>()).await.0, Err(GaveUp::TimedOut));
        assert!((SECOND..SECOND + STALL).contains(&began.elapsed()));
        let ((done, _), ()) = tokio::join!(while_running(SECOND, pending::<()>()), stutter(20));
        assert_eq!(done, Err(GaveUp::Unscheduled));
    }
}
