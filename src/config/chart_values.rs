//! The chart's values, checked as Helm checks them: laid over the defaults, and held against the schema.

use std::path::Path;
use std::sync::LazyLock;

use boon::{ErrorKind, InstanceToken, Type, ValidationError};
use serde_json::{Value, json};

use super::error::{Problem, key_of, unknown};
use super::flag_table::SETTINGS;
use super::{Document, Error, Settings, flag, tree};

#[expect(clippy::expect_used, reason = "it is built in, and tests read it")]
static DEFAULTS: LazyLock<Value> = LazyLock::new(|| {
    Document::parse("values.yaml", include_bytes!("../../chart/values.yaml")).expect("the defaults are YAML").typed
});

#[expect(clippy::expect_used, reason = "it is built in, and tests read it")]
static SCHEMA: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("../../chart/values.schema.json")).expect("the schema is JSON"));

fn at<'a>(values: &'a Value, key: &str) -> &'a Value {
    key.split('.').fold(values, |section, name| &section[name])
}

pub fn has(key: &str) -> bool {
    !key.split('.').fold(&*SCHEMA, |section, name| &section["properties"][name]).is_null()
}

pub fn default(key: &str) -> &'static Value {
    at(&DEFAULTS, key)
}

/// Whether the chart has a value of this key, and not a section that only shares its name.
pub fn has_default(key: &str) -> bool {
    let default = default(key);
    !default.is_null() && default.as_object().is_none_or(|section| section.is_empty())
}

/// Whether the key is both a value and a setting.
pub fn passes_on(key: &str) -> bool {
    flag::is_setting(key) && has_default(key)
}

/// The settings that the values give, as far as they can be read, and what Helm would refuse.
pub fn check(given: &Value) -> (Settings, Vec<Problem>) {
    let mut values = DEFAULTS.clone();
    if !given.is_null() {
        lay_over(&mut values, given);
    }
    let mut passed_on = json!({});
    for setting in SETTINGS.iter().filter(|setting| has_default(setting.key)) {
        tree::set(&mut passed_on, setting.key, at(&values, setting.key).clone());
    }
    // The agent's parsers know the limits that only a template can check, and word their errors best.
    let (mut settings, mut problems) = tree::read_past_problems(passed_on, SETTINGS.len());
    // The inspector and the canary get `mesh.port` in any case, so it may never clash.
    settings.mesh.enabled = true;
    let mut others = against_schema(&SCHEMA, &values);
    others.retain(|other| !problems.iter().any(|known| other.path.starts_with(tree::setting_of(&known.path))));
    problems.extend(others.into_iter().chain(data_within_state(&values)));
    (settings, problems)
}

/// Null takes a default away.
fn lay_over(values: &mut Value, given: &Value) {
    let (Some(defaults), Some(given)) = (values.as_object_mut(), given.as_object()) else {
        return *values = given.clone();
    };
    for (key, value) in given {
        if !value.is_null() || defaults.remove(key).is_none() {
            lay_over(defaults.entry(key).or_insert(Value::Null), value);
        }
    }
}

/// As `nodenet.dataPath` in _host.tpl. A schema cannot compare two values.
fn data_within_state(values: &Value) -> Option<Problem> {
    let data = at(values, "hostPaths.data").as_str().or(default("hostPaths.data").as_str())?;
    let usual = if at(values, "security.nonRoot") == true { "/dev/shm/nodenet" } else { "/run/nodenet" };
    let state = at(values, "hostPaths.state").as_str().filter(|path| !path.is_empty()).unwrap_or(usual);
    let cause = "the canary can read it through hostPaths.state: name another folder";
    Path::new(data).starts_with(state).then(|| Problem::at("hostPaths.data", Error::bad_value(data, cause)))
}

#[expect(clippy::expect_used, reason = "the schema is built in, and tests use it")]
pub fn against_schema(schema: &Value, values: &Value) -> Vec<Problem> {
    const NAME: &str = "urn:nodenet:values";
    let (mut compiler, mut compiled) = (boon::Compiler::new(), boon::Schemas::new());
    compiler.add_resource(NAME, schema.clone()).expect("the name is a URL");
    let root = compiler.compile(NAME, &mut compiled).expect("the schema is sound");
    let mut problems = Vec::new();
    if let Err(error) = compiled.validate(values, root) {
        collect(&error, schema, values, &mut problems);
    }
    problems.dedup_by(|later, earlier| later.path == earlier.path);
    problems
}

fn collect(error: &ValidationError, schema: &Value, values: &Value, problems: &mut Vec<Problem>) {
    if !error.causes.is_empty() {
        return error.causes.iter().for_each(|cause| collect(cause, schema, values, problems));
    }
    let step = |token: &InstanceToken| match token {
        InstanceToken::Prop(name) => name.to_string(),
        InstanceToken::Item(place) => place.to_string(),
    };
    let path: Vec<_> = error.instance_location.tokens.iter().map(step).collect();
    let below = |name: &str| [&path[..], &[name.to_owned()]].concat();
    let cause = match &error.kind {
        ErrorKind::AdditionalProperties { got } => {
            let own = error.schema_url.split_once('#').and_then(|(_, pointer)| schema.pointer(pointer));
            let known = own.and_then(|own| own["properties"].as_object()).into_iter().flat_map(|known| known.keys());
            let known: Vec<_> = known.map(String::as_str).collect();
            let prefix = if path.is_empty() { String::new() } else { key_of(&path) + "." };
            let problem = |name: &str| Problem { path: below(name), error: unknown("value", &prefix, name, &known) };
            return problems.extend(got.iter().map(|name| problem(name)));
        }
        ErrorKind::Required { want } => {
            let missing =
                |path: Vec<String>| Problem { error: Error("it needs a value".into()).at(&key_of(&path)), path };
            return problems.extend(want.iter().map(|name| missing(below(name))));
        }
        ErrorKind::Type { want, .. } => {
            format!("expected {}", want.iter().map(type_in_words).collect::<Vec<_>>().join(" or "))
        }
        ErrorKind::Enum { want } => format!("expected one of {}", want.iter().map(bare).collect::<Vec<_>>().join(", ")),
        ErrorKind::Const { want } => format!("expected {}", bare(want)),
        ErrorKind::Pattern { want, .. } => format!("expected text that matches {want}"),
        other => other.to_string(),
    };
    let error = match values.pointer(&error.instance_location.to_string()) {
        Some(value @ (Value::Bool(_) | Value::Number(_) | Value::String(_))) => Error::bad_value(&bare(value), &cause),
        _ => Error(cause),
    };
    problems.push(Problem { error: error.at(&key_of(&path)), path });
}

fn bare(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

fn type_in_words(kind: Type) -> &'static str {
    match kind {
        Type::String => "text (in quotes, if it looks like a number or a switch)",
        Type::Boolean => "true or false, without quotes",
        Type::Integer => "a whole number, without quotes",
        Type::Number => "a number, without quotes",
        Type::Array => "a list",
        Type::Object => "keys with values",
        Type::Null => "null",
    }
}
