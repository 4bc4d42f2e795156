//! Which nodes there are, and which agent pod is on each.

use std::collections::{BTreeMap, BTreeSet};

use nodenet_k8s::Meta;
use nodenet_k8s::kind::NODE;

use super::{AgentPod, Args};
use crate::Failure;
use crate::api::{Api, Query};

/// The selected nodes that can run an agent.
pub(super) async fn nodes(api: &Api, args: &Args) -> Result<BTreeSet<String>, Failure> {
    let nodes = api.list_metadata(NODE, Query { labels: args.selector.clone(), ..Query::default() }).await;
    let nodes = nodes.map_err(|mut error| {
        if error.status.is_none_or(|status| status.is_server_error()) {
            error.cause.push_str("; if the API server is down, --agents HOST,... asks the nodes' agents directly");
        }
        error.about("nodes", api)
    })?;
    let linux = nodes.into_iter().filter(|node| node.label("kubernetes.io/os").is_none_or(|os| os == "linux"));
    let (left_out, real): (Vec<Meta>, Vec<Meta>) = linux.partition(Meta::is_virtual_node);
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
    let only_node = args.node.first().filter(|_| args.node.len() == 1).map(String::as_str);
    let agents = AgentPod::find(api, args.namespace.as_deref(), only_node).await.map_err(|mut error| {
        if error.is_forbidden() && args.namespace.is_none() {
            error.cause.push_str("; name nodenet's namespace with -n");
        }
        error.about("agent pods", api)
    })?;
    let namespaces: BTreeSet<_> = agents.iter().map(|agent| agent.namespace.as_str()).collect();
    if namespaces.len() > 1 {
        let namespaces = Vec::from_iter(namespaces).join(", ");
        return Err(Failure::Usage(format!("nodenet is installed in {namespaces}; choose one with -n")));
    }
    if agents.is_empty() && only_node.is_none() {
        let place = args.namespace.as_ref().map_or("any namespace".into(), |name| format!("the namespace {name}"));
        return Err(Failure::Unknown(format!("no nodenet agent is in {place}; install the chart first")));
    }
    Ok(agents.into_iter().map(|agent| (agent.node.clone(), agent)).collect())
}
