//! One thread, and a prompt end on a signal.

use std::process::ExitCode;

use super::Failure;

/// A read that hangs keeps its thread for ever; sources wait on one each, so a few leave room for the rest.
const BLOCKING_THREADS: usize = 8;

/// Those threads only read files and parse input of bounded depth.
const BLOCKING_STACK: usize = 1024 * 1024;

#[derive(Debug, Clone, Copy, strum::Display)]
pub enum Signal {
    #[strum(to_string = "SIGINT")]
    Interrupt = 2,
    #[strum(to_string = "SIGTERM")]
    Terminate = 15,
}

/// The work's result, or the signal that ended it. As a container's first process we get no default handlers.
pub fn until_signal<T>(work: impl Future<Output = T>) -> Result<Result<T, Signal>, Failure> {
    until_signal_then(work, async {})
}

fn until_signal_then<T>(
    work: impl Future<Output = T>,
    tidy: impl Future<Output = ()>,
) -> Result<Result<T, Signal>, Failure> {
    let cannot_start = |error| Failure::Unknown(format!("cannot start the runtime: {error}"));
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(BLOCKING_THREADS)
        .thread_stack_size(BLOCKING_STACK)
        .build()
        .map_err(cannot_start)?;
    let work = Box::pin(work);
    let outcome = runtime.block_on(async {
        let (mut interrupt, mut terminate) = cfg_select! {
            windows => (tokio::signal::windows::ctrl_c()?, tokio::signal::windows::ctrl_close()?),
            _ => {{
                use tokio::signal::unix::{SignalKind, signal};
                (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)
            }}
        };
        Ok(tokio::select! {
            biased;
            _ = interrupt.recv() => Err(Signal::Interrupt),
            _ = terminate.recv() => Err(Signal::Terminate),
            result = work => Ok(result),
        })
    });
    runtime.block_on(tidy);
    // Dropping the runtime would wait for a read that hangs.
    runtime.shutdown_background();
    outcome.map_err(cannot_start)
}

/// Runs long work on a thread of its own, so that a signal still ends the command at once.
pub async fn aside<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Failure> {
    let (done, outcome) = tokio::sync::oneshot::channel();
    let thread = std::thread::Builder::new().spawn(move || drop(done.send(work())));
    thread.map_err(|error| Failure::Unknown(format!("cannot start a thread: {error}")))?;
    outcome.await.map_err(|_| Failure::Unknown("a thread ended early".into()))
}

/// Runs a command that ends by itself. A signal gives the exit code that a shell would.
pub fn command(work: impl Future<Output = Result<ExitCode, Failure>>) -> Result<ExitCode, Failure> {
    command_then(work, async {})
}

/// The same, for one that has something to `tidy` however it ends.
pub fn command_then(
    work: impl Future<Output = Result<ExitCode, Failure>>,
    tidy: impl Future<Output = ()>,
) -> Result<ExitCode, Failure> {
    until_signal_then(work, tidy)?.unwrap_or_else(|signal| Ok((128 + signal as u8).into()))
}
