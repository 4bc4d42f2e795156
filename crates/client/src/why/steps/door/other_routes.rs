//! The kinds of route that are not followed, and could take a request all the same.

use futures_util::future::join_all;
use nodenet_k8s::gateway::Gateway;
use nodenet_k8s::kind::{GATEWAY, Kind, kind};
use serde_json::Value;

use super::doors::Doors;
use crate::why::phrases::list;
use crate::why::report::{Stage, Step};
use crate::why::source::{Query, Source};

const KINDS: [&Kind; 7] = [
    &kind("GRPCRoute", GATEWAY.group, "grpcroutes", ""),
    &kind("ListenerSet", GATEWAY.group, "listenersets", ""),
    &Kind { version: "v1alpha1", ..kind("XListenerSet", "gateway.networking.x-k8s.io", "xlistenersets", "") },
    &Kind { version: "v1alpha1", ..kind("IngressRoute", "traefik.io", "ingressroutes", "") },
    &Kind { version: "v1beta1", ..kind("VirtualService", "networking.istio.io", "virtualservices", "vs") },
    &kind("HTTPProxy", "projectcontour.io", "httpproxies", "proxy"),
    &kind("Route", "route.openshift.io", "routes", ""),
];

/// A step if one of them mentions this host or Gateway, or takes every host on one of the `gateways`. What cannot be
/// read counts only where nothing else `is_routed`.
pub async fn doubt(source: &Source, doors: &Doors, name: &str, gateways: &[&Gateway], is_routed: bool) -> Option<Step> {
    let served = KINDS.iter().filter(|kind| doors.groups.iter().any(|group| group == kind.group));
    let lists =
        join_all(served.map(async |kind| (kind, source.list_as::<Value>(kind, Query::everywhere()).await))).await;
    let wildcard = name.split_once('.').map(|(_, parent)| format!("*.{parent}"));
    let mentions = |object: &&Value| {
        let spec = object["spec"].to_string();
        spec.split(['"', '`', '\\']).any(|word| word == name || Some(word) == wildcard.as_deref())
            || gateways.iter().any(|gateway| takes_every_host(object, gateway))
    };
    let mut found = Vec::new();
    for (kind, objects) in &lists {
        let names = objects.iter().flatten().filter(mentions).filter_map(|object| object["metadata"]["name"].as_str());
        found.extend(names.map(|own| format!("the {} {own}", kind.name)));
    }
    if found.is_empty() {
        let unread = lists.iter().find_map(|(_, objects)| objects.as_ref().err());
        return unread.filter(|_| !is_routed).map(|unread| unread.step(Stage::Route));
    }
    let step = Stage::Route.unknown(format!("{name} may be served by {}, a kind that is not followed", list(found)));
    Some(step.next("Try the URL with --probe."))
}

fn takes_every_host(object: &Value, gateway: &Gateway) -> bool {
    let spec = &object["spec"];
    let items = |key: &str| spec[key].as_array().into_iter().flatten();
    let is_it = |parent: &Value| {
        parent["name"] == gateway.metadata.name
            && *parent.get("namespace").unwrap_or(&object["metadata"]["namespace"]) == gateway.metadata.namespace
    };
    (items("parentRefs").any(is_it) && items("hostnames").next().is_none())
        || (is_it(&spec["parentRef"]) && items("listeners").any(|listener| listener["hostname"].is_null()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_charts_role_for_people_covers_them() {
        let role = include_str!("../../../../../../chart/templates/rbac-cli.yaml");
        for kind in super::KINDS.into_iter().chain(super::super::caveats::ATTACHED_POLICIES) {
            assert!(role.lines().any(|rule| rule.contains(kind.group) && rule.contains(kind.plural)), "{kind:?}");
        }
    }
}
