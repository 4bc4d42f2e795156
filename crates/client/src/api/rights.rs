//! Requests that the user's own rights may not cover.

use bytes::Bytes;
use http::StatusCode;
use kube::api::PostParams;
use kube::core::Request;
use nodenet_core::prose::shell_word;
use nodenet_k8s::kind::Kind;
use serde_json::{Value, json};

use super::{Api, ReadError};

pub type Read<T> = Result<T, Unread>;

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
        // Admission refuses with the same status, and then no right is missing.
        let may_be_admission = ["patch", "create"].contains(&verb) && !error.cause.contains(&format!("cannot {verb}"));
        if !error.is_forbidden() || may_be_admission {
            return format!("cannot {verb} {resource} {} at {}: {}", place(namespace), api.server, error.cause).into();
        }
        Self::forbidden(verb, resource, namespace)
    }

    pub fn forbidden(verb: &str, resource: &str, namespace: Option<&str>) -> Self {
        let scope = namespace.map_or("-A".into(), |namespace| format!("-n {}", shell_word(namespace)));
        Self {
            reason: format!("you may not {verb} {resource} {}", place(namespace)),
            right: Some(format!("{verb} {} {scope}", resource.replace('/', " --subresource "))),
        }
    }
}

fn place(namespace: Option<&str>) -> String {
    namespace.map_or("across the cluster".into(), |namespace| format!("in the namespace {namespace}"))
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

/// The object as it was stored, or `None` if there is no such namespace.
pub async fn create(
    api: &Api,
    kind: &Kind,
    namespace: Option<&str>,
    object: &Value,
    dry_run: bool,
) -> Read<Option<Bytes>> {
    let params = PostParams { dry_run, ..PostParams::default() };
    let request = Request::new(kind.path(namespace)).create(&params, object.to_string().into_bytes());
    call(api, request, "create", &kind.resource(), namespace).await
}

/// Whether the user may do this to a part of a pod, such as `exec`. Where the API server does not say, it is worth trying.
pub async fn may(api: &Api, verb: &str, part: &str, namespace: &str, pod: Option<&str>) -> bool {
    let wanted = json!({"verb": verb, "resource": "pods", "subresource": part, "namespace": namespace, "name": pod});
    let review = json!({"spec": {"resourceAttributes": wanted}}).to_string();
    let reviews = Request::new("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews");
    let Ok(request) = reviews.create(&Default::default(), review.into_bytes()) else { return true };
    let answer = api.send(request).await.ok().and_then(|reply| serde_json::from_slice::<Value>(&reply.body).ok());
    answer.is_none_or(|answer| answer["status"]["allowed"] != false)
}
