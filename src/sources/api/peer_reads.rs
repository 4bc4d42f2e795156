//! Reads one peer from the API. Each function adds the size of what it read to `bytes`.

use nodenet_core::model::{Endpoint, Pod};
use nodenet_k8s::kind::POD;
use nodenet_k8s::{self as k8s, Backend, Object};

use super::context::Context;
use super::peer_selection::Member;
use crate::apiserver::Error;
use crate::apiserver::query::{Query, split_name};

const CANARIES: &str = "app.kubernetes.io/name=nodenet,app.kubernetes.io/component=canary";

/// Why a listed canary gives no peer.
pub enum Unfit {
    Canary,
    Node,
}

/// A `polled` listing may be old, and has one family only, so the canary's Pod is read too.
pub async fn member(
    context: &Context,
    node: &str,
    mut canary: Vec<Backend>,
    polled: bool,
    bytes: &mut usize,
) -> Result<Result<Member, Unfit>, Error> {
    if let Some(listed) = canary.first().filter(|_| polled && context.settings.api.read_pods)
        && let Some(pod) = &listed.endpoint.pod
    {
        match context.client.get::<k8s::Pod>(pod, bytes).await {
            Ok(Some(facts)) if serves(&facts.pod) => canary = backends_of(&facts.pod, listed),
            Ok(_) => return Ok(Err(Unfit::Canary)),
            Err(Error::Forbidden(_)) => {}
            Err(error) => return Err(error),
        }
    }
    let node = context.client.get::<k8s::Node>(node, bytes).await?;
    Ok(node.filter(|node| node.ready && !node.leaving).map(|node| Member { node, canary }).ok_or(Unfit::Node))
}

/// The canary that has taken the place of this member's. A Pod is a third of what a new peer costs.
pub async fn next_canary(context: &Context, member: &Member, bytes: &mut usize) -> Result<Option<Vec<Backend>>, Error> {
    let Some(old @ Backend { endpoint: Endpoint { pod: Some(name), .. }, .. }) = member.canary.first() else {
        return Ok(None);
    };
    let on_its_node = format!("spec.nodeName={}", member.node.name);
    let query = Query::new(POD, split_name(name).0).labels(CANARIES.into()).fields(on_its_node);
    let mut found = None;
    let mut keep = |object: &[u8]| {
        let pod = k8s::Pod::parse(object)?.slim().pod;
        if serves(&pod) {
            found = Some(backends_of(&pod, old));
        }
        Ok(())
    };
    match context.client.list(&query.cached(), &mut keep).await {
        Ok(listed) => *bytes += listed.bytes,
        Err(Error::Forbidden(_)) => {}
        Err(error) => return Err(error),
    }
    Ok(found)
}

fn serves(pod: &Pod) -> bool {
    pod.ready && !pod.terminating && !pod.addresses.is_empty()
}

fn backends_of(pod: &Pod, like: &Backend) -> Vec<Backend> {
    let endpoint = |address| Endpoint { address, pod: Some(pod.name.clone()), ..like.endpoint.clone() };
    pod.addresses.iter().map(|&address| Backend { endpoint: endpoint(address), ..like.clone() }).collect()
}
