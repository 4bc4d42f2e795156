//! What kubectl or the API server would refuse in an object.

use nodenet_k8s::gateway::{Gateway, HttpRoute};
use nodenet_k8s::kind::{ENDPOINTS, GATEWAY, HTTP_ROUTE, INGRESS, Kind, NODE, POD, POLICY, SERVICE, SLICE, WORKLOADS};
use nodenet_k8s::policy_kinds::ADMIN_GROUP;
use nodenet_k8s::{EndpointSlice, Endpoints, Ingress, Named, NetworkPolicy, Node, Pod, Service, Workload};
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;
use strsim::damerau_levenshtein as slips;

use super::documents::text;

/// The keys and indexes that lead to a value, and what is wrong with it.
pub type Flaw = (Vec<String>, String);

pub fn group_of(api_version: &str) -> &str {
    api_version.rsplit_once('/').map_or("", |(group, _)| group)
}

/// The kind that `why` knows this object as. Skipping a misspelt policy would allow what it denies, so that is a flaw.
pub fn identify(json: &Value) -> Result<Option<&'static Kind>, Flaw> {
    let (name, version) = (text(json, "/kind"), text(json, "/apiVersion"));
    let group = group_of(version);
    let find = |is_it: &dyn Fn(&Kind) -> bool| Kind::in_manifests().find(|known| is_it(known));
    let named = |known: &Kind| known.name.eq_ignore_ascii_case(name);
    let most_slips = |known: &Kind| if is_policy(known.name) { 3 } else { 1 };
    let found = find(&|known| named(known) && known.group == group)
        .or_else(|| find(&|known| named(known) && is_meant_for(known, group, json)))
        .or_else(|| find(&|known| known.group == group && slips(known.name, name) <= most_slips(known)));
    let Some(known) = found else { return Ok(None) };
    if known.name != name {
        return Err((vec!["kind".into()], format!("there is no kind {name}; write {}", known.name)));
    }
    // Many kinds began in `extensions`, and OpenShift's in the core group.
    let is_older = version.is_empty() || group == "extensions" || (!is_policy(name) && !group.contains('.'));
    let is_served = group == known.group && (known != POLICY || version.ends_with("/v1"));
    if is_served || is_older {
        return Ok(Some(known));
    }
    let right = format!("{}/{}", known.group, known.version);
    Err((vec!["apiVersion".into()], format!("there is no {name} in {version}; write {}", right.trim_matches('/'))))
}

pub fn is_policy(kind: &str) -> bool {
    kind.ends_with("NetworkPolicy") || kind == "AuthorizationPolicy"
}

/// Any other group is someone else's, such as that of Calico's NetworkPolicy or Knative's Service.
fn is_meant_for(known: &Kind, group: &str, json: &Value) -> bool {
    let is_kubernetes_own = |group: &str| !group.contains('.') || group.ends_with(".k8s.io");
    !group.contains('.')
        || (is_kubernetes_own(group) && is_kubernetes_own(known.group))
        || (slips(group, known.group) <= 2 && !group.ends_with(".x-k8s.io"))
        || (known == POLICY && json["spec"].get("podSelector").is_some())
}

pub fn typed<T: DeserializeOwned>(json: &Value) -> Result<T, Flaw> {
    serde_path_to_error::deserialize(json).map_err(|error| {
        let segment = |segment: &Segment| match segment {
            Segment::Seq { index } => index.to_string(),
            other => other.to_string(),
        };
        (error.path().iter().map(segment).collect(), error.to_string())
    })
}

/// A flaw in another kind shows when a step reads it, and makes that step unknown.
pub fn check(kind: &Kind, json: &Value) -> Result<(), Flaw> {
    typed::<Named>(json)?;
    match kind {
        POLICY => typed::<NetworkPolicy>(json)?.spec.check().map_err(|(rule, cause)| {
            let rule = rule.into_iter().flat_map(|(direction, index)| [direction.to_string(), index.to_string()]);
            (["spec".to_owned()].into_iter().chain(rule).collect(), cause)
        }),
        POD => typed::<Pod>(json).map(drop),
        SERVICE => typed::<Service>(json).map(drop),
        SLICE => typed::<EndpointSlice>(json).map(drop),
        ENDPOINTS => typed::<Endpoints>(json).map(drop),
        NODE => typed::<Node>(json).map(drop),
        INGRESS => typed::<Ingress>(json).map(drop),
        GATEWAY => typed::<Gateway>(json).map(drop),
        HTTP_ROUTE => typed::<HttpRoute>(json).map(drop),
        _ if WORKLOADS.contains(&kind) => typed::<Workload>(json).map(drop),
        _ => Ok(()),
    }
}

