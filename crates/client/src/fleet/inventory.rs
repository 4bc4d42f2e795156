//! Which nodes there are, and which agent pod is on each.

use std::collections::{BTreeMap, BTreeSet};

use http::StatusCode;
use kube::api::ListParams;
use kube::core::Request;
use nodenet_k8s::Meta;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::Args;
use super::agent_pod::{AgentPod, PodObject};
use crate::Failure;
use crate::api::Api;

pub const AGENTS: &str = "app.kubernetes.io/name=nodenet,app.kubernetes.io/component=agent";
const PAGE_SIZE: u32 = 500;

/// Twenty times the largest supported cluster.
const MOST_PAGES: usize = 200;

/// The labels of nodes that say that they are Linux, and yet run no DaemonSet: Fargate's, and virtual nodes.
const WITHOUT_DAEMON_SETS: [(&str, &str); 2] =
    [("eks.amazonaws.com/compute-type", "fargate"), ("type", "virtual-kubelet")];

pub fn is_virtual(node: &Meta) -> bool {
    WITHOUT_DAEMON_SETS.iter().any(|(label, value)| node.label(label) == Some(value))
}

/// The selected nodes that can run an agent.
pub(super) async fn nodes(api: &Api, args: &Args) -> Result<BTreeSet<String>, Failure> {
    #[derive(Deserialize)]
    struct Node {
        metadata: Meta,
    }
    let params = ListParams { label_selector: args.selector.clone(), ..ListParams::default() };
    let page = |params: &ListParams| Request::new("/api/v1/nodes").list_metadata(params);
    let nodes: Vec<Node> = list(api, params, page).await.map_err(|error| error.with_way_round().about("nodes", api))?;
    let linux = nodes.into_iter().map(|node| node.metadata);
    let linux = linux.filter(|node| node.label("kubernetes.io/os").is_none_or(|os| os == "linux"));
    let (left_out, real): (Vec<Meta>, Vec<Meta>) = linux.partition(is_virtual);
    let mut names: BTreeSet<_> = real.into_iter().map(|node| node.name).collect();

    if let Some(node) = left_out.iter().find(|node| args.node.contains(&node.name)) {
        return Err(Failure::Unknown(format!("{} runs no DaemonSets, so it has no agent", node.name)));
    }
    let among = args.selector.as_ref().map(|labels| format!(" with the labels {labels}")).unwrap_or_default();
    if let Some(absent) = args.node.iter().find(|wanted| !names.contains(*wanted)) {
        return Err(Failure::Unknown(format!("there is no Linux node named {absent}{among}")));
    }
    names.retain(|name| args.node.is_empty() || args.node.contains(name));
    if names.is_empty() {
        return Err(Failure::Unknown(format!("there is no Linux node{among} that runs DaemonSets")));
    }
    Ok(names)
}

/// The agents, by their node.
pub(super) async fn agents(api: &Api, args: &Args) -> Result<BTreeMap<String, AgentPod>, Failure> {
    let mut params = ListParams::default().labels(AGENTS);
    if let [node] = &args.node[..] {
        params = params.fields(&format!("spec.nodeName={node}"));
    }
    let pods_in = async |namespace: Option<&str>| {
        let path = namespace.map_or("/api/v1/pods".into(), |namespace| format!("/api/v1/namespaces/{namespace}/pods"));
        list::<PodObject>(api, params.clone(), |params| Request::new(&path).list(params)).await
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

    // Any tenant can copy the labels. An agent is on the host network, and so has no address of its own.
    let has_agents = pods.iter().any(|pod| pod.spec.host_network);
    pods.retain(|pod| pod.spec.host_network || !(has_agents || pod.status.pod_ip.is_some()));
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
    Ok(pods.into_iter().map(|pod| (pod.spec.node_name.clone(), AgentPod::of(pod))).collect())
}

pub struct ListError {
    pub status: Option<StatusCode>,
    cause: String,
}

impl ListError {
    fn with_way_round(mut self) -> Self {
        if self.status.is_none_or(|status| status.is_server_error()) {
            self.cause.push_str("; if the API server is down, --agents HOST,... asks the nodes' agents directly");
        }
        self
    }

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
    metadata: PageMeta,
    items: Option<Vec<T>>,
}

#[derive(Deserialize)]
struct PageMeta {
    #[serde(default, rename = "continue")]
    next: String,
}
