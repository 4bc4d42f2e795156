//! `make schema`: writes the files that follow from [`Settings`]. Without `GENERATE`, tests that they are current.
//!
//! The chart's schema is `chart_only.json` here, and every setting that has a default in chart/values.yaml.

mod forms;
mod nested;
mod patterns;
mod tests;

use std::fs;

pub use nested::{findings, overrides, targets};
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use self::forms::Described;
use super::flag::{CONFIG, long_name, variable};
use super::overrides::Hold;
use super::target::MaxLatency;
use super::{Settings, chart_values};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const MANUAL: &str = "docs/reference/settings.md";
const CHART_MANUAL: &str = "docs/reference/chart-values.md";

/// Each one's key and schema, with those in sections last.
fn settings() -> Vec<(String, Value)> {
    let generator = SchemaSettings::draft07().with(|it| it.inline_subschemas = true).into_generator();
    let mut all = Vec::new();
    for (name, schema) in generator.into_root_schema_for::<Settings>().as_value()["properties"].as_object().unwrap() {
        match schema["properties"].as_object() {
            Some(section) => all.extend(section.iter().map(|(key, it)| (format!("{name}.{key}"), it.clone()))),
            None => all.push((name.clone(), schema.clone())),
        }
    }
    all.sort_by_key(|(key, _)| key.contains('.'));
    all
}

fn settings_of_the_chart() -> impl Iterator<Item = (String, Value)> {
    settings().into_iter().filter(|(key, _)| chart_values::has_default(key))
}

fn annotation<'a>(schema: &'a Value, name: &str) -> &'a str {
    schema[name].as_str().unwrap_or_default()
}

fn flag_table() -> String {
    let row = |(key, schema): (String, Value)| {
        let [name, default, meaning] = ["title", "default", "description"].map(|name| annotation(&schema, name));
        let meaning = meaning.replace('\n', " ");
        let is_list = schema["type"] == "array" && name != "YAML";
        format!(
            "    Flag {{ key: {key:?}, value_name: {name:?}, is_list: {is_list}, default: {default:?}, meaning: {meaning:?} }},\n"
        )
    };
    let rows: String = settings().into_iter().map(row).collect();
    let head = "//! Written by `make schema` from settings.rs.\n\nuse super::flag::Flag;\n";
    format!("{head}\npub const SETTINGS: &[Flag] = &[\n{rows}];\n")
}

fn manual() -> String {
    let row = |(key, schema): (String, Value)| {
        let [default, meaning] = ["default", "description"].map(|name| annotation(&schema, name).replace('\n', " "));
        let default = if default.is_empty() || default.contains(' ') { default } else { format!("`{default}`") };
        format!("| `{key}` | `--{}` | `{}` | {default} | {meaning} |\n", long_name(&key), variable(&key))
    };
    let config = (CONFIG.key.to_owned(), json!({"description": CONFIG.meaning}));
    let rows: String = [config].into_iter().chain(settings()).map(row).collect();
    with_table(MANUAL, "| Key | Flag | Variable | Default | Meaning |\n|---|---|---|---|---|\n", &rows)
}

fn chart_manual() -> String {
    let row = |(key, schema): (String, Value)| {
        let default = match chart_values::default(&key).to_string().replace('"', "") {
            text if ["", "[]", "{}"].contains(&text.as_str()) => String::new(),
            text => format!("`{text}`"),
        };
        format!("| `{key}` | {default} | {} |\n", annotation(&schema, "description").replace('\n', " "))
    };
    let rows: String = settings_of_the_chart().map(row).collect();
    with_table(CHART_MANUAL, "| Value and setting | Default | Meaning |\n|---|---|---|\n", &rows)
}

/// The page, with these rows in the table that has this head.
fn with_table(page: &str, head: &str, rows: &str) -> String {
    let text = fs::read_to_string(format!("{ROOT}/{page}")).unwrap();
    let (before, rest) = text.split_once(head).unwrap();
    let after = rest.split_inclusive('\n').skip_while(|line| line.starts_with('|')).collect::<String>();
    format!("{before}{head}{rows}{after}")
}

fn chart_schema() -> Value {
    let mut schema: Value = serde_json::from_str(include_str!("chart_only.json")).unwrap();
    schema["$comment"] = "Written by `make schema` from src/config/settings.rs and src/config/schema.".into();
    for (key, mut own) in settings_of_the_chart() {
        own.as_object_mut().unwrap().retain(|keyword, _| !["title", "default", "limits"].contains(&keyword.as_str()));
        let place = key.split('.').fold(&mut schema, |section, name| {
            section["type"] = "object".into();
            section["additionalProperties"] = false.into();
            &mut section["properties"][name]
        });
        *place = own;
    }
    schema["definitions"].as_object_mut().unwrap().extend(nested::definitions());
    schema
}

/// For the templates: the values to pass on to the agent, with the limits of each that is a duration.
fn chart_settings() -> Value {
    let keys: Map<_, _> = settings_of_the_chart().map(|(key, schema)| (key, schema["limits"].clone())).collect();
    let (hold, max_latency) = (&Hold::schema()["limits"], &MaxLatency::schema()["limits"]);
    json!({"$comment": "Written by `make schema`.", "keys": keys, "hold": hold, "maxLatency": max_latency})
}

#[test]
fn what_follows_from_the_settings_is_generated() {
    for (name, text) in [
        ("src/config/flag_table.rs", flag_table()),
        (MANUAL, manual()),
        (CHART_MANUAL, chart_manual()),
        ("chart/values.schema.json", format!("{:#}\n", chart_schema())),
        ("chart/settings.json", format!("{:#}\n", chart_settings())),
    ] {
        let path = format!("{ROOT}/{name}");
        if fs::read_to_string(&path).ok().as_ref() != Some(&text) {
            assert!(std::env::var_os("GENERATE").is_some(), "{name} is out of date: run `make schema`");
            fs::write(path, text).unwrap();
        }
    }
}
