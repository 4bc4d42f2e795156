//! The schema of each setting. Limits and choices are asked of its parser, so that they are declared only once.

use std::ops::RangeInclusive;
use std::time::Duration;

use nodenet_core::diagnose::catalogue;
use serde_json::{Value, json};

use super::patterns::{self, LABEL, SCHEME};
use crate::config::declare::{Setting, Shape};
use crate::config::findings::LONGEST_HOLD;
use crate::config::overrides::{MOST_OVERRIDES, TIME_FORMS};
use crate::config::target::{FORMS, LONGEST_TARGET, MOST_TARGETS};
use crate::config::value::LONGEST_LIST;
use crate::config::{Settings, selector};

fn parse(setting: &Setting, text: &str) -> Result<(), String> {
    (setting.parse_into)(&mut Settings::default(), text)
}

/// The numbers that are taken, around one that is.
fn range_around(taken: u64, takes: impl Fn(u64) -> bool) -> RangeInclusive<u64> {
    let edge = |mut inside: u64, mut outside: u64| {
        while inside.abs_diff(outside) > 1 {
            let middle = inside.midpoint(outside);
            *(if takes(middle) { &mut inside } else { &mut outside }) = middle;
        }
        if takes(outside) { outside } else { inside }
    };
    edge(taken, 0)..=edge(taken, 1 << 53)
}

/// In milliseconds, if the setting is a duration.
pub fn duration_range(setting: &Setting) -> Option<RangeInclusive<u64>> {
    let usual = humantime::parse_duration(setting.default).ok().filter(|_| setting.shape == Shape::One("DURATION"))?;
    Some(range_around(usual.as_millis() as u64, |count| parse(setting, &format!("{count}ms")).is_ok()))
}

pub fn hold_range() -> RangeInclusive<u64> {
    0..=LONGEST_HOLD.as_millis() as u64
}

pub fn duration_in_words(range: &RangeInclusive<u64>) -> String {
    let [least, most] =
        [range.start(), range.end()].map(|it| Duration::from_millis(*it)).map(humantime::format_duration);
    format!("a duration from {least} to {most}, in ms, s, m, h or d")
}

/// Helm answers a failed pattern with the pattern, and a failed `const` with the constant, which can be a sentence.
fn text(condition: Value, in_words: &str) -> Value {
    json!({"type": "string", "if": condition, "else": {"const": in_words}, "not": {"const": in_words}})
}

fn matching(pattern: String, in_words: &str) -> Value {
    text(json!({"pattern": pattern}), in_words)
}

fn duration(range: &RangeInclusive<u64>) -> Value {
    matching(patterns::duration(range), &duration_in_words(range))
}

/// Repeated items count once.
fn list_of(item: Value) -> Value {
    json!({"type": "array", "items": item, "if": {"uniqueItems": true}, "then": {"maxItems": LONGEST_LIST}})
}

fn map_of(properties: Value) -> Value {
    json!({"type": "object", "additionalProperties": false, "properties": properties})
}

fn reference(name: &str) -> Value {
    json!({"$ref": format!("#/definitions/{name}")})
}

pub fn of_setting(setting: &Setting) -> Value {
    if let Some(range) = duration_range(setting) {
        return duration(&range);
    }
    let refusal = parse(setting, "\0").err().unwrap_or_default();
    if let Some(choices) = refusal.strip_prefix("expected one of ") {
        return json!({"enum": choices.split(", ").collect::<Vec<_>>()});
    }
    match (setting.shape, setting.key) {
        (Shape::Switch, _) => json!({"type": "boolean"}),
        (Shape::Number(_), _) => {
            let usual = setting.default.parse().unwrap();
            let range = range_around(usual, |number| parse(setting, &number.to_string()).is_ok());
            json!({"type": "integer", "minimum": range.start(), "maximum": range.end()})
        }
        (_, "api.addresses") => list_of(text(
            json!({"pattern": patterns::socket_address(), "not": {"pattern": r"^(?:0\.0\.0\.0|\[[0:.]+\]):"}}),
            "an address and a port, such as 192.0.2.1:6443 or [2001:db8::1]:6443",
        )),
        (Shape::One("SIZE"), _) => {
            let sizes = ["Mi", "M", "Gi", "G"].map(|unit| {
                let takes = |count: &u64| parse(setting, &format!("{count}{unit}")).is_ok();
                let counts: Vec<u64> = (1..2000).filter(takes).collect();
                format!("{} ?{unit}B?", patterns::numbers(counts[0]..=counts[counts.len() - 1]))
            });
            matching(format!("^(?:{})$", sizes.join("|")), refusal.trim_start_matches("expected "))
        }
        (_, "dns.service") => matching(format!("^(?:{LABEL}/{LABEL})?$"), "namespace/name, in lower case"),
        (_, "dns.externalNames") => list_of(text(
            json!({"pattern": patterns::several(&patterns::dns_name()), "not": {"pattern": r"[\w-]{64}|[\w.-]{254}\w"}}),
            "a DNS name in ASCII, such as db.example.org",
        )),
        (_, "pool.bridges") => {
            list_of(matching(patterns::several(r"[^\s,/:]{1,15}"), "an interface name of at most 15 characters"))
        }
        (_, key) => panic!("say what {key} takes in `of_setting`, in {}", file!()),
    }
}

