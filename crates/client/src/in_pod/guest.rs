//! The side that runs in the container.

use std::fs::File;
use std::io::{self, BufRead, Read};
use std::time::Duration;

use tokio::time::Instant;

/// Where the image has it.
pub(super) const PROGRAM: &str = "/nodenet";
const WAIT_COMMAND: &str = "wait-in-pod";
const LONGEST_INPUT: u64 = 1 << 20;
const LOOK_EVERY: Duration = Duration::from_secs(1);

pub(super) fn arguments_to_wait(idle: Duration) -> Vec<String> {
    vec![WAIT_COMMAND.into(), humantime::format_duration(idle).to_string()]
}

/// A command holds a shared lock on it while it runs. That needs neither a socket nor a place to write.
fn own_program() -> io::Result<File> {
    File::open(std::env::current_exe()?)
}

/// Keeps the container running until no command has run in it for this long.
pub async fn wait(idle: Duration) {
    let mut used = Instant::now();
    while used.elapsed() < idle {
        tokio::time::sleep(LOOK_EVERY).await;
        if own_program().is_ok_and(|program| matches!(program.try_lock(), Err(std::fs::TryLockError::WouldBlock))) {
            used = Instant::now();
        }
    }
}

/// A command's input: its argument, or else one line of standard input. The future ends once the client has gone.
pub fn input(argument: Option<&str>) -> io::Result<(String, impl Future<Output = ()> + use<>)> {
    let (gone, has_gone) = tokio::sync::oneshot::channel();
    let mut line = argument.unwrap_or_default().to_owned();
    if argument.is_none() {
        let in_use = own_program().and_then(|program| program.lock_shared().map(|()| program));
        io::stdin().lock().take(LONGEST_INPUT).read_line(&mut line)?;
        std::thread::Builder::new().spawn(move || {
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            drop((gone.send(()), in_use));
        })?;
    }
    Ok((line, async {
        if has_gone.await.is_err() {
            std::future::pending().await
        }
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_wait_starts_anew_when_a_command_ends() {
        let (began, in_use) = (Instant::now(), own_program().unwrap());
        in_use.lock_shared().unwrap();
        let command = async {
            tokio::time::sleep(Duration::from_millis(100_500)).await;
            drop(in_use);
        };
        tokio::join!(wait(Duration::from_secs(20)), command);
        assert_eq!(began.elapsed().as_secs(), 120);
    }
}
