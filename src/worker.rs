//! A thread for calls that can block, so that a dead disk or a held kernel lock never stops the runtime.

use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use crate::patience;

/// Healthy reads take milliseconds; this leaves room for a throttled container, and still fits in a round.
const READ_PATIENCE: Duration = Duration::from_secs(2);
/// An fsync on a busy disk can take seconds.
const HUNG_AFTER: Duration = Duration::from_secs(30);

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
        format!("reading {what} has not finished in {} s", READ_PATIENCE.as_secs())
    }
}

/// Owns an `S` on one thread, and runs jobs on it in order. A stuck job cannot be interrupted.
pub struct Worker<S> {
    jobs: Result<mpsc::Sender<Job<S>>, String>,
    activity: Activity,
    busy_since: Arc<Mutex<Option<Instant>>>,
    /// Closed when the last read ends, and when that was due.
    reading: Option<(oneshot::Receiver<()>, Instant)>,
}

impl<S: 'static> Worker<S> {
    pub fn start(name: &str, state: impl FnOnce(Activity) -> S + Send + 'static) -> Self {
        let (activity, busy_since) = (Activity::default(), Arc::<Mutex<_>>::default());
        let (its_activity, its_busy_since) = (activity.clone(), busy_since.clone());
        let mark = move |since| *its_busy_since.lock().unwrap_or_else(PoisonError::into_inner) = since;
        let (jobs, queue) = mpsc::channel::<Job<S>>();
        let thread = std::thread::Builder::new().name(name.into()).spawn(move || {
            let mut state = state(its_activity);
            for job in queue {
                mark(Some(Instant::now()));
                job(&mut state);
                mark(None);
            }
        });
        let jobs = thread.map(|_| jobs).map_err(|error| format!("cannot start the {name} thread: {error}"));
        Self { jobs, activity, busy_since, reading: None }
    }

    /// Never waits. The queue has no limit, so the caller bounds what it submits.
    pub fn submit<T: Send + 'static>(&self, job: impl FnOnce(&mut S) -> T + Send + 'static) -> oneshot::Receiver<T> {
        let (answer, answered) = oneshot::channel();
        if let Ok(jobs) = &self.jobs {
            let _ = jobs.send(Box::new(move |state| drop(answer.send(job(state)))));
        }
        answered
    }

    /// Waits for a job that should be quick. While one is overdue, no more are submitted.
    ///
    /// Cancel-safe. The error is the reason for the report.
    pub async fn read<T: Send + 'static>(
        &mut self,
        job: impl FnOnce(&mut S) -> T + Send + 'static,
    ) -> Result<T, String> {
        if let Some((ended, due)) = &mut self.reading {
            timeout_at(*due, ended).await.map(drop).map_err(|_| self.activity.hung())?;
        }
        let (end, ended) = oneshot::channel();
        let answered = self.submit(move |state| {
            let _end = end;
            job(state)
        });
        self.reading = Some((ended, Instant::now() + READ_PATIENCE));
        let answer = patience::while_running(READ_PATIENCE, answered).await.0.map_err(|_| self.activity.hung())?;
        answer.map_err(|_| self.trouble().unwrap_or_else(|| "the reading thread has ended".into()))
    }

    /// Blocks until all that was submitted is done, for at most `patience`. Returns whether it is.
    pub fn flush(&self, patience: Duration) -> bool {
        let (done, is_done) = mpsc::channel();
        self.submit(move |_| done.send(()));
        is_done.recv_timeout(patience).is_ok()
    }

    /// Why jobs are not being done: the thread did not start, or has been on one for [`HUNG_AFTER`].
    pub fn trouble(&self) -> Option<String> {
        let busy_since = *self.busy_since.lock().unwrap_or_else(PoisonError::into_inner);
        let hung = busy_since.filter(|since| since.elapsed() > HUNG_AFTER);
        self.jobs.as_ref().err().cloned().or_else(|| hung.map(|_| format!("no answer in {} s", HUNG_AFTER.as_secs())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_hang_is_named_takes_no_more_jobs_and_ends_by_itself() {
        let mut worker = Worker::start("test", |activity| (activity, 0));
        let (release, held) = std::sync::mpsc::channel::<()>();
        let hung = worker.read(move |(activity, _)| {
            activity.set("/slow/file");
            held.recv().ok()
        });
        assert_eq!(hung.await.unwrap_err(), "reading /slow/file has not finished in 2 s");
        let count = |(_, jobs): &mut (Activity, u32)| std::mem::replace(jobs, *jobs + 1);
        assert!(worker.read(count).await.unwrap_err().contains("/slow/file"));

        drop(release);
        let deadline = Instant::now() + Duration::from_secs(30);
        let earlier_jobs = loop {
            match worker.read(count).await {
                Ok(jobs) => break jobs,
                Err(reason) => assert!(Instant::now() < deadline, "{reason}"),
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        };
        assert_eq!(earlier_jobs, 0);
    }

    #[tokio::test(start_paused = true)]
    async fn a_job_that_does_not_end_is_trouble_until_it_does() {
        const LONG: Duration = Duration::from_secs(60);
        let worker = Worker::start("test", |_| ());
        let ((release, held), (begin, begun)) = (mpsc::channel::<()>(), mpsc::channel());
        worker.submit(move |()| begin.send(()).map(|()| held.recv()));
        begun.recv_timeout(LONG).unwrap();
        assert_eq!((worker.flush(Duration::from_millis(10)), worker.trouble()), (false, None));
        tokio::time::advance(HUNG_AFTER + LONG).await;
        assert_eq!(worker.trouble().unwrap(), "no answer in 30 s");

        drop(release);
        assert!(worker.flush(LONG));
        let deadline = std::time::Instant::now() + LONG;
        while worker.trouble().is_some() {
            assert!(std::time::Instant::now() < deadline);
        }
    }
}
