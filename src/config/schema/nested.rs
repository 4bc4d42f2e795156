//! The schemas of `targets`, `findings` and `overrides`, whose rules span several keys.

use nodenet_core::analysis::selector::Operator;
use nodenet_core::diagnose::catalogue;
use nodenet_core::model::{Family, Vantage};
use schemars::{Schema, SchemaGenerator};
use serde_json::{Value, json};

use super::forms::{Described, matching, text, titled};
use super::patterns::{self, SCHEME};
use crate::config::form::OneOf;
use crate::config::overrides::{Hold, MOST_OVERRIDES, TIME_FORMS};
use crate::config::selector;
use crate::config::target::{FORMS, LONGEST_TARGET, MOST_TARGETS};

fn map_of(properties: Value) -> Value {
    json!({"type": "object", "additionalProperties": false, "properties": properties})
}

fn reference(name: &str) -> Value {
    json!({"$ref": format!("#/definitions/{name}")})
}

/// The parts that are used more than once.
pub fn definitions() -> [(String, Value); 4] {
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
        ("labelValue", matching(&format!("^(?:{})?$", selector::NAME), "a label's value")),
    ]
    .map(|(name, schema)| (name.to_owned(), schema))
}

pub fn findings(_: &mut SchemaGenerator) -> Schema {
    titled("YAML", json!({"allOf": [reference("findingChanges")]}))
}

pub fn targets(_: &mut SchemaGenerator) -> Schema {
    let name = r"^\s*[^\s\x00-\x1f\x7f](?:[^\x00-\x1f\x7f]{0,251}[^\s\x00-\x1f\x7f])?\s*$";
    let mut long_form = map_of(json!({
        "target": reference("target"),
        "name": matching(name, "one line of at most 253 characters"),
        "severity": reference("severity"),
        "vantage": OneOf::<Vantage>::schema(),
        "family": OneOf::<Family>::schema(),
    }));
    let has_host = |host: &str| json!({"properties": {"target": {"pattern": format!(r"^\s*(?:{SCHEME})?{host}")}}});
    let only = |family: &str| json!({"properties": {"family": {"const": family}}});
    long_form["required"] = json!(["target"]);
    long_form["if"] = has_host(r"(?:[0-9.]+(?:[:/?#\s]|$)|\[[0:]*:[Ff]{4}:(?:[0-9.]+|\w+:\w+)\])");
    long_form["then"] = json!({"if": has_host(r"[0-9]+/[^/]*:"), "else": only("ipv4")});
    long_form["else"] = json!({"if": has_host(r"\["), "then": only("ipv6")});
    let item = json!({"if": {"type": "string"}, "then": reference("target"), "else": long_form});
    titled("TARGETS", json!({"type": "array", "maxItems": MOST_TARGETS, "uniqueItems": true, "items": item}))
}

pub fn overrides(_: &mut SchemaGenerator) -> Schema {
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
    let mut item = map_of(json!({
        "nodeSelector": {"if": {"type": "string"}, "then": written, "else": {"if": is_plain, "then": labels, "else": structured}},
        "until": matching(&patterns::time(), TIME_FORMS),
        "findings": reference("findingChanges"),
    }));
    item["required"] = json!(["findings"]);
    titled("YAML", json!({"type": "array", "maxItems": MOST_OVERRIDES, "items": item}))
}
