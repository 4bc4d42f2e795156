//! What could change the answer of the standard policies: other kinds of policy, a mesh, or no enforcer.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use nodenet_k8s::Pod;
use nodenet_k8s::kind::{DAEMON_SET, Kind, NAMESPACE};

use super::policy::Policies;
use crate::why::flow::{Context, FlowEnd};
use crate::why::phrases::list;
use crate::why::source::{Query, Source};

/// The API group, kind and plural, and whether it is kept in a namespace.
const OTHER_POLICIES: [(&str, &str, &str, bool); 10] = [
    ("policy.networking.k8s.io", "AdminNetworkPolicy", "adminnetworkpolicies", false),
    ("policy.networking.k8s.io", "BaselineAdminNetworkPolicy", "baselineadminnetworkpolicies", false),
    ("policy.networking.k8s.io", "ClusterNetworkPolicy", "clusternetworkpolicies", false),
    ("crd.projectcalico.org", "GlobalNetworkPolicy", "globalnetworkpolicies", false),
    ("crd.projectcalico.org", "NetworkPolicy", "networkpolicies", true),
    ("cilium.io", "CiliumClusterwideNetworkPolicy", "ciliumclusterwidenetworkpolicies", false),
    ("cilium.io", "CiliumNetworkPolicy", "ciliumnetworkpolicies", true),
    ("crd.antrea.io", "ClusterNetworkPolicy", "clusternetworkpolicies", false),
    ("crd.antrea.io", "NetworkPolicy", "networkpolicies", true),
    ("security.istio.io", "AuthorizationPolicy", "authorizationpolicies", true),
];

/// Parts of the names of DaemonSets, or of API groups, that show a CNI which enforces policies.
const ENFORCERS: [&str; 13] = [
    "calico",
    "canal",
    "cilium",
    "anetd",
    "antrea",
    "kube-router",
    "weave",
    "ovn",
    "network-polic",
    "azure-npm",
    "kindnet",
    "k3s.cattle.io",
    "networking.k8s.aws",
];

pub async fn add(context: &mut Context<'_>, policies: &Policies) {
    let (source, flow) = (context.source, &context.flow);
    if flow.legs.is_empty() {
        return;
    }
    let ends = || flow.clients.iter().chain(flow.legs.iter().map(|leg| &*leg.to));
    let namespaces: BTreeSet<&str> = ends().filter_map(FlowEnd::on_pod_network).map(Pod::namespace).collect();
    let groups = source.groups().await;
    let mut notes = other_policies(source, &groups, &namespaces).await;
    let has_policies = |name: &&str| {
        policies.namespaces.get(*name).is_some_and(|found| found.policies.iter().flatten().next().is_some())
    };
    if namespaces.iter().any(has_policies) {
        if source.is_live() {
            notes.extend(no_enforcer(source, &groups).await);
        }
        if let Some(pod) = ends().filter_map(|end| end.pod.as_ref()).find(|pod| pod.spec.host_network) {
            notes.push(format!("{} is on the host network, and is counted as its node, as most CNIs do", pod.name()));
        }
        if flow.is_proxied() && flow.legs.iter().any(|leg| flow.clients[leg.client].is_same_pod(&leg.to)) {
            notes.push("CNIs differ on whether policies apply to a pod that reaches itself through a Service".into());
        }
    }
    let meshed = ends().filter_map(|end| end.pod.as_ref()).find_map(|pod| Some((pod.name(), mesh(pod, policies)?)));
    notes.extend(meshed.map(|(name, mesh)| {
        format!("{name} has {mesh}, whose routes, mutual TLS and authorization can change the answer")
    }));
    notes.into_iter().for_each(|note| context.record.note(note));
}

/// A manifest shows no sidecar yet, only the request for one.
fn mesh(pod: &Pod, policies: &Policies) -> Option<String> {
    let namespace = policies.namespaces.get(pod.namespace()).and_then(|namespace| namespace.labels.as_ref().ok());
    let mut labels = pod.metadata.labels.iter().chain(namespace.into_iter().flatten());
    let asked = labels.find(|(key, value)| match (key.as_str(), value.as_str()) {
        ("istio.io/dataplane-mode", "ambient") => true,
        ("istio-injection" | "kuma.io/sidecar-injection", "enabled")
        | ("sidecar.istio.io/inject", "true")
        | ("istio.io/rev", _) => pod.is_manifest(),
        _ => false,
    });
    pod.sidecar()
        .map(|name| format!("the mesh sidecar {name}"))
        .or(asked.map(|(key, value)| format!("a mesh ({key}={value})")))
}

async fn other_policies(source: &Source, groups: &[(String, String)], namespaces: &BTreeSet<&str>) -> Vec<String> {
    let each = OTHER_POLICIES.iter().map(async |&(group, kind, plural, namespaced)| {
        let mut names = Vec::new();
        {
            let (_, version) = groups.iter().find(|(name, _)| name == group)?;
            let served = Kind { name: kind, group, version: known_version(version), plural, namespaced, ..*NAMESPACE };
            let scopes: Vec<_> = if namespaced {
                namespaces.iter().map(|name| Query::within(name)).collect()
            } else {
                vec![Query::everywhere()]
            };
            for query in scopes {
                match source.metadata(&served, query).await {
                    Ok(found) => names.extend(found.into_iter().map(|object| object.name)),
                    Err(unread) => return Some(format!("a {kind} could change the answer, and {}", unread.reason)),
                }
            }
        }
        (!names.is_empty())
            .then(|| format!("{kind} {} ({group}) is not evaluated, and could change the answer", list(&names)))
    });
    join_all(each).await.into_iter().flatten().collect()
}

fn known_version(version: &str) -> &'static str {
    ["v2", "v3", "v1alpha1", "v1alpha2", "v1beta1", "v2alpha1"]
        .into_iter()
        .find(|known| *known == version)
        .unwrap_or("v1")
}

async fn no_enforcer(source: &Source, groups: &[(String, String)]) -> Option<String> {
    let enforces = |name: &str| ENFORCERS.iter().any(|part| name.contains(part));
    if groups.iter().any(|(name, _)| enforces(name)) {
        return None;
    }
    let names: Vec<String> = match source.metadata(DAEMON_SET, Query::everywhere()).await {
        Ok(found) => found.into_iter().map(|object| object.name).collect(),
        Err(unread) => return Some(format!("whether the CNI enforces policies is not known: {}", unread.reason)),
    };
    let found = match names.iter().find(|name| name.contains("flannel")) {
        _ if names.iter().any(|name| enforces(name)) => return None,
        Some(_) => "the CNI is flannel, which enforces no NetworkPolicy",
        None => "no CNI that enforces NetworkPolicies was found",
    };
    Some(format!("{found}, so the policies may do nothing here; --probe tells"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_charts_role_for_people_covers_every_kind_that_is_read() {
        let role = include_str!("../../../../../chart/templates/rbac-cli.yaml");
        let others = OTHER_POLICIES.map(|(group, _, plural, _)| (group, plural));
        for (group, plural) in Kind::in_manifests().map(|kind| (kind.group, kind.plural)).chain(others) {
            let has = |rule: &str, word| rule.split(['[', ']', ',', ' ']).any(|it| it == word);
            let group = if group.is_empty() { r#""""# } else { group };
            assert!(role.lines().any(|rule| has(rule, group) && has(rule, plural)), "{plural}.{group}");
        }
    }
}
