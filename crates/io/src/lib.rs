//! The plumbing that the client and the programs on a node share.

pub mod clock;
pub mod encoding;
pub mod http;
pub mod listen;
#[cfg(target_os = "linux")]
pub mod sock_diag;
pub mod tls;

/// The innermost cause; the layers of an HTTP client around it add only their own names.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error).to_string()
}
