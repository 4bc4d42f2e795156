//! Standard output, standard error and the exit code.

use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use nodenet_core::model::Status;
use nodenet_render::plain;
use serde::Serialize;

use super::Failure;

pub const FAILING: u8 = 1;
pub const BAD_USAGE: u8 = 2;
pub const UNKNOWN: u8 = 3;
pub const EXIT_CODES: &str = "Exit codes: 0 healthy or degraded, 1 failing, 2 bad usage, 3 unknown.";

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

impl Format {
    /// For a command that has neither `--strict` nor `--verbose`.
    pub fn give(self, status: Status, text: impl Display, data: &impl Serialize) -> Result<ExitCode, Failure> {
        VerdictArgs { output: self, strict: false, verbose: false }.give(status, text, data)
    }
}

#[derive(clap::Args)]
pub struct VerdictArgs {
    /// How to print the verdict
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    /// Exit 1 when degraded, too
    #[arg(long)]
    strict: bool,
    /// Leave nothing out of the text
    #[arg(short, long)]
    pub verbose: bool,
}

impl VerdictArgs {
    pub fn is_json(&self) -> bool {
        matches!(self.output, Format::Json)
    }

    pub fn accepts(&self, status: Status) -> bool {
        self.code(status) == 0
    }

    pub fn give(&self, status: Status, text: impl Display, data: &impl Serialize) -> Result<ExitCode, Failure> {
        match self.output {
            Format::Text => print(text)?,
            Format::Json => print_json(serde_json::to_vec_pretty(data))?,
        }
        Ok(self.code(status).into())
    }

    fn code(&self, status: Status) -> u8 {
        match status {
            Status::Degraded if self.strict => FAILING,
            Status::Healthy | Status::Degraded => 0,
            Status::Failing => FAILING,
            Status::Unknown | Status::NotApplicable => UNKNOWN,
        }
    }
}

/// The status that says more against a node: not knowing outweighs a warning, and a known failure outweighs that.
pub fn worse(one: Status, other: Status) -> Status {
    std::cmp::max_by_key(one, other, |status| match status {
        Status::NotApplicable => 0,
        Status::Healthy => 1,
        Status::Degraded => 2,
        Status::Unknown => 3,
        Status::Failing => 4,
    })
}

/// Colours are kept on a terminal, unless `NO_COLOR` is set.
pub fn print(text: impl Display) -> Result<(), Failure> {
    write(anstream::stdout(), text.to_string().as_bytes())
}

pub fn print_json(json: serde_json::Result<Vec<u8>>) -> Result<(), Failure> {
    let json = json.map_err(|error| Failure::Unknown(format!("cannot make JSON: {error}")))?;
    write(std::io::stdout(), &[json.trim_ascii_end(), b"\n"].concat())
}

/// What `-o json` prints in place of an answer. Standard error has the message too, should this fail.
pub fn print_error(message: &str) {
    let _ = print_json(serde_json::to_vec(&serde_json::json!({"error": plain(message)})));
}

/// One line on standard error, where a failure to write has nowhere to go.
pub fn remark(text: &str) {
    let _ = writeln!(std::io::stderr(), "nodenet: {}", plain(text));
}

pub fn cannot_write(error: &std::io::Error) -> Failure {
    Failure::Unknown(format!("cannot write to standard output: {error}"))
}

fn write(mut stream: impl Write, bytes: &[u8]) -> Result<(), Failure> {
    match stream.write_all(bytes).and_then(|()| stream.flush()) {
        // A reader such as `head` has what it wants, and the exit code still gives the verdict.
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(cannot_write(&error)),
        _ => Ok(()),
    }
}
