//! The transport against a scripted API server on loopback, for the answers that a real one gives only by accident.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::StreamBody;
use hyper::body::{Frame, Incoming};
use hyper_util::rt::{TokioExecutor, TokioIo};
use nodenet_core::model::Api;
use nodenet_k8s::kind::{Kind, NODE};
use nodenet_k8s::{Meta, Object, Resource};
use rustls::pki_types::PrivateKeyDer;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};

use super::query::Query;
use super::*;

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
struct Node {
    metadata: Meta,
}

impl Resource for Node {
    const KIND: &'static Kind = NODE;
}

impl Object for Node {
    type Slim = String;

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn is_dispensable(&self) -> bool {
        self.metadata.resource_version == "1"
    }

    fn slim(self) -> String {
        self.metadata.resource_version
    }
}

fn node(name: &str, version: &str) -> Value {
    json!({"metadata": {"name": name, "resourceVersion": version}})
}

type Body = mpsc::UnboundedSender<Value>;
type Asked = (Request<Incoming>, oneshot::Sender<(u16, mpsc::UnboundedReceiver<Value>)>);

struct Server {
    address: SocketAddr,
    credentials: tempfile::TempDir,
    requests: mpsc::UnboundedReceiver<Asked>,
}

impl Server {
    async fn start() -> Self {
        let identity = rcgen::generate_simple_self_signed([dial::SERVER_NAME.to_owned()]).unwrap();
        let credentials = tempfile::tempdir().unwrap();
        std::fs::write(credentials.path().join("ca.crt"), identity.cert.pem()).unwrap();
        std::fs::write(credentials.path().join("token"), "first\n").unwrap();
        let key = PrivateKeyDer::Pkcs8(identity.signing_key.serialize_der().into());
        let config = rustls::ServerConfig::builder_with_provider(nodenet_io::tls::provider());
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let mut config = config.with_single_cert(vec![identity.cert.der().clone()], key).unwrap();
        config.alpn_protocols = vec![b"h2".to_vec()];
        let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let (ask, requests) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let Ok(stream) = acceptor.accept(stream).await else { continue };
                let ask = ask.clone();
                let service = hyper::service::service_fn(move |request| {
                    let (answer, answered) = oneshot::channel();
                    let _ = ask.send((request, answer));
                    async move {
                        let (status, mut parts): (u16, mpsc::UnboundedReceiver<Value>) = answered.await?;
                        let frame = |part: Value| Ok::<_, Infallible>(Frame::data(Bytes::from(part.to_string())));
                        let body = futures_util::stream::poll_fn(move |cx| parts.poll_recv(cx).map(|it| it.map(frame)));
                        let response = Response::builder().status(status).body(StreamBody::new(body)).unwrap();
                        Ok::<_, oneshot::error::RecvError>(response)
                    }
                });
                let http = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
                tokio::spawn(http.serve_connection(TokioIo::new(stream), service));
            }
        });
        Self { address, credentials, requests }
    }

    fn client(&self, servers: &[SocketAddr]) -> Arc<Client> {
        let folder = self.credentials.path();
        let options = Options {
            named: None,
            login: None,
            credentials_dir: folder.into(),
            proc_dir: folder.into(),
            preferred: None,
            configured: servers.into(),
        };
        let client = Client::new(options, Api::default());
        tokio::spawn(connection::maintain(client.clone()));
        client
    }

    /// Answers the next request, whose query and token must hold `wanted`. The body ends when it is dropped.
    async fn answer(&mut self, wanted: &[&str], status: u16) -> Body {
        let (request, answer) = timeout(PATIENCE, self.requests.recv()).await.unwrap().unwrap();
        let asked = format!("{} {}", request.uri(), request.headers()["authorization"].to_str().unwrap());
        assert!(wanted.iter().all(|part| asked.contains(part)), "{asked} lacks one of {wanted:?}");
        let (body, parts) = mpsc::unbounded_channel();
        answer.send((status, parts)).unwrap();
        body
    }

    async fn list(&mut self, version: &str, nodes: &[Value]) {
        let list = json!({"metadata": {"resourceVersion": version}, "items": nodes});
        self.answer(&["NotOlderThan"], 200).await.send(list).unwrap();
    }
}

