//! What `kubectl apply` makes of a live object and its manifest.

use nodenet_k8s::kind::{Kind, POD, SERVICE};
use serde_json::{Map, Value, json};

use super::documents::text;

const LAST_APPLIED: &str = "/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration";
const HELM_RELEASE: &str = "/metadata/annotations/meta.helm.sh~1release-name";
/// The API server fills these in, or respells them, within lists that a manifest replaces whole.
const DEFAULTS: [(&str, &str); 5] = [
    ("protocol", r#""TCP""#),
    ("group", r#""gateway.networking.k8s.io""#),
    ("group", r#""""#),
    ("kind", r#""Service""#),
    ("weight", "1"),
];

/// The result's metadata says whether it is `unapplied`.
pub fn apply(kind: &Kind, live: Option<&Value>, mut written: Value) -> Value {
    written.as_object_mut().map(|fields| fields.remove("status"));
    let mut applied = match live {
        Some(live) => {
            merge(live, &last_applied(live), written, Kind::ends().any(|end| end == kind) && !kind.group.contains('.'))
        }
        None => written,
    };
    if kind == SERVICE {
        drop_closed_doors(&mut applied);
    }
    // A pod keeps running when its labels change.
    let is_unapplied = live.is_none_or(|live| kind != POD && !is_same(&live["spec"], &applied["spec"]));
    if let Some(metadata) = applied.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.insert("unapplied".into(), is_unapplied.into());
    }
    applied
}

/// What the object's manifest held before. Only those fields go when the new one leaves them out.
fn last_applied(live: &Value) -> Value {
    if text(live, HELM_RELEASE).is_empty() {
        return serde_json::from_str(text(live, LAST_APPLIED)).unwrap_or_default();
    }
    // Helm keeps its manifests in Secrets. These fields can hardly have come from anywhere else.
    let spec = &live["spec"];
    let ports = spec["ports"].as_array().into_iter().flatten();
    json!({"spec": {
        "selector": spec["selector"], "podSelector": spec["podSelector"], "subject": spec["subject"],
        "ingress": spec["ingress"], "egress": spec["egress"],
        "rules": spec["rules"], "tls": spec["tls"], "defaultBackend": spec["defaultBackend"],
        "ports": Vec::from_iter(ports.map(|port| json!({"port": port["port"], "protocol": port["protocol"]}))),
        "template": {"metadata": {"labels": spec["template"]["metadata"]["labels"]}},
    }})
}

/// kubectl's three-way merge. Only pods, workloads and Services have lists that it merges item by item.
fn merge(live: &Value, last: &Value, written: Value, merges_lists: bool) -> Value {
    let (Value::Object(live), Value::Object(written)) = (live, &written) else { return written };
    let mut merged: Map<_, _> = live.clone();
    merged.retain(|key, _| last[key].is_null());
    for (key, value) in written {
        let (live, last) = (live.get(key).unwrap_or(&Value::Null), &last[key]);
        let value = match (live, value) {
            (Value::Array(live), Value::Array(written)) if merges_lists => merge_list(key, live, last, written),
            _ => merge(live, last, value.clone(), merges_lists),
        };
        merged.insert(key.clone(), value);
    }
    merged.into()
}

fn merge_list(key: &str, live: &[Value], last: &Value, written: &[Value]) -> Value {
    let names: &[&str] = match key {
        "containers" | "initContainers" | "env" | "volumes" => &["name"],
        "ports" => &["port", "containerPort"],
        "volumeMounts" => &["mountPath"],
        "hostAliases" => &["ip"],
        _ => return written.into(),
    };
    let protocol = |item: &Value| item["protocol"].as_str().unwrap_or("TCP").to_owned();
    let find = |items: &[Value], wanted: &Value| {
        let is_it =
            |item: &&Value| names.iter().all(|name| item[name] == wanted[name]) && protocol(item) == protocol(wanted);
        items.iter().find(is_it).cloned().unwrap_or_default()
    };
    let last = last.as_array().map_or(&[][..], Vec::as_slice);
    let merged = written.iter().map(|item| merge(&find(live, item), &find(last, item), item.clone(), true));
    let others = live.iter().filter(|item| find(written, item).is_null() && find(last, item).is_null());
    merged.chain(others.cloned()).collect()
}

/// The API server takes back what a Service's new type does not have.
fn drop_closed_doors(service: &mut Value) {
    let kind = text(service, "/spec/type").to_owned();
    if kind != "LoadBalancer" {
        service.as_object_mut().map(|fields| fields.remove("status"));
    }
    if kind != "LoadBalancer" && kind != "NodePort" {
        let ports = service.pointer_mut("/spec/ports").and_then(Value::as_array_mut).into_iter().flatten();
        ports.filter_map(Value::as_object_mut).for_each(|port| drop(port.remove("nodePort")));
    }
}

/// In doubt it is not, and the object is then judged by what is written.
pub fn is_same(live: &Value, applied: &Value) -> bool {
    match (live, applied) {
        (Value::Object(live), Value::Object(applied)) => live.keys().chain(applied.keys()).all(|key| {
            match (live.get(key), applied.get(key)) {
                // Quantities have many spellings, and bear on no connection.
                _ if key == "resources" => true,
                (Some(live), Some(applied)) => is_same(live, applied),
                (Some(live), None) => DEFAULTS.contains(&(key.as_str(), live.to_string().as_str())),
                (None, applied) => applied.is_none_or(|it| *it == "" || *it == false || *it == json!([])),
            }
        }),
        (Value::Array(live), Value::Array(applied)) => {
            live.len() == applied.len() && live.iter().zip(applied).all(|(live, applied)| is_same(live, applied))
        }
        _ => live == applied,
    }
}
