use std::error::Error;
use std::process::ExitCode;

use super::output;
use crate::config;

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

/// The innermost cause; the layers of an HTTP client around it add only their own names.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error).to_string()
}
