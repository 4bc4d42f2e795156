//! An HTTPRoute whose parent is a Service, which a mesh applies to the calls within the cluster.

use std::collections::BTreeSet;

use nodenet_k8s::gateway::{HttpRoute, ObjectRef};
use nodenet_k8s::kind::{HTTP_ROUTE, SERVICE};

use super::attachment::name;
use crate::why::flow::Context;
use crate::why::report::{Stage, Step};
use crate::why::source::Query;

/// Few clusters have any, so a refusal to list them changes nothing.
pub async fn doubt_mesh_routes(context: &mut Context<'_>) {
    let (source, flow) = (context.source, &context.flow);
    let (Some(service), Some(client)) = (&flow.service, flow.client().on_pod_network()) else { return };
    if source.groups().await.iter().all(|(group, _)| group != HTTP_ROUTE.group) {
        return;
    }
    for namespace in BTreeSet::from([service.metadata.namespace.as_str(), client.namespace()]) {
        let is_dialled = |parent: &ObjectRef| {
            parent.kind.as_deref() == Some(SERVICE.name)
                && parent.name == service.metadata.name
                && parent.namespace_or(namespace) == service.metadata.namespace
                && parent.port.zip(flow.port).is_none_or(|(own, dialled)| own == dialled)
        };
        let routes = source.list::<HttpRoute>(Query::within(namespace)).await.unwrap_or_default();
        if let Some(route) = routes.iter().find(|route| route.spec.parent_refs.iter().any(is_dialled)) {
            let summary =
                format!("a mesh may reroute calls to {} by {}, which is not followed", service.key(), name(route));
            let step =
                Stage::Service.unknown(summary).next("Give a URL as TO, with --probe, since only a reply decides it.");
            context.record.add(Step { beyond_probes: flow.url.is_none(), ..step });
        }
    }
}
