//! Reading from the API server, with the user's own rights.

use bytes::Bytes;
use http::StatusCode;
use kube::api::ListParams;
use kube::core::Request;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Query, Read};
use crate::api::Api;
use crate::why::objects::Kind;
use crate::why::question::is_name;
use crate::why::report::{Stage, Step};
use crate::why::words::shell;

const PAGE_SIZE: u32 = 500;
const MOST_PAGES: usize = 200;

/// Why something could not be read.
#[derive(Debug, Clone)]
pub struct Unread {
    pub reason: String,
    /// The right that is missing, as `kubectl auth can-i` takes it.
    pub right: Option<String>,
}

impl Unread {
    pub fn step(&self, stage: Stage) -> Step {
        let next_step = self.right.as_ref().map(|right| format!("ask for the right; kubectl auth can-i {right}"));
        Step { next_step, ..stage.unknown(&self.reason) }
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
    let place = namespace.map_or("across the cluster".into(), |namespace| format!("in the namespace {namespace}"));
    let failed = |cause: String| Unread::from(format!("cannot {verb} {resource} {place} at {}: {cause}", api.server));
    let reply = api.send(request.map_err(|error| failed(error.to_string()))?).await.map_err(failed)?;
    match reply.status {
        StatusCode::NOT_FOUND if reply.api_message().is_some() || verb == "list" => Ok(None),
        // Admission refuses with the same status, and then no right is missing.
        StatusCode::FORBIDDEN if verb != "patch" || reply.complaint().contains("cannot patch") => {
            let scope = namespace.map_or("-A".into(), |namespace| format!("-n {}", shell(namespace)));
            Err(Unread {
                reason: format!("you may not {verb} {resource} {place}"),
                right: Some(format!("{verb} {} {scope}", resource.replace('/', " --subresource "))),
            })
        }
        status if status.is_success() => Ok(Some(reply.body)),
        _ => Err(failed(reply.complaint())),
    }
}

fn parse<T: DeserializeOwned>(kind: &Kind, body: &[u8]) -> Read<T> {
    serde_json::from_slice(body)
        .map_err(|error| format!("the API server's {} cannot be read: {error}", kind.plural).into())
}

pub async fn get<T: DeserializeOwned>(api: &Api, kind: &Kind, namespace: Option<&str>, name: &str) -> Read<Option<T>> {
    if !is_name(name) || !namespace.is_none_or(is_name) {
        return Ok(None);
    }
    let request = Request::new(kind.path(namespace)).get(name, &Default::default());
    call(api, request, "get", &kind.resource(), namespace).await?.map(|body| parse(kind, &body)).transpose()
}

pub async fn list<T: DeserializeOwned>(api: &Api, query: &Query<'_>) -> Read<Vec<T>> {
    let mut items = Vec::new();
    let mut token = None;
    for _ in 0..MOST_PAGES {
        let Some(body) = page(api, query, token).await? else { return Ok(items) };
        let page: Page<T> = parse(query.kind, &body)?;
        items.extend(page.items.into_iter().flatten());
        token = page.metadata.next.filter(|next| !next.is_empty());
        if token.is_none() {
            return Ok(items);
        }
    }
    Err(format!("the list of {} goes on past {MOST_PAGES} pages", query.kind.plural).into())
}

async fn page(api: &Api, query: &Query<'_>, continue_token: Option<String>) -> Read<Option<Bytes>> {
    let mut params = ListParams {
        label_selector: (!query.labels.is_empty()).then(|| query.labels.to_string()),
        field_selector: query.field.clone(),
        continue_token,
        ..ListParams::default()
    };
    // A search of the whole cluster is answered from the API server's cache and its indexes, not from etcd.
    params = if query.field.is_some() { params.match_any() } else { params.limit(PAGE_SIZE) };
    let request = Request::new(query.kind.path(query.namespace));
    let request = if query.metadata_only { request.list_metadata(&params) } else { request.list(&params) };
    call(api, request, "list", &query.kind.resource(), query.namespace).await
}

#[derive(Deserialize)]
struct Page<T> {
    #[serde(default)]
    metadata: PageMeta,
    items: Option<Vec<T>>,
}

#[derive(Default, Deserialize)]
struct PageMeta {
    #[serde(rename = "continue")]
    next: Option<String>,
}