async fn until(what: &str, holds: impl Fn() -> bool) {
    let wait = async {
        while !holds() {
            sleep(Duration::from_millis(5)).await;
        }
    };
    timeout(PATIENCE, wait).await.expect(what);
}

fn holds(mirror: &mirror::Mirror<String>, nodes: &[(&str, &str)]) -> bool {
    let nodes: BTreeMap<_, _> = nodes.iter().map(|(name, version)| (name.to_string(), version.to_string())).collect();
    mirror.get().objects.get() == Some(&nodes)
}

#[tokio::test]
async fn a_mirror_follows_its_watch_resumes_it_and_lists_again_once_it_expires() {
    let mut server = Server::start().await;
    let client = server.client(&[server.address]);
    let nodes = mirror::start::<Node>(&client, Query::new(NODE, ""));
    server.list("2", &[node("a", "1"), node("b", "2")]).await;
    let watch = server.answer(&["watch=true", "resourceVersion=2", "Bearer first"], 200).await;
    watch.send(json!({"type": "MODIFIED", "object": node("a", "3")})).unwrap();
    watch.send(json!({"type": "DELETED", "object": node("b", "4")})).unwrap();
    until("the events are applied", || holds(&nodes, &[("a", "3")])).await;

    std::fs::write(server.credentials.path().join("token"), "rotated").unwrap();
    drop(watch);
    let watch = server.answer(&["watch=true", "resourceVersion=4", "Bearer rotated"], 200).await;
    watch.send(json!({"type": "ERROR", "object": {"code": 410}})).unwrap();
    until("it is stale", || client.status.get().stale_since.is_some()).await;
    assert!(holds(&nodes, &[("a", "3")]), "what was known is kept");

    server.list("9", &[node("c", "9")]).await;
    let _watch = server.answer(&["watch=true", "resourceVersion=9"], 200).await;
    until("it is fresh", || holds(&nodes, &[("c", "9")]) && client.status.get().stale_since.is_none()).await;
}

#[tokio::test]
async fn a_second_list_keeps_what_is_unchanged_and_drops_what_it_lacks() {
    let mut server = Server::start().await;
    let client = server.client(&[server.address]);
    let nodes = mirror::start::<Node>(&client, Query::new(NODE, ""));
    server.list("3", &[node("same", "2"), node("changed", "2"), node("gone", "3")]).await;
    server.answer(&["watch=true"], 200).await.send(json!({"type": "ERROR", "object": {"code": 410}})).unwrap();
    server.list("9", &[node("same", "2"), node("changed", "8"), node("new", "9")]).await;
    let _watch = server.answer(&["watch=true", "resourceVersion=9"], 200).await;
    until("it is shown", || holds(&nodes, &[("same", "2"), ("changed", "8"), ("new", "9")])).await;
}

#[tokio::test]
async fn a_watch_lasts_longer_in_a_large_cluster() {
    for (nodes, expected) in [(0, 192..=288), (700, 192..=288), (5000, 1333..=2000), (100_000, 1440..=2160)] {
        let mut server = Server::start().await;
        let client = server.client(&[server.address]);
        client.set_nodes(nodes);
        let _nodes = mirror::start::<Node>(&client, Query::named(NODE, "a"));
        server.list("1", &[]).await;
        let (request, _) = timeout(PATIENCE, server.requests.recv()).await.unwrap().unwrap();
        let asked = request.uri().to_string();
        let (start, seconds) = asked.split_once("&timeoutSeconds=").unwrap();
        assert!(start.ends_with("metadata.name%3Da&resourceVersion=1&watch=true&allowWatchBookmarks=true"), "{asked}");
        assert!(expected.contains(&seconds.parse().unwrap()), "{nodes} nodes: {asked}");
    }
}

