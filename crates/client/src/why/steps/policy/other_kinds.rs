//! Reads the policies that are no NetworkPolicies: the admin's, which are evaluated, and the vendors', which are not.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use nodenet_core::analysis::policy::Vendor;
use nodenet_core::analysis::policy::admin::{AdminPolicy, Tier};
use nodenet_core::prose::shell_word;
use nodenet_k8s::kind::Kind;
use nodenet_k8s::policy_kinds::{self, ADMIN, BASELINE};
use serde_json::Value;

use super::discovery::Served;
use super::mesh;
use crate::why::phrases::kubectl;
use crate::why::source::{Query, Read, Source, Unread};

/// A policy whose rules are not evaluated, or those of one kind that could not be listed.
pub struct Unevaluated {
    pub vendor: Vendor,
    pub kind: &'static Kind,
    /// The only one whose pods it can select.
    pub namespace: Option<String>,
    pub policy: Read<Found>,
}

pub struct Found {
    /// With its vendor and kind.
    pub name: String,
    pub object: Value,
    /// What keeps an admin policy from being evaluated.
    pub flaw: Option<String>,
    /// The command that prints it.
    pub show: String,
}

pub async fn read(
    source: &Source,
    served: &Served,
    namespaces: &BTreeSet<&str>,
) -> (Vec<AdminPolicy>, Vec<Unevaluated>) {
    let roots = mesh::istio_roots(source, served).await;
    let lists = policy_kinds::ALL.into_iter().flat_map(|(vendor, kind)| {
        let roots = if vendor == Vendor::Istio { &roots[..] } else { &[] };
        let mut places = BTreeSet::from([None]);
        if kind.namespaced {
            places = namespaces.iter().copied().chain(roots.iter().map(String::as_str)).map(Some).collect();
        }
        places.into_iter().map(move |place| async move {
            let reach = place.filter(|name| roots.iter().all(|root| root != name)).map(String::from);
            (vendor, kind, reach, list(source, served, kind, place).await)
        })
    });
    let (mut admin, mut unevaluated) = (Vec::new(), Vec::new());
    for (vendor, kind, namespace, objects) in join_all(lists).await {
        let mut skip = |policy| unevaluated.push(Unevaluated { vendor, kind, namespace: namespace.clone(), policy });
        let objects = objects.unwrap_or_else(|unread: Unread| {
            skip(Err(unread));
            Vec::new()
        });
        for object in objects {
            match vendor {
                Vendor::Kubernetes => match admin_policy(kind, &object) {
                    Ok(policy) => admin.push(policy),
                    Err(flaw) => skip(Ok(Found::new(vendor, kind, object, Some(flaw)))),
                },
                Vendor::Istio if !mesh::can_refuse(kind, &object["spec"]) => {}
                // Calico shows the standard policies among its own.
                Vendor::Calico if name_of(&object).starts_with("knp.default.") => {}
                _ => skip(Ok(Found::new(vendor, kind, object, None))),
            }
        }
    }
    (admin, unevaluated)
}

async fn list(source: &Source, served: &Served, kind: &Kind, namespace: Option<&str>) -> Read<Vec<Value>> {
    match served.version_of(kind)? {
        Some(kind) => source.list_as(&kind, namespace.map_or_else(Query::everywhere, Query::within)).await,
        None => source.manifests.all(kind, namespace).map(|written| written.decode()).collect(),
    }
}

fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

fn admin_policy(kind: &Kind, object: &Value) -> Result<AdminPolicy, String> {
    let tier = match kind {
        ADMIN => Some(Tier::Admin),
        BASELINE => Some(Tier::Baseline),
        _ => None,
    };
    AdminPolicy::new(kind.name, name_of(object), tier, &object["spec"])
}

impl Found {
    fn new(vendor: Vendor, kind: &Kind, object: Value, flaw: Option<String>) -> Self {
        let (own, get) = (name_of(&object), format!("get -o yaml {}", kind.resource()));
        let (key, show) = match object["metadata"]["namespace"].as_str().filter(|_| kind.namespaced) {
            Some(namespace) => (format!("{namespace}/{own}"), kubectl(namespace, &get, own)),
            None => (own.into(), format!("kubectl {get} {}", shell_word(own))),
        };
        let name = match vendor {
            Vendor::Kubernetes | Vendor::Cilium => format!("{} {key}", kind.name),
            _ => format!("{vendor}'s {} {key}", kind.name),
        };
        Self { name, object, flaw, show }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_charts_role_for_people_covers_every_kind_that_is_read() {
        let role = include_str!("../../../../../../chart/templates/rbac-cli.yaml");
        for Kind { group, plural, .. } in Kind::in_manifests() {
            let has = |rule: &str, word: &str| rule.split(['[', ']', ',', ' ']).any(|it| it == word);
            let group = if group.is_empty() { r#""""# } else { group };
            assert!(role.lines().any(|rule| has(rule, group) && has(rule, plural)), "{plural}.{group}");
        }
    }
}
