//! Holding a file against the chart's schema, as Helm does, but with lines and the agent's own messages.
//!
//! It knows only the keywords that the chart's schema uses, and a test keeps it so. A validator of all of JSON Schema
//! would bring Unicode tables and a URL resolver into the image.

use regex_lite::Regex;
use serde_json::Value;

use super::error::unknown;
use super::yaml::{Misread, Node};
use super::{Error, Settings, file};

/// Followed by a setting's key, it names the definition that is generated for that setting.
pub const SETTING_REFERENCE: &str = "#/definitions/setting.";

pub fn check(schema: &Value, document: &Node, settings: &mut Settings) -> Vec<Misread> {
    Checker { root: schema, settings }.check(schema, document, "")
}

struct Checker<'a> {
    root: &'a Value,
    settings: &'a mut Settings,
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

impl Checker<'_> {
    fn check(&mut self, schema: &Value, node: &Node, key: &str) -> Vec<Misread> {
        // In Helm, null takes a default away.
        if schema.is_null() || (node.is_null() && !key.ends_with(']')) {
            return Vec::new();
        }
        if let Some(reference) = schema["$ref"].as_str() {
            let setting = reference.strip_prefix(SETTING_REFERENCE);
            let misreads = setting.map(|setting| file::apply_key(setting, node, self.settings)).unwrap_or_default();
            let definition = self.root.pointer(reference.trim_start_matches('#')).unwrap_or(&Value::Null);
            return if misreads.is_empty() { self.check(definition, node, key) } else { misreads };
        }
        let value = node.as_helm_reads_it();
        if let Some(expected) = unmet(schema, &value) {
            return vec![node.expected(if key.is_empty() { "the file" } else { key }, &expected)];
        }
        let mut misreads = Vec::new();
        if let Some(condition) = schema.get("if") {
            let branch = if self.check(condition, node, key).is_empty() { "then" } else { "else" };
            misreads.extend(self.check(&schema[branch], node, key));
        }
        if schema.get("not").is_some_and(|refused| self.check(refused, node, key).is_empty()) {
            misreads.push(node.expected(key, "another value"));
        }
        if value.is_array() {
            for (place, item) in node.items(key).unwrap_or_default().iter().enumerate() {
                misreads.extend(self.check(&schema["items"], item, &format!("{key}[{place}]")));
            }
        }
        if value.is_object() {
            misreads.extend(self.check_map(schema, node, key));
        }
        misreads
    }

    fn check_map(&mut self, schema: &Value, node: &Node, key: &str) -> Vec<Misread> {
        let prefix = if key.is_empty() { String::new() } else { format!("{key}.") };
        let entries = node.entries(key).unwrap_or_default();
        let required = list(&schema["required"]).iter().filter_map(Value::as_str);
        let missing = required.filter(|wanted| entries.iter().all(|(name, _)| name != wanted));
        let mut misreads: Vec<_> =
            missing.map(|name| node.blame(Error(format!("{key}: `{name}` is missing")))).collect();
        for (name, entry) in entries {
            match schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]) {
                Value::Bool(false) => {
                    let known = schema["properties"].as_object().into_iter().flat_map(|known| known.keys());
                    misreads.push(entry.blame(unknown("value", &prefix, name, known.map(String::as_str))));
                }
                own => misreads.extend(self.check(own, entry, &format!("{prefix}{name}"))),
            }
        }
        misreads
    }
}

/// What the keywords that need no look inside the value expect, if it falls short of one.
fn unmet(schema: &Value, value: &Value) -> Option<String> {
    let (text, items) = (value.as_str(), value.as_array());
    let is_distinct = |items: &Vec<Value>| (1..items.len()).all(|place| !items[..place].contains(&items[place]));
    let count = |count: usize| Some(count as f64);
    let words = |values: &Value| list(values).iter().map(|one| one.to_string().replace('"', "")).collect::<Vec<_>>();
    schema.as_object()?.iter().find_map(|(keyword, wanted)| {
        let at_least = |figure: Option<f64>| figure.is_none_or(|figure| Some(figure) >= wanted.as_f64());
        let at_most = |figure: Option<f64>| figure.is_none_or(|figure| Some(figure) <= wanted.as_f64());
        let (is_met, expected) = match keyword.as_str() {
            "type" => {
                let types = words(wanted);
                let names: Vec<_> = types.iter().map(|name| type_in_words(name)).collect();
                (types.iter().any(|name| has_type(value, name)), names.join(" or "))
            }
            "enum" => (list(wanted).contains(value), format!("one of {}", words(wanted).join(", "))),
            "const" => (wanted == value, words(wanted).concat()),
            "pattern" => {
                let pattern = wanted.as_str()?;
                let is_match = |text| Regex::new(pattern).is_ok_and(|regex| regex.is_match(text));
                (text.is_none_or(is_match), format!("text that matches {pattern}"))
            }
            "minimum" => (at_least(value.as_f64()), format!("at least {wanted}")),
            "maximum" => (at_most(value.as_f64()), format!("at most {wanted}")),
            "minLength" => (at_least(text.and_then(|text| count(text.chars().count()))), "more text".into()),
            "maxLength" => (at_most(text.and_then(|text| count(text.chars().count()))), "less text".into()),
            "minItems" => (at_least(items.and_then(|items| count(items.len()))), format!("at least {wanted} items")),
            "maxItems" => (at_most(items.and_then(|items| count(items.len()))), format!("at most {wanted} items")),
            "minProperties" => (at_least(value.as_object().and_then(|map| count(map.len()))), "more keys".into()),
            "uniqueItems" => (items.is_none_or(is_distinct), "no item twice".into()),
            _ => return None,
        };
        (!is_met).then_some(expected)
    })
}

fn has_type(value: &Value, name: &str) -> bool {
    match name {
        "string" => value.is_string(),
        "boolean" => value.is_boolean(),
        "integer" => value.as_f64().is_some_and(|number| number.fract() == 0.0),
        "number" => value.is_number(),
        "array" => value.is_array(),
        "object" => value.is_object(),
        _ => value.is_null(),
    }
}

fn type_in_words(name: &str) -> &str {
    match name {
        "string" => "text (in quotes, if it looks like a number or a switch)",
        "boolean" => "true or false, without quotes",
        "integer" => "a whole number, without quotes",
        "number" => "a number, without quotes",
        "array" => "a list",
        "object" => "keys with values",
        other => other,
    }
}
