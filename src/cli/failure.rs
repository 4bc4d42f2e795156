use std::process::ExitCode;

use super::output;
use crate::config;
pub use crate::kube::root_cause;

/// Why a command gave no answer.
#[derive(Debug)]
pub enum Failure {
    /// A bad flag, setting or file.
    Usage(String),
    Unknown(String),
}

impl Failure {
    pub fn report(&self) -> ExitCode {
        let (message, code) = match self {
            Self::Usage(message) => (message, output::BAD_USAGE),
            Self::Unknown(message) => (message, output::UNKNOWN),
        };
        output::remark(&format!("error: {message}"));
        code.into()
    }
}

impl From<config::Error> for Failure {
    fn from(error: config::Error) -> Self {
        Self::Usage(error.to_string())
    }
}
