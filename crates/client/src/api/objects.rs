//! Reading objects from the API server: one by its name, or a list page by page.

use std::fmt::Display;

use http::StatusCode;
use http::header::ACCEPT;
use kube::api::{GetParams, ListParams};
use kube::core::Request;
use nodenet_k8s::kind::Kind;
use nodenet_k8s::{ListMeta, Meta, Named, Resource};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::Api;
use crate::Failure;

const PAGE_SIZE: u32 = 500;
/// Twenty times the nodes of the largest supported cluster.
const MOST_PAGES: usize = 200;

/// Which objects of a kind to list. The default is all of them.
#[derive(Clone, Default)]
pub struct Query<'a> {
    pub namespace: Option<&'a str>,
    /// As `kubectl -l` takes them.
    pub labels: Option<String>,
    /// As `kubectl --field-selector` takes it.
    pub field: Option<String>,
}

pub struct ReadError {
    /// `None` unless the API server has refused.
    pub status: Option<StatusCode>,
    pub cause: String,
}

impl ReadError {
    fn of(cause: impl Display) -> Self {
        Self { status: None, cause: cause.to_string() }
    }

    pub fn is_forbidden(&self) -> bool {
        self.status == Some(StatusCode::FORBIDDEN)
    }

    /// Of a list, this means that the kind is not served.
    pub fn is_not_found(&self) -> bool {
        self.status == Some(StatusCode::NOT_FOUND)
    }

    /// The failure to list `what`.
    pub fn about(self, what: &str, api: &Api) -> Failure {
        let message = format!("cannot list {what} at {}: {}", api.server, self.cause);
        if self.status == Some(StatusCode::BAD_REQUEST) { Failure::Usage(message) } else { Failure::Unknown(message) }
    }
}

type Built = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

#[derive(Deserialize)]
struct Page<T> {
    metadata: ListMeta,
    items: Option<Vec<T>>,
}

impl Api {
    /// `None` if there is no such object.
    pub async fn object<T: DeserializeOwned>(
        &self,
        kind: &Kind,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<T>, ReadError> {
        let request = Request::new(kind.path(namespace)).get(name, &GetParams::default());
        let reply = self.send(request.map_err(ReadError::of)?).await.map_err(ReadError::of)?;
        // A 404 in other words comes from something that is no API server.
        if reply.status == StatusCode::NOT_FOUND && reply.api_message().is_some() {
            return Ok(None);
        }
        decode(&reply, kind.name).map(Some)
    }

    pub async fn list<T: Resource>(&self, query: Query<'_>) -> Result<Vec<T>, ReadError> {
        self.list_as(T::KIND, query, |object| object).await
    }

    /// What `keep` makes of each object, so that no more than a page of them is held whole.
    pub async fn list_as<T: DeserializeOwned, Kept>(
        &self,
        kind: &Kind,
        query: Query<'_>,
        keep: impl Fn(T) -> Kept,
    ) -> Result<Vec<Kept>, ReadError> {
        self.pages(kind, query, Request::list, keep).await
    }

    pub async fn list_metadata(&self, kind: &Kind, query: Query<'_>) -> Result<Vec<Meta>, ReadError> {
        self.pages(kind, query, Request::list_metadata, |object: Named| object.metadata).await
    }

    /// It asks for a row of a table alone. Even a Secret's metadata may hold its data, where `kubectl apply` has made it.
    pub async fn has(&self, kind: &Kind, namespace: &str, name: &str) -> Result<bool, ReadError> {
        #[derive(Deserialize)]
        struct Table {
            rows: Option<Vec<IgnoredAny>>,
        }
        let path = format!("{}?includeObject=None&fieldSelector=metadata.name%3D{name}", kind.path(Some(namespace)));
        let request = http::Request::get(path).header(ACCEPT, "application/json;as=Table;v=v1;g=meta.k8s.io");
        let reply = self.send(request.body(Vec::new()).map_err(ReadError::of)?).await.map_err(ReadError::of)?;
        Ok(decode::<Table>(&reply, "table")?.rows.is_some_and(|rows| !rows.is_empty()))
    }

    async fn pages<T: DeserializeOwned, Kept>(
        &self,
        kind: &Kind,
        query: Query<'_>,
        build: fn(&Request, &ListParams) -> Built,
        keep: impl Fn(T) -> Kept,
    ) -> Result<Vec<Kept>, ReadError> {
        let request = Request::new(kind.path(query.namespace));
        let params = ListParams { label_selector: query.labels, field_selector: query.field, ..ListParams::default() };
        // A search by a field is answered from the API server's cache and its indexes, not from etcd.
        let mut params = if params.field_selector.is_some() { params.match_any() } else { params.limit(PAGE_SIZE) };
        let mut kept = Vec::new();
        for _ in 0..MOST_PAGES {
            let reply = self.send(build(&request, &params).map_err(ReadError::of)?).await.map_err(ReadError::of)?;
            let page: Page<T> = decode(&reply, "list")?;
            kept.extend(page.items.into_iter().flatten().map(&keep));
            params.continue_token = page.metadata.next_page();
            if params.continue_token.is_none() {
                return Ok(kept);
            }
        }
        Err(ReadError::of(format!("the list goes on past {MOST_PAGES} pages")))
    }
}

fn decode<T: DeserializeOwned>(reply: &super::Reply, what: &str) -> Result<T, ReadError> {
    if !reply.status.is_success() {
        return Err(ReadError { status: Some(reply.status), cause: reply.complaint() });
    }
    serde_json::from_slice(&reply.body).map_err(|error| ReadError::of(format!("not a {what}: {error}")))
}
