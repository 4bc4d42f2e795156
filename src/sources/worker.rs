//! A thread for reads that can block, so that a dead disk or a held kernel lock never stops the runtime.

use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

/// Healthy reads take milliseconds; this leaves room for a throttled container, and still fits in a round.
const PATIENCE: Duration = Duration::from_secs(2);

type Job<S> = Box<dyn FnOnce(&mut S) + Send>;

/// What the thread is reading, for the message when it hangs.
#[derive(Clone, Default)]
pub struct Activity(Arc<Mutex<String>>);

impl Activity {
    pub fn set(&self, what: &str) {
        if let Ok(mut current) = self.0.lock() {
            what.clone_into(&mut current);
        }
    }

    fn hung(&self) -> String {
        let what = self.0.lock().map(|what| what.clone()).unwrap_or_default();
        format!("reading {what} has not finished in {} s", PATIENCE.as_secs())
    }
}

/// Owns an `S` on one thread. A stuck call cannot be interrupted, so no more are made until it returns.
pub struct Worker<S> {
    jobs: Result<SyncSender<Job<S>>, String>,
    activity: Activity,
    /// Closed when the last job ends, and when that was due.
    running: Option<(oneshot::Receiver<()>, Instant)>,
}

impl<S: 'static> Worker<S> {
    pub fn start(name: &str, state: impl FnOnce(Activity) -> S + Send + 'static) -> Self {
        let activity = Activity::default();
        let shared = activity.clone();
        let (jobs, queue) = sync_channel::<Job<S>>(1);
        let thread = std::thread::Builder::new().name(name.into()).spawn(move || {
            let mut state = state(shared);
            queue.into_iter().for_each(|job| job(&mut state));
        });
        let jobs = thread.map(|_| jobs).map_err(|error| format!("cannot start the {name} thread: {error}"));
        Self { jobs, activity, running: None }
    }

    /// Cancel-safe. The error is the reason for the report.
    pub async fn run<T: Send + 'static>(
        &mut self,
        job: impl FnOnce(&mut S) -> T + Send + 'static,
    ) -> Result<T, String> {
        const GONE: &str = "the reading thread has ended";
        if let Some((ended, due)) = &mut self.running {
            timeout_at(*due, ended).await.map(drop).map_err(|_| self.activity.hung())?;
            self.running = None;
        }
        let (answer, answered) = oneshot::channel();
        let (end, ended) = oneshot::channel();
        let job = Box::new(move |state: &mut S| {
            let result = job(state);
            drop(end);
            let _ = answer.send(result);
        });
        self.jobs.as_ref()?.try_send(job).map_err(|_| GONE)?;
        let due = Instant::now() + PATIENCE;
        self.running = Some((ended, due));
        timeout_at(due, answered).await.map_err(|_| self.activity.hung())?.map_err(|_| GONE.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_hang_is_named_takes_no_more_jobs_and_ends_by_itself() {
        let mut worker = Worker::start("test", |activity| (activity, 0));
        let (release, held) = std::sync::mpsc::channel::<()>();
        let hung = worker.run(move |(activity, _)| {
            activity.set("/slow/file");
            held.recv().ok()
        });
        assert_eq!(hung.await.unwrap_err(), "reading /slow/file has not finished in 2 s");
        let count = |(_, jobs): &mut (Activity, u32)| std::mem::replace(jobs, *jobs + 1);
        assert!(worker.run(count).await.unwrap_err().contains("/slow/file"));

        drop(release);
        let deadline = Instant::now() + Duration::from_secs(30);
        let earlier_jobs = loop {
            match worker.run(count).await {
                Ok(jobs) => break jobs,
                Err(reason) => assert!(Instant::now() < deadline, "{reason}"),
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        };
        assert_eq!(earlier_jobs, 0);
    }
}
