//! Requests to the API server, each bounded in time and size.

mod objects;
mod rights;

use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use http_body_util::{BodyExt, Limited};
use nodenet_io::root_cause;
use nodenet_render::response::NAMES_HIDDEN;
use serde::{Deserialize, Serialize};

pub use self::objects::{Query, ReadError};
pub use self::rights::{Read, Unread, call, create, may};
use crate::failure::Failure;
use crate::kubeconfig;

/// Far above a page of pods or a report.
pub const LARGEST_BODY: usize = 32 << 20;

/// How often a request is sent again when the API server sheds load.
const THROTTLED_RETRIES: u32 = 3;

#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    pub timeout: Duration,
    /// Without any user name or password.
    pub server: String,
    pub cluster: ClusterName,
}

/// Which cluster an answer is of. Its JSON is public, and is stored in bundles.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ClusterName {
    /// In the kubeconfig, like `context`. A pod has neither.
    pub name: Option<String>,
    pub context: Option<String>,
    pub server: String,
}

pub struct Reply {
    pub status: StatusCode,
    pub body: Bytes,
    /// An agent has hidden names in it.
    pub hides_names: bool,
}

impl Api {
    pub async fn connect(file: Option<&Path>, context: Option<String>, timeout: Duration) -> Result<Self, Failure> {
        let (config, context) = kubeconfig::load_named(file, context).await.map_err(Failure::Usage)?;
        let (server, client) = (server_of(&config), client(config, timeout).await);
        let client = client.map_err(|failure| match failure {
            Failure::Unknown(late) => Failure::Unknown(format!("{late}, or raise --request-timeout")),
            other => other,
        })?;
        let name = context.as_ref().and_then(|it| Some(it.context.as_ref()?.cluster.clone()));
        let cluster = ClusterName { name, context: context.map(|it| it.name), server: server.clone() };
        Ok(Self { client, timeout, server, cluster })
    }

    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    pub async fn get(&self, path: &str) -> Result<Reply, String> {
        self.send(http::Request::get(path).body(Vec::new()).map_err(|error| error.to_string())?).await
    }

    pub async fn send(&self, request: http::Request<Vec<u8>>) -> Result<Reply, String> {
        for retry in 0..THROTTLED_RETRIES {
            match self.send_once(request.clone()).await? {
                Reply { status: StatusCode::TOO_MANY_REQUESTS, .. } => {
                    tokio::time::sleep(Duration::from_millis(fastrand::u64(500..1000) << retry)).await;
                }
                reply => return Ok(reply),
            }
        }
        self.send_once(request).await
    }

    async fn send_once(&self, request: http::Request<Vec<u8>>) -> Result<Reply, String> {
        let exchange = async {
            let response = self.client.send(request.map(Into::into)).await.map_err(|error| describe(&error))?;
            let (head, body) = response.into_parts();
            let body = Limited::new(body, LARGEST_BODY).collect().await;
            Ok(Reply::new(&head, body.map_err(|error| root_cause(&*error))?.to_bytes()))
        };
        tokio::time::timeout(self.timeout, exchange).await.map_err(|_| no_answer_in(self.timeout))?
    }
}

impl Reply {
    pub fn new(head: &http::response::Parts, body: Bytes) -> Self {
        Self { status: head.status, body, hides_names: head.headers.contains_key(NAMES_HIDDEN) }
    }

    /// Asks over a connection that is already open.
    pub async fn get(stream: impl nodenet_io::http::Stream + 'static, host: &str, path: &str) -> Result<Self, String> {
        let (head, body) = nodenet_io::http::get(stream, host, path, LARGEST_BODY).await?.into_parts();
        Ok(Self::new(&head, body))
    }

    /// The message, where the body is the API server's own refusal and not something that it passed on.
    pub fn api_message(&self) -> Option<String> {
        #[derive(Deserialize)]
        struct Status {
            message: String,
        }
        serde_json::from_slice::<Status>(&self.body).ok().map(|status| status.message)
    }

    pub fn complaint(&self) -> String {
        self.api_message().unwrap_or_else(|| {
            let text = String::from_utf8_lossy(&self.body);
            let first_line: String = text.lines().next().unwrap_or_default().chars().take(200).collect();
            format!("{} {first_line}", self.status).trim_end().to_owned()
        })
    }
}

pub fn no_answer_in(timeout: Duration) -> String {
    format!("no answer in {}", humantime::format_duration(timeout))
}

fn server_of(config: &kube::Config) -> String {
    let server = config.cluster_url.authority().and_then(|authority| authority.as_str().rsplit('@').next());
    format!("{}://{}", config.cluster_url.scheme_str().unwrap_or("https"), server.unwrap_or_default())
}

/// `timeout` is for a credential plugin.
pub async fn client(mut config: kube::Config, timeout: Duration) -> Result<kube::Client, Failure> {
    let server = server_of(&config);
    // kube would retry for minutes the very 503 that says that an agent is silent.
    config.default_retry = false;
    let plugin = config.auth_info.exec.as_ref().and_then(|exec| exec.command.clone()).unwrap_or_default();
    // A credential plugin runs here, and may wait on its user; a signal must still end us.
    let client = tokio::task::spawn_blocking(|| kube::Client::try_from(config).map_err(|error| describe(&error)));
    let Ok(client) = tokio::time::timeout(timeout, client).await else {
        #[cfg(target_os = "linux")]
        end_children(rustix::process::getpid());
        return Err(Failure::Unknown(format!(
            "the credential plugin {plugin} did not finish in {}; log in with kubectl first",
            humantime::format_duration(timeout)
        )));
    };
    let client = client.unwrap_or_else(|error| Err(error.to_string()));
    client.map_err(|cause| Failure::Usage(format!("cannot make a client for {server}: {cause}")))
}

/// kube gives no handle on a credential plugin, and one that is left running holds the caller's pipes open.
#[cfg(target_os = "linux")]
fn end_children(parent: rustix::process::Pid) {
    use rustix::process::{Pid, Signal, kill_process};

    let threads = std::fs::read_dir(format!("/proc/{}/task", parent.as_raw_pid())).into_iter().flatten().flatten();
    let lists: Vec<_> =
        threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("children")).ok()).collect();
    for child in lists.join(" ").split_whitespace().filter_map(|number| Pid::from_raw(number.parse().ok()?)) {
        end_children(child);
        let _ = kill_process(child, Signal::TERM);
    }
}

pub fn describe(error: &kube::Error) -> String {
    use kube::client::AuthError::AuthExecRun;
    match error {
        // kube's own words for these quote the proxy's password, and the plugin's standard output.
        kube::Error::ProxyProtocolDisabled { proxy_url, .. } | kube::Error::ProxyProtocolUnsupported { proxy_url } => {
            format!("the proxy at {} is of a kind that is not supported", proxy_url.host().unwrap_or_default())
        }
        kube::Error::Auth(AuthExecRun { cmd, out }) => {
            format!(
                "the credential plugin {cmd} failed ({}) {}",
                out.status,
                String::from_utf8_lossy(&out.stderr).trim()
            )
        }
        kube::Error::Auth(error) => error.to_string(),
        error => root_cause(error),
    }
}
