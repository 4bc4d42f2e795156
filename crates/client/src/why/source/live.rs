//! Reading from the API server, with the user's own rights.

use bytes::Bytes;
use http::StatusCode;
use nodenet_core::prose::shell_word;

use super::Read;
use crate::api::{Api, ReadError};
use crate::why::report::{Stage, Step};

/// Why something could not be read.
#[derive(Debug, Clone)]
pub struct Unread {
    pub reason: String,
    /// The right that is missing, as `kubectl auth can-i` takes it.
    pub right: Option<String>,
}

impl Unread {
    /// `verb` and `resource` name the right that the request needed.
    pub fn of(error: &ReadError, api: &Api, verb: &str, resource: &str, namespace: Option<&str>) -> Self {
        let place = namespace.map_or("across the cluster".into(), |namespace| format!("in the namespace {namespace}"));
        // Admission refuses with the same status, and then no right is missing.
        if !error.is_forbidden() || (verb == "patch" && !error.cause.contains("cannot patch")) {
            return format!("cannot {verb} {resource} {place} at {}: {}", api.server, error.cause).into();
        }
        let scope = namespace.map_or("-A".into(), |namespace| format!("-n {}", shell_word(namespace)));
        Self {
            reason: format!("you may not {verb} {resource} {place}"),
            right: Some(format!("{verb} {} {scope}", resource.replace('/', " --subresource "))),
        }
    }

    pub fn step(&self, stage: Stage) -> Step {
        let step = stage.unknown(&self.reason);
        match &self.right {
            Some(right) => step.next_command(
                "Ask for the right. This says whether you have it.",
                format!("kubectl auth can-i {right}"),
            ),
            None => step,
        }
    }
}

impl From<String> for Unread {
    fn from(reason: String) -> Self {
        Self { reason, right: None }
    }
}

/// The body, or `None` for "not found". `verb` and `resource` name the right that the request needs.
pub async fn call(
    api: &Api,
    request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    verb: &str,
    resource: &str,
    namespace: Option<&str>,
) -> Read<Option<Bytes>> {
    let failed = |status, cause| Unread::of(&ReadError { status, cause }, api, verb, resource, namespace);
    let request = request.map_err(|error| failed(None, error.to_string()))?;
    let reply = api.send(request).await.map_err(|cause| failed(None, cause))?;
    match reply.status {
        StatusCode::NOT_FOUND if reply.api_message().is_some() => Ok(None),
        status if status.is_success() => Ok(Some(reply.body)),
        status => Err(failed(Some(status), reply.complaint())),
    }
}
