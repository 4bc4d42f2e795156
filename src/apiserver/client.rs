//! Requests to the API server, each bounded in time and memory.
//!
//! The `kube` crate builds them, but its client does not send them: it buffers answers whole, and logs one that it cannot parse,
//! which for a pod would print its environment.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, RETRY_AFTER, USER_AGENT};
use http::{HeaderValue, Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use kube::core::params::{GetParams, PostParams};
use nodenet_core::model::Api;
use nodenet_io::root_cause;
use nodenet_k8s::kind::Kind;
use nodenet_k8s::{ListMeta, Object};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::backoff::{Backoff, up_to};
use super::connection::State;
use super::error::Error;
use super::query::{MOST_BYTES, Query, split_name};
use super::split::Splitter;
use super::status::Status;
use super::{credentials, dial};

/// For the answer to start, and for each further part of it.
const PATIENCE: Duration = Duration::from_secs(10);
/// An API server takes requests before it has loaded its roles, and denies them.
const RBAC_WARM_UP: Duration = Duration::from_secs(30);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(120);

/// Is given each object of an answer.
pub type Each<'a> = &'a mut (dyn FnMut(&[u8]) -> Result<(), Error> + Send);
pub type Body = UnsyncBoxBody<Bytes, Error>;
type Built = Result<Request<Vec<u8>>, kube::core::request::Error>;

pub struct Listed {
    pub version: String,
    pub bytes: usize,
    /// The token for the next page, if there is one.
    pub next_page: Option<String>,
}

/// A kubeconfig's way to the API server, for a command. It stands in for the service account and the connection.
#[derive(Clone)]
pub struct Login {
    pub client: kube::Client,
    pub ca_pem: String,
    pub server: Option<SocketAddr>,
}

pub struct Options {
    pub login: Option<Login>,
    /// The folder with `token` and `ca.crt`.
    pub credentials_dir: PathBuf,
    /// Where to look for the kubelet's connections, when no server is known.
    pub proc_dir: PathBuf,
    /// Tried before the Service.
    pub preferred: Option<SocketAddr>,
    /// Tried after the servers that were learnt.
    pub configured: Vec<SocketAddr>,
    /// Resolved when no known address answers.
    pub named: Option<super::NamedServer>,
}

/// Without a login, requests wait until [`maintain`](super::connection::maintain) runs.
pub struct Client {
    pub status: Arc<Status>,
    pub(super) options: Options,
    pub(super) connection: watch::Sender<State>,
    /// 0 until it is known.
    nodes: AtomicUsize,
}

impl Client {
    /// `api` holds the addresses that are known at the start.
    pub fn new(options: Options, api: Api) -> Arc<Self> {
        let connection = watch::Sender::new(State::Starting);
        Arc::new(Self { status: Status::new(api), options, connection, nodes: AtomicUsize::new(0) })
    }

    /// A rough size of the cluster, which decides how widely retries and Events are spread.
    pub fn nodes(&self) -> usize {
        self.nodes.load(Ordering::Relaxed)
    }

    pub fn set_nodes(&self, nodes: usize) {
        self.nodes.store(nodes, Ordering::Relaxed);
    }

    pub fn has_login(&self) -> bool {
        self.options.login.is_some()
    }

    pub(super) fn reconnect(&self) {
        if let State::Up(connection) = &*self.connection.borrow() {
            connection.broken.notify_one();
        }
    }

    pub async fn list(&self, query: &Query, each: Each<'_>) -> Result<Listed, Error> {
        read_list(self.send("list", query.kind, query.request().list(&query.params)).await?, query, each).await
    }

    /// Lists as `kubectl get` does, which is a quarter of the size of the objects' metadata. `each` is given the
    /// columns' definitions and then the rows.
    pub async fn list_table(&self, query: &Query, each: Each<'_>) -> Result<Listed, Error> {
        let mut request = list_request(query, "includeObject=None")?;
        request.headers_mut().insert(ACCEPT, HeaderValue::from_static("application/json;as=Table;g=meta.k8s.io;v=v1"));
        read_list(self.send("list", query.kind, Ok(request)).await?, query, each).await
    }

    /// Reads `namespace/name` from the server's cache, and adds the answer's size to `bytes`. `None`: it is gone.
    pub async fn get<T: Object>(&self, name: &str, bytes: &mut usize) -> Result<Option<T::Slim>, Error> {
        Ok(self.get_of::<T>(T::KIND, name, bytes).await?.map(T::slim))
    }

    /// The same for a type that several API groups serve.
    pub async fn get_of<T: DeserializeOwned + Send>(
        &self,
        kind: &'static Kind,
        name: &str,
        bytes: &mut usize,
    ) -> Result<Option<T>, Error> {
        let (namespace, name) = split_name(name);
        let request = Query::new(kind, namespace).request().get(name, &GetParams::any());
        let body = match self.send("get", kind, request).await {
            Err(Error::NotFound) => return Ok(None),
            other => other?,
        };
        let mut found = None;
        *bytes += read(body, &mut Splitter::stream(kind), MOST_BYTES, &mut |object| {
            found = Some(serde_json::from_slice(object)?);
            Ok(())
        })
        .await?;
        found.map(Some).ok_or_else(|| Error::Malformed("it is empty".into()))
    }

    pub async fn watch(&self, query: &Query, version: &str, lifetime: Duration) -> Result<Body, Error> {
        let mut query = query.clone();
        query.params.resource_version = Some(version.into());
        // The crate's own watch request refuses a lifetime of five minutes or more.
        let watch = format!("watch=true&allowWatchBookmarks=true&timeoutSeconds={}", lifetime.as_secs());
        self.send("watch", query.kind, Ok(list_request(&query, &watch)?)).await
    }

    pub async fn create(&self, query: &Query, object: Vec<u8>) -> Result<(), Error> {
        self.write("create", query.kind, query.request().create(&PostParams::default(), object)).await
    }

    /// Sends a request whose answer is of no interest.
    pub async fn write(&self, verb: &str, kind: &'static Kind, request: Built) -> Result<(), Error> {
        let body = self.send(verb, kind, request).await?;
        read(body, &mut Splitter::stream(kind), MOST_BYTES, &mut |_| Ok(())).await.map(drop)
    }

    /// Waits until it is worth asking again after `error`.
    pub async fn pause_after(&self, error: &Error, backoff: &mut Backoff) {
        let mut state = self.connection.subscribe();
        // Lets the connection's task see a failure that this request saw first.
        sleep(Duration::from_millis(50)).await;
        if matches!(*state.borrow(), State::Down(_)) {
            // Reconnecting is itself backed off, so there is no need to wait twice.
            let _ = state.wait_for(|state| matches!(state, State::Up(_))).await;
            return sleep(up_to(Duration::from_millis(500))).await;
        }
        let asked = match error {
            Error::Throttled { retry_after } => *retry_after,
            // Only an upgrade of the API server changes these.
            Error::NotFound | Error::Unsupported => Duration::from_secs(600),
            _ => Duration::ZERO,
        };
        sleep(asked + backoff.next(self.nodes())).await;
    }

    /// The response, and whether the server may only just have started.
    async fn exchange(&self, request: Request<Vec<u8>>) -> Result<(Response<Body>, bool), Error> {
        if let Some(login) = &self.options.login {
            let response = timeout(PATIENCE, login.client.send(request.map(Into::into))).await?.map_err(|error| {
                // The crate's own words can quote a credential plugin's output.
                let cause = if let kube::Error::Auth(_) = error { "no credentials".into() } else { root_cause(&error) };
                Error::Unreachable(format!("cannot reach the API server ({cause})"))
            })?;
            return Ok((response.map(|body| body.map_err(|_| Error::Broken).boxed_unsync()), false));
        }
        let mut state = self.connection.subscribe();
        let state = state.wait_for(|state| !matches!(state, State::Starting)).await.map(|state| state.clone());
        let mut connection = match state {
            Ok(State::Up(connection)) => connection,
            Ok(State::Down(error)) => return Err(self.status.cause_of(error)),
            Ok(State::Starting) | Err(_) => return Err(Error::Timeout),
        };
        let request = self.address_and_sign(request).ok_or(Error::Unsupported)?;
        let response = timeout(PATIENCE, connection.sender.send_request(request)).await?;
        let response = response.map_err(|_| {
            connection.broken.notify_one();
            self.status.cause_of(Error::Broken)
        })?;
        Ok((response.map(|body| body.map_err(Error::from).boxed_unsync()), connection.opened.elapsed() < RBAC_WARM_UP))
    }

    async fn send(&self, verb: &str, kind: &'static Kind, request: Built) -> Result<Body, Error> {
        let (response, is_new) = self.exchange(request.map_err(|_| Error::Unsupported)?).await?;
        let permission = format!("{verb} {}", kind.plural);
        let status = response.status().as_u16();
        self.status.note_token(status == 401);
        if status == 403 && is_new && self.status.was_granted(&permission) {
            return Err(Error::Starting);
        }
        if matches!(status, 200..300 | 403 | 404) {
            self.status.note_permission(&permission, status == 403);
        }
        match status {
            200..300 => Ok(response.into_body()),
            400 => Err(Error::Unsupported),
            401 => Err(Error::Unauthorized),
            403 => Err(Error::Forbidden(permission)),
            404 => Err(Error::NotFound),
            410 => Err(Error::Expired),
            429 => Err(Error::Throttled { retry_after: retry_after(&response) }),
            _ => Err(Error::Status(status)),
        }
    }

    fn address_and_sign(&self, request: Request<Vec<u8>>) -> Option<Request<Full<Bytes>>> {
        let mut request = request.map(Full::from);
        *request.uri_mut() = format!("https://{}{}", dial::SERVER_NAME, request.uri()).parse().ok()?;
        let headers = request.headers_mut();
        headers.insert(USER_AGENT, HeaderValue::from_static(concat!("nodenet/", env!("CARGO_PKG_VERSION"))));
        if let Some(token) = credentials::read_token(&self.options.credentials_dir)
            && let Ok(mut bearer) = HeaderValue::try_from(format!("Bearer {token}"))
        {
            bearer.set_sensitive(true);
            headers.insert(AUTHORIZATION, bearer);
        }
        Some(request)
    }
}

/// With `more` parameters than the crate knows.
fn list_request(query: &Query, more: &str) -> Result<Request<Vec<u8>>, Error> {
    let mut request = query.request().list(&query.params).map_err(|_| Error::Unsupported)?;
    *request.uri_mut() = format!("{}&{more}", request.uri()).parse().map_err(|_| Error::Unsupported)?;
    Ok(request)
}

fn retry_after(response: &Response<Body>) -> Duration {
    let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    Duration::from_secs(seconds.unwrap_or(1)).min(MAX_RETRY_AFTER)
}

async fn read_list(body: Body, query: &Query, each: Each<'_>) -> Result<Listed, Error> {
    #[derive(Deserialize)]
    struct Envelope {
        metadata: ListMeta,
    }
    let mut splitter = Splitter::list(query.kind);
    let bytes = read(body, &mut splitter, query.most_bytes, each).await?;
    let Envelope { metadata } = serde_json::from_slice(splitter.envelope())?;
    let next_page = metadata.next_page();
    Ok(Listed { version: metadata.resource_version, bytes, next_page })
}

async fn read(mut body: Body, splitter: &mut Splitter, most_bytes: usize, each: Each<'_>) -> Result<usize, Error> {
    let mut bytes = 0;
    while let Some(frame) = timeout(PATIENCE, body.frame()).await? {
        let chunk = frame?.into_data().unwrap_or_default();
        bytes += chunk.len();
        if bytes > most_bytes {
            return Err(Error::TooLarge);
        }
        splitter.feed(&chunk, each)?;
    }
    Ok(bytes)
}
