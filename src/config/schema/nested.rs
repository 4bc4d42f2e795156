//! The schemas of `targets`, `findings` and `overrides`, whose rules span several keys.

use nodenet_core::analysis::selector::Operator;
use nodenet_core::diagnose::catalogue;
use nodenet_core::model::{Family, Vantage};
use schemars::{Schema, SchemaGenerator};
use serde_json::{Value, json};

use super::forms::{Described, matching, text, titled};
use super::patterns::{self, SCHEME};
use crate::config::form::{LONGEST_LIST, OneOf};
use crate::config::overrides::{Hold, MOST_OVERRIDES, TIME_FORMS};
use crate::config::selector;
use crate::config::target::{FORMS, LONGEST_TARGET, MOST_TARGETS, MaxLatency, STATUS_FORMS};

fn map_of(properties: Value) -> Value {
    json!({"type": "object", "additionalProperties": false, "properties": properties})
}

fn reference(name: &str) -> Value {
    json!({"$ref": format!("#/definitions/{name}")})
}

/// The parts that are used more than once.
pub fn definitions() -> [(String, Value); 5] {
    let findings = catalogue().map(|finding| (finding.id, reference("findingChange"))).collect();
    let mut hold = Hold::schema();
    hold.as_object_mut().unwrap().remove("limits");
    let change = json!({"ignore": {"type": "boolean"}, "severity": reference("severity"), "hold": hold});
    let too_long = format!(r"^\s*(?:{SCHEME})?(?:[\w.-]*[\w-]{{64}}|[\w.-]{{254}}\w)|^[\w-]+/[\w-]+:[\w-]{{64}}");
    let target = json!({"pattern": patterns::target(), "maxLength": LONGEST_TARGET, "not": {"pattern": too_long}});
    [
        ("findingChanges", map_of(findings)),
        ("findingChange", map_of(change)),
        ("target", text(target, FORMS.trim_start_matches("expected "))),
        ("nodeSelector", node_selector()),
        ("labelValue", matching(&format!("^(?:{})?$", selector::NAME), "a label's value")),
    ]
    .map(|(name, schema)| (name.to_owned(), schema))
}

fn node_selector() -> Value {
    let key = matching(&format!("^{}$", selector::key_pattern()), "a label's key");
    let labels = json!({
        "type": "object", "minProperties": 1, "propertyNames": key, "additionalProperties": reference("labelValue"),
    });
    let mut expression = map_of(json!({
        "key": key,
        "operator": OneOf::<Operator>::schema(),
        "values": {"type": "array", "items": reference("labelValue")},
    }));
    expression["required"] = json!(["key", "operator"]);
    expression["if"] = json!({"properties": {"operator": {"enum": ["In", "NotIn"]}}});
    expression["then"] = json!({"required": ["values"], "properties": {"values": {"minItems": 1}}});
    expression["else"] = json!({"properties": {"values": {"maxItems": 0}}});
    let expressions = json!({"type": "array", "minItems": 1, "items": expression});
    let structured = map_of(json!({"matchLabels": labels, "matchExpressions": expressions}));
    let mut written = matching(&format!("^{0}(?:,{0})*$", selector::requirement_pattern()), selector::TEXT_FORMS);
    written["maxLength"] = selector::LONGEST_TEXT.into();
    let is_plain = json!({"properties": {"matchLabels": {"not": {}}, "matchExpressions": {"not": {}}}});
    json!({"if": {"type": "string"}, "then": written, "else": {"if": is_plain, "then": labels, "else": structured}})
}

pub fn findings(_: &mut SchemaGenerator) -> Schema {
    titled("YAML", json!({"allOf": [reference("findingChanges")]}))
}

pub fn targets(_: &mut SchemaGenerator) -> Schema {
    let name = r"^\s*[^\s\x00-\x1f\x7f](?:[^\x00-\x1f\x7f]{0,251}[^\s\x00-\x1f\x7f])?\s*$";
    let mut max_latency = MaxLatency::schema();
    max_latency.as_object_mut().unwrap().remove("limits");
    let code = json!({"type": "integer", "minimum": 200, "maximum": 599});
    let status =
        json!({"if": {"type": "string"}, "then": matching("^[2-5](?:[0-9]{2}|xx)$", STATUS_FORMS), "else": code});
    let statuses = json!({"minItems": 1, "maxItems": LONGEST_LIST, "items": status});
    let mut long_form = map_of(json!({
        "target": reference("target"),
        "name": matching(name, "one line of at most 253 characters"),
        "severity": reference("severity"),
        "vantage": OneOf::<Vantage>::schema(),
        "family": OneOf::<Family>::schema(),
        "maxLatency": max_latency,
        "expectStatus": {"if": {"type": "array"}, "then": statuses, "else": status},
        "nodeSelector": reference("nodeSelector"),
    }));
    let has_host = |host: &str| json!({"properties": {"target": {"pattern": format!(r"^\s*(?:{SCHEME})?{host}")}}});
    let only = |family: &str| json!({"properties": {"family": {"const": family}}});
    long_form["required"] = json!(["target"]);
    let is_url = matching(&format!(r"^\s*{SCHEME}"), "an http or https URL, which expectStatus needs");
    long_form["dependencies"] = json!({"expectStatus": {"properties": {"target": is_url}}});
    long_form["if"] = has_host(r"(?:[0-9.]+(?:[:/?#\s]|$)|\[[0:]*:[Ff]{4}:(?:[0-9.]+|\w+:\w+)\])");
    long_form["then"] = json!({"if": has_host(r"[0-9]+/[^/]*:"), "else": only("ipv4")});
    long_form["else"] = json!({"if": has_host(r"\["), "then": only("ipv6")});
    let item = json!({"if": {"type": "string"}, "then": reference("target"), "else": long_form});
    titled("TARGETS", json!({"type": "array", "maxItems": MOST_TARGETS, "uniqueItems": true, "items": item}))
}

pub fn overrides(_: &mut SchemaGenerator) -> Schema {
    let mut item = map_of(json!({
        "nodeSelector": reference("nodeSelector"),
        "until": matching(&patterns::time(), TIME_FORMS),
        "findings": reference("findingChanges"),
    }));
    item["required"] = json!(["findings"]);
    titled("YAML", json!({"type": "array", "maxItems": MOST_OVERRIDES, "items": item}))
}
