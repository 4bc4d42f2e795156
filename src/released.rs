//! Today's model against the snapshots in tests/released.

use std::fs;

use nodenet_core::model::Snapshot;
use nodenet_testkit::released;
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

#[test]
fn snapshots_open_whole() {
    let cases = released::cases();
    assert!(cases.len() > 100);
    for path in cases.concat() {
        let (name, json) = (path.display(), fs::read_to_string(&path).unwrap());
        let read: Snapshot = serde_json::from_str(&json).unwrap_or_else(|error| panic!("{name}: {error}"));
        assert_eq!(loss(&serde_json::from_str(&json).unwrap(), &serde_json::to_value(read).unwrap()), None, "{name}");
    }
}

#[test]
fn a_lost_field_is_noticed_and_a_new_one_is_not() {
    let json = |text| serde_json::from_str::<Value>(text).unwrap();
    assert_eq!(loss(&json(r#"{"a":[{"b":1}]}"#), &json(r#"{"a":[{"b":1,"c":2}]}"#)), None);
    assert_eq!(loss(&json(r#"{"a":[{"b":1}]}"#), &json(r#"{"a":[{"c":1}]}"#)).unwrap(), ".a[].b was 1, and is null");
}