#[tokio::test]
async fn a_list_that_is_too_large_for_one_answer_is_read_in_pages() {
    let mut server = Server::start().await;
    let client = server.client(&[server.address]);
    let nodes = mirror::start::<Node>(&client, Query::new(NODE, ""));
    let large = json!({"metadata": {"name": "gone"}, "padding": "x".repeat(1 << 20)});
    server.list("1", &vec![large; 33]).await;
    let page = |name, next| json!({"metadata": {"resourceVersion": "7", "continue": next}, "items": [node(name, "2")]});
    server.answer(&["limit=5"], 200).await.send(page("a", "more")).unwrap();
    server.answer(&["limit=5", "continue=more"], 200).await.send(page("b", "")).unwrap();
    let watch = server.answer(&["watch=true", "resourceVersion=7"], 200).await;
    until("both pages are shown", || holds(&nodes, &[("a", "2"), ("b", "2")])).await;

    watch.send(json!({"type": "ERROR", "object": {"code": 410}})).unwrap();
    server.list("9", &[node("c", "9")]).await;
}

#[tokio::test]
async fn a_crowded_mirror_leaves_dispensable_objects_out_until_they_change() {
    let mut server = Server::start().await;
    let client = server.client(&[server.address]);
    let nodes = mirror::start::<Node>(&client, Query::new(NODE, ""));
    server.list("1", &(0..600).map(|n| node(&n.to_string(), "1")).collect::<Vec<_>>()).await;
    let watch = server.answer(&["watch=true"], 200).await;
    watch.send(json!({"type": "MODIFIED", "object": node("599", "2")})).unwrap();
    let is_added = |kept: &BTreeMap<String, String>| kept.len() == 501 && kept.contains_key("599");
    until("only the one that changed is added", || nodes.get().objects.get().is_some_and(is_added)).await;
}

#[tokio::test]
async fn a_denial_is_named_and_is_no_outage() {
    let mut server = Server::start().await;
    let client = server.client(&[server.address]);
    let nodes = mirror::start::<Node>(&client, Query::new(NODE, ""));
    server.answer(&[], 403).await;
    let denied = "RBAC denies the agent permission to list nodes";
    until("it is denied", || nodes.get().objects.why_unknown() == Some(denied)).await;
    assert_eq!(client.status.get(), Api { denied: [denied.into()].into(), ..Api::default() });

    server.list("1", &[]).await;
    let _watch = server.answer(&["watch=true"], 200).await;
    until("it is granted", || holds(&nodes, &[]) && client.status.get().denied.is_empty()).await;
}

#[tokio::test]
async fn a_silent_address_is_passed_over_and_each_status_has_its_error() {
    let mut server = Server::start().await;
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client = server.client(&[silent.local_addr().unwrap(), server.address]);
    for (status, expected) in [
        (404, Ok(None)),
        (401, Err(Error::Unauthorized)),
        (429, Err(Error::Throttled { retry_after: Duration::from_secs(1) })),
        (503, Err(Error::Status(503))),
        (200, Err(Error::Malformed("it is empty".into()))),
    ] {
        let mut bytes = 0;
        let answer = async { drop(server.answer(&["/api/v1/nodes/a"], status).await) };
        assert_eq!(tokio::join!(client.get::<Node>("a", &mut bytes), answer).0, expected);
    }
}

#[tokio::test]
async fn a_server_that_the_clusters_ca_does_not_vouch_for_gets_no_request() {
    let (server, mut impostor) = (Server::start().await, Server::start().await);
    let client = server.client(&[impostor.address]);
    let error = client.get::<Node>("a", &mut 0).await.unwrap_err().to_string();
    assert!(error.contains(&impostor.address.to_string()) && error.contains("certificate"), "{error}");
    assert!(impostor.requests.try_recv().is_err());
    assert_eq!(client.status.get().error, Some(error.into()));
}

#[tokio::test]
async fn the_platforms_name_for_the_server_is_sent_though_the_certificate_lacks_it() {
    let server = Server::start().await;
    let ca_pem = credentials::read_ca(server.credentials.path()).unwrap();
    assert!(dial::first_to_answer(&[server.address], None, "api.cloud.example", &ca_pem).await.is_ok());

    let gate = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let addresses = [gate.local_addr().unwrap()];
    let asked_for = async {
        let hello = tokio_rustls::LazyConfigAcceptor::new(Default::default(), gate.accept().await.unwrap().0);
        hello.await.unwrap().client_hello().server_name().map(str::to_owned)
    };
    let (name, _) = tokio::join!(asked_for, dial::first_to_answer(&addresses, None, "api.cloud.example", &ca_pem));
    assert_eq!(name.as_deref(), Some("api.cloud.example"));
}
