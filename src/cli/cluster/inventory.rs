//! Which nodes there are, and which agent pod is on each. Only the few fields needed are kept.

use std::collections::{BTreeMap, BTreeSet};

use http::StatusCode;
use kube::api::ListParams;
use kube::core::Request;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::Args;
use crate::cli::Failure;
use crate::cli::api::Api;
use crate::config::Settings;

pub const AGENTS: &str = "app.kubernetes.io/name=nodenet,app.kubernetes.io/component=agent";
const PAGE_SIZE: u32 = 500;

/// Twenty times the largest supported cluster.
const MOST_PAGES: usize = 200;

pub struct Agent {
    pub namespace: String,
    pub pod: String,
    pub port: u16,
    pub not_running: Option<String>,
}

/// The selected nodes that can run an agent.
pub async fn nodes(api: &Api, args: &Args) -> Result<BTreeSet<String>, Failure> {
    let params = ListParams { label_selector: args.selector.clone(), ..ListParams::default() };
    let page = |params: &ListParams| Request::new("/api/v1/nodes").list_metadata(params);
    let nodes: Vec<Object> = list(api, params, page).await.map_err(|error| error.about("nodes", api))?;
    let linux = nodes.into_iter().filter(|node| node.metadata.labels.os.as_ref().is_none_or(|os| os == "linux"));
    let mut names: BTreeSet<_> = linux.map(|node| node.metadata.name).collect();

    let among = args.selector.as_ref().map(|labels| format!(" with the labels {labels}")).unwrap_or_default();
    if let Some(absent) = args.node.iter().find(|wanted| !names.contains(*wanted)) {
        return Err(Failure::Unknown(format!("there is no Linux node named {absent}{among}")));
    }
    names.retain(|name| args.node.is_empty() || args.node.contains(name));
    if names.is_empty() {
        return Err(Failure::Unknown(format!("there is no Linux node{among}")));
    }
    Ok(names)
}

/// The agents, by their node.
pub async fn agents(api: &Api, args: &Args) -> Result<BTreeMap<String, Agent>, Failure> {
    let mut params = ListParams::default().labels(AGENTS);
    if let [node] = &args.node[..] {
        params = params.fields(&format!("spec.nodeName={node}"));
    }
    let pods_in = async |namespace: Option<&str>| {
        let path = namespace.map_or("/api/v1/pods".into(), |namespace| format!("/api/v1/namespaces/{namespace}/pods"));
        list::<Object>(api, params.clone(), |params| Request::new(&path).list(params)).await
    };
    let mut pods = match pods_in(args.namespace.as_deref()).await {
        // Someone who may not look everywhere may still look in their own namespace.
        Err(refusal) if refusal.status == Some(StatusCode::FORBIDDEN) && args.namespace.is_none() => {
            let own = pods_in(Some(api.default_namespace())).await.ok().filter(|pods| !pods.is_empty());
            own.ok_or(ListError { cause: format!("{}; name nodenet's namespace with -n", refusal.cause), ..refusal })
        }
        listed => listed,
    }
    .map_err(|error| error.about("agent pods", api))?;

    let namespaces: BTreeSet<_> = pods.iter().map(|pod| pod.metadata.namespace.as_str()).collect();
    if namespaces.len() > 1 {
        let namespaces = Vec::from_iter(namespaces).join(", ");
        return Err(Failure::Usage(format!("nodenet is installed in {namespaces}; choose one with -n")));
    }
    if pods.is_empty() && params.field_selector.is_none() {
        let place = args.namespace.as_ref().map_or("any namespace".into(), |name| format!("the namespace {name}"));
        return Err(Failure::Unknown(format!("no nodenet agent is in {place}; install the chart first")));
    }
    // During a rollout a node can have two; the later one wins below.
    pods.sort_by_key(|pod| (pod.status.phase == "Running", pod.metadata.deletion_timestamp.is_none()));
    Ok(pods.into_iter().map(|pod| (pod.spec.node_name.clone(), Agent::of(pod))).collect())
}

impl Agent {
    fn of(pod: Object) -> Self {
        let mut ports = pod.spec.containers.iter().flat_map(|container| &container.ports);
        let port = ports.find(|port| port.name == "http").map_or_else(|| Settings::default().port, |port| port.number);
        let waiting = pod.status.container_statuses.into_iter().find_map(|container| container.state.waiting);
        let not_running =
            waiting.map(|waiting| waiting.reason).or(Some(pod.status.phase).filter(|phase| phase != "Running"));
        Self { namespace: pod.metadata.namespace, pod: pod.metadata.name, port, not_running }
    }
}

pub struct ListError {
    status: Option<StatusCode>,
    cause: String,
}

impl ListError {
    pub fn about(self, what: &str, api: &Api) -> Failure {
        let message = format!("cannot list {what} at {}: {}", api.server, self.cause);
        if self.status == Some(StatusCode::BAD_REQUEST) { Failure::Usage(message) } else { Failure::Unknown(message) }
    }
}

pub async fn list<T: DeserializeOwned>(
    api: &Api,
    params: ListParams,
    request: impl Fn(&ListParams) -> Result<http::Request<Vec<u8>>, kube::core::request::Error>,
) -> Result<Vec<T>, ListError> {
    let failed = |cause: String| ListError { status: None, cause };
    let mut params = params.limit(PAGE_SIZE);
    let mut items = Vec::new();
    for _ in 0..MOST_PAGES {
        let reply = api.send(request(&params).map_err(|error| failed(error.to_string()))?).await.map_err(failed)?;
        if !reply.status.is_success() {
            return Err(ListError { status: Some(reply.status), cause: reply.complaint() });
        }
        let page: Page<T> =
            serde_json::from_slice(&reply.body).map_err(|error| failed(format!("not a list: {error}")))?;
        items.extend(page.items.into_iter().flatten());
        if page.metadata.next.is_empty() {
            return Ok(items);
        }
        params = params.continue_token(&page.metadata.next);
    }
    Err(failed(format!("the list goes on past {MOST_PAGES} pages")))
}

#[derive(Deserialize)]
struct Page<T> {
    metadata: Metadata,
    items: Option<Vec<T>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Object {
    metadata: Metadata,
    spec: PodSpec,
    status: PodStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    namespace: String,
    labels: Labels,
    deletion_timestamp: Option<String>,
    #[serde(rename = "continue")]
    next: String,
}

#[derive(Default, Deserialize)]
struct Labels {
    #[serde(rename = "kubernetes.io/os")]
    os: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodSpec {
    node_name: String,
    containers: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Container {
    ports: Vec<Port>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Port {
    name: String,
    #[serde(rename = "containerPort")]
    number: u16,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodStatus {
    phase: String,
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerStatus {
    state: ContainerState,
}

#[derive(Default, Deserialize)]
struct ContainerState {
    waiting: Option<Waiting>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Waiting {
    reason: String,
}
