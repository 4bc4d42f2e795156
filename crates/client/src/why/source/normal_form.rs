//! An object as the API server would store it, where a manifest may say the same in other ways.

use serde_json::{Map, Value, json};

use super::documents::text;

/// The keys in these are the user's own.
const FREE_MAPS: [&str; 6] = ["labels", "matchLabels", "annotations", "selector", "nodeSelector", "data"];
/// An empty one of these gets its default. Charts write them for a value that is not set.
const UNSET_IF_EMPTY: [&str; 8] =
    ["protocol", "namespace", "nodeName", "hostname", "subdomain", "serviceName", "nodePort", "deletionTimestamp"];
const LISTS_OF_STRINGS: [&str; 5] = ["values", "hostnames", "hosts", "searches", "loadBalancerSourceRanges"];

/// A null field is an absent one, a null item an empty one, and 80.0 is 80. `under` is the value's key.
pub fn tidy(json: &mut Value, under: &str) {
    match json {
        Value::Array(items) => {
            let empty = if LISTS_OF_STRINGS.contains(&under) { json!("") } else { json!({}) };
            items.iter_mut().for_each(|item| if item.is_null() { item.clone_from(&empty) } else { tidy(item, under) });
        }
        Value::Object(fields) => fields.retain(|key, value| {
            tidy(value, key);
            let is_unset = (*value == "" || *value == 0) && UNSET_IF_EMPTY.contains(&key.as_str());
            !value.is_null() && (!is_unset || FREE_MAPS.contains(&under))
        }),
        Value::Number(number) if number.is_f64() => {
            if let Some(whole) = number.to_string().strip_suffix(".0").and_then(|whole| whole.parse::<i64>().ok()) {
                *json = whole.into();
            }
        }
        _ => {}
    }
}

/// Leaves out what a cluster sets by itself, since people blank that out of dumps in any way.
pub fn settle_metadata(json: &mut Value) {
    let is_a_dump = !text(json, "/metadata/uid").is_empty() || has_content(&json["status"]);
    let Some(metadata) = json.get_mut("metadata").and_then(Value::as_object_mut) else { return };
    metadata.retain(|key, _| !["uid", "resourceVersion", "creationTimestamp", "managedFields"].contains(&key.as_str()));
    metadata.insert("unapplied".into(), (!is_a_dump).into());
}

/// Generators write `status: {loadBalancer: {}}`.
fn has_content(json: &Value) -> bool {
    match json {
        Value::Object(fields) => fields.values().any(has_content),
        Value::Array(items) => !items.is_empty(),
        other => !other.is_null(),
    }
}

/// Rewrites the backends of an Ingress of `v1beta1`.
pub fn upgrade_ingress(spec: &mut Value) {
    let Some(spec) = spec.as_object_mut() else { return };
    if let Some(mut backend) = spec.remove("backend") {
        upgrade_backend(&mut backend);
        spec.insert("defaultBackend".into(), backend);
    }
    let rules = spec.get_mut("rules").and_then(Value::as_array_mut).into_iter().flatten();
    let paths = rules.filter_map(|rule| rule.pointer_mut("/http/paths")?.as_array_mut()).flatten();
    for path in paths.filter_map(Value::as_object_mut) {
        path.entry("pathType").or_insert("ImplementationSpecific".into());
        upgrade_backend(path.entry("backend").or_insert(Map::new().into()));
    }
}

fn upgrade_backend(backend: &mut Value) {
    if let Some(name) = backend.get("serviceName") {
        let port = &backend["servicePort"];
        let port = if port.is_string() { json!({"name": port}) } else { json!({"number": port}) };
        *backend = json!({"service": {"name": name, "port": port}});
    }
}
