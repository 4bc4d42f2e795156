//! The recorded snapshots, and planting a marker in their strings with no help from the strings' types.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::Value;

pub const MARKER: &str = "zzq";

/// Each with its path.
pub fn recorded() -> Vec<(String, Value)> {
    fn below(path: &Path) -> Vec<(String, Value)> {
        match fs::read_dir(path) {
            Ok(entries) => entries.flat_map(|entry| below(&entry.unwrap().path())).collect(),
            Err(_) if path.ends_with("expected.json") => Vec::new(),
            Err(_) => vec![(path.display().to_string(), serde_json::from_slice(&fs::read(path).unwrap()).unwrap())],
        }
    }
    let root = crate::in_repository("tests");
    let mut all = ["snapshots", "released/3e29454/snapshots"].map(|folder| below(&root.join(folder))).concat();
    all.sort_by(|one, other| one.0.cmp(&other.0));
    assert!(all.len() > 300);
    all
}

#[derive(Default)]
pub struct Planter {
    /// Whether a place takes any text, and not only a variant, an address or a time. Found by trying.
    is_free: BTreeMap<String, bool>,
}

impl Planter {
    /// `mark` gets a free string and its place, such as `/cluster/pods/present/name`, and gives what replaces it.
    pub fn plant<Snapshot: DeserializeOwned>(
        &mut self,
        snapshot: &Value,
        mark: &dyn Fn(&str, &str) -> Option<String>,
    ) -> Value {
        let (mut planted, mut strings) = (snapshot.clone(), Vec::new());
        find_strings(snapshot, "", "", &mut strings);
        // It says what sort of file this is, which serde does not check.
        strings.retain(|(pointer, ..)| pointer != "/kind");
        for (pointer, place, text) in strings {
            let takes_any_text = || {
                let mut tried = snapshot.clone();
                *tried.pointer_mut(&pointer).unwrap() = format!("{text}{MARKER}").into();
                serde_json::from_value::<Snapshot>(tried).is_ok()
            };
            if *self.is_free.entry(place.clone()).or_insert_with(takes_any_text)
                && let Some(marked) = mark(&place, text)
            {
                *planted.pointer_mut(&pointer).unwrap() = marked.into();
            }
        }
        planted
    }
}

fn find_strings<'v>(value: &'v Value, pointer: &str, place: &str, found: &mut Vec<(String, String, &'v str)>) {
    match value {
        Value::String(text) => found.push((pointer.into(), place.into(), text)),
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                find_strings(item, &format!("{pointer}/{index}"), place, found);
            }
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                let name = if key.chars().all(|c| c.is_ascii_lowercase() || c == '_') { key } else { "*" };
                find_strings(
                    field,
                    &format!("{pointer}/{}", key.replace('/', "~1")),
                    &format!("{place}/{name}"),
                    found,
                );
            }
        }
        _ => {}
    }
}
