//! Running programs.

use std::io::{Seek, Write};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use nodenet_testkit::Command;

/// The command's trimmed standard output, or an error that quotes all that it printed.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    let arguments: Vec<_> = command.get_args().collect();
    ensure!(output.status.success(), "{:?} {arguments:?}: {}\n{stdout}{stderr}", command.get_program(), output.status);
    Ok(stdout.trim().to_owned())
}

pub fn input(text: &str) -> Result<Stdio> {
    let mut file = tempfile::tempfile()?;
    file.write_all(text.as_bytes())?;
    file.rewind()?;
    Ok(file.into())
}
