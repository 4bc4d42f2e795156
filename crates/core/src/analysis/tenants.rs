//! Whose pods are evidence about the node. Whoever may edit a namespace decides what its pods and Events say.

use std::collections::BTreeSet;

use crate::model::{Pod, Snapshot};

/// `default` holds the `kubernetes` Service and the Nodes' Events, so whoever may edit it can break the cluster anyway.
const PLATFORM_NAMESPACES: [&str; 2] = ["kube-system", "default"];

pub fn namespace(name: &str) -> &str {
    name.split_once('/').map_or(name, |(namespace, _)| namespace)
}

/// Whether `namespace/name` lies in one of the cluster's own namespaces, or in nodenet's.
pub fn is_the_platforms(snapshot: &Snapshot, name: &str) -> bool {
    let is_beside = |pod: &Pod| pod.canary && namespace(&pod.name) == namespace(name);
    PLATFORM_NAMESPACES.contains(&namespace(name)) || snapshot.cluster.pods.items().iter().any(is_beside)
}

pub fn span_namespaces<'a>(names: impl IntoIterator<Item = &'a str>) -> bool {
    names.into_iter().map(namespace).collect::<BTreeSet<_>>().len() > 1
}

/// Whether no single tenant could have made all of these objects.
pub fn is_beyond_one_tenant(snapshot: &Snapshot, names: &[&str]) -> bool {
    span_namespaces(names.iter().copied()) || names.first().is_some_and(|name| is_the_platforms(snapshot, name))
}

pub fn kube_proxy_pods(snapshot: &Snapshot) -> impl Iterator<Item = &Pod> {
    snapshot.cluster.pods.items().iter().filter(|pod| pod.name.starts_with("kube-system/kube-proxy"))
}
