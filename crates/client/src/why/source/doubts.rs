//! Policies in the files that cannot be judged as they were meant.

use nodenet_k8s::kind::Kind;
use serde_json::Value;

use super::checks::{group_of, is_policy, stray_key};
use super::documents::text;
use super::files::File;
use super::unpack::Found;
use crate::why::question::is_name;

pub struct Doubt {
    pub flaw: PolicyFlaw,
    /// With its file and line.
    pub summary: String,
    /// The only namespace that it could bear on, if it names one.
    pub namespace: Option<String>,
    /// As it was meant, it could allow what is now denied.
    pub may_allow: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum PolicyFlaw {
    StrayKey,
    /// It uses a Template's parameter that has no value.
    Unfilled,
    /// It lies inside another object.
    Embedded,
    UnknownGroup,
}

pub fn about(Found { json, span, unfilled }: &Found, known: Option<&Kind>, file: &File) -> Vec<Doubt> {
    let kind = text(json, "/kind");
    let object = match kind {
        "" => "this document".into(),
        _ => format!("the {kind} {}", text(json, "/metadata/name")),
    };
    let mut doubts = Vec::new();
    let mut doubt = |flaw: PolicyFlaw, policy: &Value, line: u64, summary: String| {
        let is_namespaced = known.is_none_or(|known| known.namespaced) && text(policy, "/kind") == "NetworkPolicy";
        let namespace = Some(text(policy, "/metadata/namespace")).filter(|name| is_namespaced && is_name(name));
        let may_allow = flaw == PolicyFlaw::Unfilled || (flaw != PolicyFlaw::StrayKey && has_rules(policy));
        doubts.push(Doubt {
            flaw,
            summary: file.blame(line, summary),
            namespace: namespace.map(String::from),
            may_allow,
        });
    };
    if let Some(path) = stray_key(known.map_or(group_of(text(json, "/apiVersion")), |known| known.group), kind, json) {
        let summary = format!("{object} has the unknown key {}, which is left out here", path.join("."));
        doubt(PolicyFlaw::StrayKey, json, span.at(&path).line, summary);
    }
    if let Some(name) = unfilled.as_ref().filter(|_| is_policy(kind)) {
        let summary = format!("{object} uses the Template's parameter {name}, which has no value");
        doubt(PolicyFlaw::Unfilled, json, span.line, summary);
    }
    if known.is_none() {
        if kind.ends_with("NetworkPolicy") && Kind::in_manifests().any(|known| known.name == kind) {
            let summary = format!("{object} is in {}, which is not known to have that kind", text(json, "/apiVersion"));
            doubt(PolicyFlaw::UnknownGroup, json, span.line, summary);
        }
        for policy in embedded_policies(json) {
            let kind = text(policy, "/kind");
            let summary = format!("{object} holds a {kind}, and whether and where that is made is not known");
            doubt(PolicyFlaw::Embedded, policy, span.line, summary);
        }
    }
    doubts
}

/// Kyverno has it under `data`.
fn spec(policy: &Value) -> &Value {
    &policy.get("data").unwrap_or(policy)["spec"]
}

fn has_rules(policy: &Value) -> bool {
    ["ingress", "egress"].iter().any(|key| spec(policy)[key].get(0).is_some())
}

/// As some controllers' objects hold them, to make them.
fn embedded_policies(json: &Value) -> Vec<&Value> {
    let is_one = |json: &Value| is_policy(text(json, "/kind")) && spec(json).is_object();
    let fields = json.as_object().into_iter().flat_map(|fields| fields.values());
    let children = fields.chain(json.as_array().into_iter().flatten());
    children.flat_map(|child| if is_one(child) { vec![child] } else { embedded_policies(child) }).collect()
}