/// The nested settings, and the parts that they share.
pub fn nested() -> Vec<(String, Value)> {
    let mut ids: Vec<_> = catalogue().map(|finding| finding.id).collect();
    ids.sort_unstable();
    let findings = ids.into_iter().map(|id| (id.to_owned(), reference("findingChange"))).collect();
    let change =
        json!({"ignore": {"type": "boolean"}, "severity": reference("severity"), "hold": duration(&hold_range())});
    let too_long = format!(r"^\s*(?:{SCHEME})?(?:[\w.-]*[\w-]{{64}}|[\w.-]{{254}}\w)|^[\w-]+/[\w-]+:[\w-]{{64}}");
    let target = json!({"pattern": patterns::target(), "maxLength": LONGEST_TARGET, "not": {"pattern": too_long}});
    [
        ("setting.findings", reference("findingChanges")),
        ("findingChanges", map_of(Value::Object(findings))),
        ("findingChange", map_of(change)),
        ("setting.targets", targets()),
        ("target", text(target, FORMS.trim_start_matches("expected "))),
        ("setting.overrides", overrides()),
        ("labelValue", matching(format!("^(?:{})?$", selector::NAME), "a label's value")),
    ]
    .map(|(name, schema)| (name.to_owned(), schema))
    .into()
}

fn targets() -> Value {
    let name = r"^\s*[^\s\x00-\x1f\x7f](?:[^\x00-\x1f\x7f]{0,251}[^\s\x00-\x1f\x7f])?\s*$";
    let mut long_form = map_of(json!({
        "target": reference("target"),
        "name": matching(name.into(), "one line of at most 253 characters"),
        "severity": reference("severity"),
        "vantage": {"enum": ["pod", "host"]},
        "family": {"enum": ["ipv4", "ipv6"]},
    }));
    let has_host = |host: &str| json!({"properties": {"target": {"pattern": format!(r"^\s*(?:{SCHEME})?{host}")}}});
    let only = |family: &str| json!({"properties": {"family": {"const": family}}});
    long_form["required"] = json!(["target"]);
    long_form["if"] = has_host(r"(?:[0-9.]+(?:[:/?#\s]|$)|\[[0:]*:[Ff]{4}:(?:[0-9.]+|\w+:\w+)\])");
    long_form["then"] = json!({"if": has_host(r"[0-9]+/[^/]*:"), "else": only("ipv4")});
    long_form["else"] = json!({"if": has_host(r"\["), "then": only("ipv6")});
    let item = json!({"if": {"type": "string"}, "then": reference("target"), "else": long_form});
    json!({"type": "array", "maxItems": MOST_TARGETS, "uniqueItems": true, "items": item})
}

fn overrides() -> Value {
    let key = matching(format!("^{}$", selector::key_pattern()), "a label's key");
    let labels = json!({
        "type": "object", "minProperties": 1, "propertyNames": key, "additionalProperties": reference("labelValue"),
    });
    let mut expression = map_of(json!({
        "key": key,
        "operator": {"enum": ["In", "NotIn", "Exists", "DoesNotExist"]},
        "values": {"type": "array", "items": reference("labelValue")},
    }));
    expression["required"] = json!(["key", "operator"]);
    expression["if"] = json!({"properties": {"operator": {"enum": ["In", "NotIn"]}}});
    expression["then"] = json!({"required": ["values"], "properties": {"values": {"minItems": 1}}});
    expression["else"] = json!({"properties": {"values": {"maxItems": 0}}});
    let expressions = json!({"type": "array", "minItems": 1, "items": expression});
    let structured = map_of(json!({"matchLabels": labels, "matchExpressions": expressions}));
    let mut written = matching(format!("^{0}(?:,{0})*$", selector::requirement_pattern()), selector::TEXT_FORMS);
    written["maxLength"] = selector::LONGEST_TEXT.into();
    let is_plain = json!({"properties": {"matchLabels": {"not": {}}, "matchExpressions": {"not": {}}}});
    let mut item = map_of(json!({
        "nodeSelector": {"if": {"type": "string"}, "then": written, "else": {"if": is_plain, "then": labels, "else": structured}},
        "until": matching(patterns::time(), TIME_FORMS),
        "findings": reference("findingChanges"),
    }));
    item["required"] = json!(["findings"]);
    json!({"type": "array", "maxItems": MOST_OVERRIDES, "items": item})
}
