//! Generates the part of the chart's schema that describes the agent's settings, and tests it against their parsers.

mod definitions;
mod patterns;
mod tests;

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use serde_json::{Value, json};

use super::settings::SETTINGS;
use super::values::SETTING_REFERENCE;

const SCHEMA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/chart/values.schema.json");
const DURATIONS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/chart/durations.json");
const MARK: &str = r#"    "generated": {"$comment": "`make schema` writes the definitions below from src/config."},"#;

/// The settings that the part above the mark refers to.
fn settings_of_the_chart(written: &str) -> impl Iterator<Item = &'static super::declare::Setting> {
    let keys: BTreeSet<_> =
        written.split(SETTING_REFERENCE).skip(1).filter_map(|rest| rest.split('"').next()).collect();
    SETTINGS.iter().filter(move |setting| keys.contains(setting.key))
}

/// A line for each definition and each finding, so that two changes seldom meet.
fn schema(written: &str) -> String {
    let plain = settings_of_the_chart(written).map(|setting| {
        let mut definition = definitions::of_setting(setting);
        definition["description"] = setting.meaning.into();
        (format!("setting.{}", setting.key), definition)
    });
    let line = |(name, definition): (String, Value)| {
        format!("    \"{name}\": {definition}").replace("findingChange\"},", "findingChange\"},\n      ")
    };
    let lines: Vec<_> = plain.chain(definitions::nested()).map(line).collect();
    format!("{written}{MARK}\n{}\n  }}\n}}\n", lines.join(",\n"))
}

/// The limits in milliseconds, for the template that adds up a duration such as `10m30s`.
fn durations(written: &str) -> String {
    let ranges = settings_of_the_chart(written).filter_map(|it| Some((it.key, definitions::duration_range(it)?)));
    let line = |(key, range): (&str, RangeInclusive<u64>)| {
        let expected = definitions::duration_in_words(&range);
        format!("  \"{key}\": {}", json!({"least": range.start(), "most": range.end(), "expected": expected}))
    };
    let lines: Vec<_> = [("hold", definitions::hold_range())].into_iter().chain(ranges).map(line).collect();
    format!("{{\n{}\n}}\n", lines.join(",\n"))
}

/// The schema as it should be, so that the other tests need no second build after a change.
fn current() -> (String, String) {
    let file = std::fs::read_to_string(SCHEMA).unwrap();
    let written = file.split_once(MARK).unwrap().0;
    (schema(written), durations(written))
}

#[test]
fn the_charts_schema_is_generated() {
    let (schema, durations) = current();
    for (path, text) in [(SCHEMA, schema), (DURATIONS, durations)] {
        let is_current = std::fs::read_to_string(path).is_ok_and(|file| file == text);
        if !is_current && std::env::var_os("GENERATE").is_some() {
            std::fs::write(path, text).unwrap();
        } else {
            assert!(
                is_current,
                "{path} is out of date: run `make schema`, which is `GENERATE=1 cargo test -p nodenet --lib is_generated`"
            );
        }
    }
}
