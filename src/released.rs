//! Today's formats against the released bytes in tests/released.

use std::fs;
use std::path::{Path, PathBuf};

use nodenet_core::model::Snapshot;
use nodenet_testkit::released;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// The first place where `today` has lost or changed something. It may have more.
fn loss(released: &Value, today: &Value) -> Option<String> {
    match (released, today) {
        (Value::Object(released), Value::Object(today)) => released.iter().find_map(|(key, value)| {
            loss(value, today.get(key).unwrap_or(&Value::Null)).map(|rest| format!(".{key}{rest}"))
        }),
        (Value::Array(released), Value::Array(today)) if released.len() == today.len() => released
            .iter()
            .zip(today)
            .find_map(|(released, today)| loss(released, today).map(|rest| format!("[]{rest}"))),
        _ => (released != today).then(|| format!(" was {released}, and is {today}")),
    }
}

/// What the release wrote is read whole, and is written again in a form that the release reads.
fn assert_survives<T: Serialize + DeserializeOwned>(name: &str, json: &str) {
    let read: T = serde_json::from_str(json).unwrap_or_else(|error| panic!("{name}: {error}"));
    assert_eq!(loss(&serde_json::from_str(json).unwrap(), &serde_json::to_value(read).unwrap()), None, "{name}");
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn snapshots_open_whole() {
    let cases: Vec<_> = entries(&released::path("snapshots")).iter().flat_map(|group| entries(group)).collect();
    assert!(cases.len() > 90);
    for path in cases.iter().flat_map(|case| entries(case)).filter(|path| !path.ends_with("expected.json")) {
        assert_survives::<Snapshot>(&path.to_string_lossy(), &fs::read_to_string(&path).unwrap());
    }
}

#[test]
fn a_lost_field_is_noticed_and_a_new_one_is_not() {
    let json = |text| serde_json::from_str::<Value>(text).unwrap();
    assert_eq!(loss(&json(r#"{"a":[{"b":1}]}"#), &json(r#"{"a":[{"b":1,"c":2}]}"#)), None);
    assert_eq!(loss(&json(r#"{"a":[{"b":1}]}"#), &json(r#"{"a":[{"c":1}]}"#)).unwrap(), ".a[].b was 1, and is null");
}