/// The path of the first key in a policy that the API does not know.
pub fn stray_key(group: &str, kind: &str, json: &Value) -> Option<Vec<String>> {
    match (group, kind) {
        _ if (group, kind) == (POLICY.group, POLICY.name) => first_stray(json, "", policy_keys),
        (ADMIN_GROUP, "AdminNetworkPolicy" | "BaselineAdminNetworkPolicy") => first_stray(json, "", admin_policy_keys),
        (ADMIN_GROUP, "ClusterNetworkPolicy") => first_stray(json, "", cluster_policy_keys),
        _ => None,
    }
}

/// The same for an Ingress or an HTTPRoute, where a rule without its host or its match takes every request.
pub fn stray_routing_key(kind: &Kind, json: &Value) -> Option<Vec<String>> {
    first_stray(json, "", if kind == INGRESS { ingress_keys } else { http_route_keys })
}

/// The keys that a value may have, by its own key. `None` allows any.
type Keys = Option<&'static str>;

fn first_stray(json: &Value, under: &str, keys: fn(&str) -> Keys) -> Option<Vec<String>> {
    let known = keys(under)?;
    let (first, rest) = match json {
        Value::Array(items) => items
            .iter()
            .enumerate()
            .find_map(|(index, item)| Some((index.to_string(), first_stray(item, under, keys)?)))?,
        Value::Object(fields) => fields.iter().find_map(|(key, value)| {
            let is_known = known.split_whitespace().any(|known| known == key);
            Some((key.clone(), if is_known { first_stray(value, key, keys)? } else { Vec::new() }))
        })?,
        _ => return None,
    };
    Some([vec![first], rest].concat())
}

fn policy_keys(under: &str) -> Keys {
    Some(match under {
        "" => "apiVersion kind metadata spec status",
        "metadata" => {
            "name generateName namespace labels annotations uid resourceVersion generation selfLink finalizers \
             creationTimestamp deletionTimestamp deletionGracePeriodSeconds ownerReferences managedFields"
        }
        "spec" => "podSelector policyTypes ingress egress",
        "ingress" => "from ports",
        "egress" => "to ports",
        "from" | "to" => "podSelector namespaceSelector ipBlock",
        "podSelector" | "namespaceSelector" => "matchLabels matchExpressions",
        "matchExpressions" => "key operator values",
        "ipBlock" => "cidr except",
        "ports" => "port endPort protocol",
        _ => return None,
    })
}

fn admin_policy_keys(under: &str) -> Keys {
    Some(match under {
        "spec" => "priority subject ingress egress",
        "ingress" => "name action from ports",
        "egress" => "name action to ports",
        "subject" | "from" => "namespaces pods",
        "to" => "namespaces pods nodes networks domainNames",
        // The later keys of these two are from its first drafts.
        "pods" => "namespaceSelector podSelector namespaces",
        "namespaces" => "matchLabels matchExpressions namespaceSelector sameLabels notSameLabels",
        "nodes" => "matchLabels matchExpressions",
        "ports" => "portNumber portRange namedPort",
        "portNumber" => "protocol port",
        "portRange" => "protocol start end",
        other => return policy_keys(other),
    })
}

/// Its first drafts had `ports` where there is `protocols`.
fn cluster_policy_keys(under: &str) -> Keys {
    Some(match under {
        "spec" => "tier priority subject ingress egress",
        "ingress" => "name action from protocols ports",
        "egress" => "name action to protocols ports",
        "protocols" => "tcp udp sctp destinationNamedPort",
        "tcp" | "udp" | "sctp" => "destinationPort",
        "destinationPort" => "number range",
        "range" => "start end",
        other => return admin_policy_keys(other),
    })
}

fn ingress_keys(under: &str) -> Keys {
    Some(match under {
        "" => return policy_keys(under),
        "spec" => "ingressClassName defaultBackend tls rules",
        "tls" => "hosts secretName",
        "rules" => "host http",
        "http" => "paths",
        "paths" => "path pathType backend",
        "backend" | "defaultBackend" => "service resource",
        "service" => "name port",
        "port" => "name number",
        _ => return None,
    })
}

fn http_route_keys(under: &str) -> Keys {
    Some(match under {
        "" => return policy_keys(under),
        "spec" => "parentRefs useDefaultGateways hostnames rules",
        "parentRefs" => "group kind namespace name sectionName port",
        "rules" => "name matches filters backendRefs timeouts retry sessionPersistence",
        "matches" => "path headers queryParams method",
        "path" => "type value",
        "headers" | "queryParams" => "type name value",
        "backendRefs" => "group kind namespace name port weight filters",
        _ => return None,
    })
}
