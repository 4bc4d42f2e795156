use std::process::ExitCode;

use super::output::{self, Format};

/// Why a command gave no answer.
#[derive(Debug)]
pub enum Failure {
    /// A bad flag, setting or file.
    Usage(String),
    Unknown(String),
}

impl Failure {
    pub fn report(&self, format: Format) -> ExitCode {
        let (message, code) = match self {
            Self::Usage(message) => (message, output::BAD_USAGE),
            Self::Unknown(message) => (message, output::UNKNOWN),
        };
        output::remark(&format!("error: {message}"));
        if let Format::Json = format {
            output::print_error(message);
        }
        code.into()
    }
}
