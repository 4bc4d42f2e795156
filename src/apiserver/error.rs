use std::time::Duration;

use nodenet_core::model::Observed;

/// The texts reach the report, so none quotes an object: a pod's spec may hold secrets.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Unreachable(String),
    #[error("the connection to the API server broke")]
    Broken,
    #[error("the API server did not answer in time")]
    Timeout,
    #[error("the API server rejects the agent's token (401)")]
    Unauthorized,
    #[error("RBAC denies the agent permission to {0}")]
    Forbidden(String),
    #[error("the API server denies what it allowed before, as it does while it starts (403)")]
    Starting,
    #[error("the API server does not serve it")]
    NotFound,
    #[error("the API server does not support the request")]
    Unsupported,
    #[error("the watch has expired")]
    Expired,
    #[error("the API server is throttling the agent (429)")]
    Throttled { retry_after: Duration },
    #[error("the API server answers {0}")]
    Status(u16),
    #[error("the API server's answer is unreadable: {0}")]
    Malformed(String),
    #[error("the API server's answer is too large")]
    TooLarge,
}

impl Error {
    /// Whether what was read before is still the best knowledge, because asking again may well succeed.
    pub fn is_passing(&self) -> bool {
        !matches!(self, Self::Forbidden(_) | Self::NotFound | Self::Unsupported)
    }

    /// Replaces an observation with this failure, unless its last value is worth keeping.
    pub fn mark<T>(&self, observed: &mut Observed<T>) -> bool {
        let reason = self.to_string();
        match (self, &*observed) {
            (_, Observed::Present(_) | Observed::NotApplicable(_)) if self.is_passing() => return false,
            (_, Observed::Unknown(old) | Observed::NotApplicable(old)) if *old == reason => return false,
            (Self::NotFound | Self::Unsupported, _) => *observed = Observed::NotApplicable(reason.into()),
            _ => *observed = Observed::Unknown(reason.into()),
        }
        true
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Malformed(format!("unexpected JSON at byte {}", error.column()))
    }
}

impl From<hyper::Error> for Error {
    fn from(_: hyper::Error) -> Self {
        Self::Broken
    }
}

impl From<tokio::time::error::Elapsed> for Error {
    fn from(_: tokio::time::error::Elapsed) -> Self {
        Self::Timeout
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outage_keeps_the_last_value_and_a_denial_does_not() {
        let mut observed = Observed::Present(1);
        assert!(!Error::Timeout.mark(&mut observed));
        assert_eq!(observed, Observed::Present(1));
        assert!(Error::Forbidden("list pods".into()).mark(&mut observed));
        assert_eq!(observed.why_unknown(), Some("RBAC denies the agent permission to list pods"));
    }

    #[test]
    fn a_parse_error_quotes_nothing() {
        let error = Error::from(serde_json::from_str::<u8>(r#""http://user:secret@proxy""#).unwrap_err());
        assert!(!error.to_string().contains("secret"));
    }
}
