//! What may turn a request away though the rules that it meets are sound.

use std::collections::BTreeSet;

use nodenet_k8s::Service;
use nodenet_k8s::gateway::{HttpRoute, ObjectRef};
use nodenet_k8s::kind::{GATEWAY, HTTP_ROUTE, INGRESS, Kind, SERVICE, kind};
use serde_json::Value;

use super::attachment;
use super::doors::{Door, Doors, describe_command};
use super::passage::Passage;
use super::references::{Reference, lacks_grant};
use crate::why::report::{Stage, Step};
use crate::why::source::{Query, Source};

const BACKEND_TLS: &Kind = &kind("BackendTLSPolicy", GATEWAY.group, "backendtlspolicies", "btlspolicy");

/// Each names its targets, which are in its own namespace.
pub const ATTACHED_POLICIES: [&Kind; 3] = [
    BACKEND_TLS,
    &Kind { version: "v1alpha3", ..*BACKEND_TLS },
    &Kind { version: "v1alpha1", ..kind("SecurityPolicy", "gateway.envoyproxy.io", "securitypolicies", "sp") },
];

/// A misspelt host or match is left out, and its rule then takes every request.
pub fn stray_keys(source: &Source, passage: &Passage) -> Vec<Step> {
    let ingress = passage.door.filter(|door| door.kind() == INGRESS).map(|door| (INGRESS, door.metadata()));
    let objects = passage.routes.iter().map(|route| (HTTP_ROUTE, &route.metadata)).chain(ingress);
    let steps = objects.filter(|(_, object)| object.unapplied).filter_map(|(kind, object)| {
        let written = source.manifests.get(kind, Some(&object.namespace), &object.name)?;
        let (place, key) = (written.place(), written.stray_routing_key(kind)?);
        let summary =
            format!("{place}: the {} {} has the unknown key {key}, which is left out here", kind.name, object.name);
        Some(Stage::Files.unknown(summary).next("Correct the key, since kubectl refuses this object."))
    });
    steps.collect()
}

pub async fn attached_policies(source: &Source, doors: &Doors, passage: &Passage<'_>) -> Vec<Step> {
    let Some(door) = passage.door.filter(|_| !passage.routes.is_empty()).map(Door::metadata) else { return Vec::new() };
    let objects = passage.routes.iter().map(|route| (HTTP_ROUTE, &route.metadata)).chain([(GATEWAY, door)]);
    let objects = objects.map(|(kind, object)| (kind.name, object.namespace.as_str(), object.name.as_str()));
    let targets =
        Vec::from_iter(objects.chain(passage.backends.iter().map(|it| (SERVICE.name, it.namespace, it.name))));
    let mut steps = Vec::new();
    for kind in ATTACHED_POLICIES.into_iter().filter(|kind| doors.groups.iter().any(|group| group == kind.group)) {
        for namespace in BTreeSet::from_iter(targets.iter().map(|(_, namespace, _)| *namespace)) {
            let policies = source.list_as::<Value>(kind, Query::within(namespace)).await;
            steps.extend(policies.as_ref().err().map(|unread| unread.step(Stage::Route)));
            steps.extend(policies.iter().flatten().filter_map(|policy| {
                let mut near = targets.iter().filter(|(_, own, _)| *own == namespace);
                let (of, _, target) = near.find(|(of, _, name)| may_refuse_at(&policy["spec"], of, name))?;
                let name = policy["metadata"]["name"].as_str()?;
                let summary =
                    format!("the {} {namespace}/{name} applies to the {of} {target}, and is not evaluated", kind.name);
                Some(Stage::Route.unknown(summary).next("Try the URL with --probe."))
            }));
        }
    }
    steps
}

fn may_refuse_at(spec: &Value, kind: &str, name: &str) -> bool {
    let items = |key: &str| spec[key].as_array().into_iter().flatten();
    let is_named = items("targetRefs").chain([&spec["targetRef"]]).any(|it| it["kind"] == kind && it["name"] == name);
    let mut keys = spec.as_object().into_iter().flat_map(|fields| fields.keys());
    (is_named || items("targetSelectors").any(|it| it["kind"] == kind))
        && keys.any(|key| !key.starts_with("target") && key != "cors")
}

/// What the controller has against a route that it accepts. One request is not concerned by another rule's backend.
pub async fn complaints(source: &Source, passage: &Passage<'_>, is_url: bool) -> Vec<Step> {
    let (gateway, mut steps) = (passage.door.map(|door| door.metadata().key()), Vec::new());
    for route in &passage.routes {
        let complaint =
            attachment::parents(route).filter(|(key, _)| Some(key) == gateway.as_ref()).find_map(|(_, parent)| {
                let unresolved = route.condition(parent, "ResolvedRefs").filter(|it| it.fails());
                unresolved.or(route.condition(parent, "PartiallyInvalid").filter(|it| it.holds()))
            });
        if let Some(condition) = complaint
            && !(is_url && has_broken_backend(source, route).await)
        {
            let step = Stage::Route.unknown(format!("the controller says of {}: {condition}", attachment::name(route)));
            steps
                .push(step.next_command("Read the route's conditions.", describe_command(HTTP_ROUTE, &route.metadata)));
        }
    }
    steps
}

async fn has_broken_backend(source: &Source, route: &HttpRoute) -> bool {
    for backend in route.spec.rules.iter().flat_map(|rule| &rule.backend_refs) {
        if is_broken(source, &route.metadata.namespace, &backend.to).await {
            return true;
        }
    }
    false
}

async fn is_broken(source: &Source, from_namespace: &str, to: &ObjectRef) -> bool {
    let (namespace, name) = (to.namespace_or(from_namespace), to.name.as_str());
    let reference = Reference { from: HTTP_ROUTE, from_namespace, to: SERVICE, namespace, name, is_resolved: true };
    let has_port = |service: Service| service.spec.ports.iter().any(|own| Some(own.port) == to.port);
    !to.is_of(SERVICE)
        || lacks_grant(source, &reference, Stage::Route).await.is_some()
        || source.get::<Service>(namespace, name).await.is_ok_and(|service| !service.is_some_and(has_port))
}
