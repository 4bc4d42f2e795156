//! The settings as a tree of text, which is where the file, the variables and the flags meet.

use serde_json::{Value, json};
use serde_path_to_error::Segment;
use serde_value::{DeserializerError, Unexpected};

use super::error::{Problem, key_of, quote, unknown};
use super::flag::{is_section, is_setting};
use super::flag_table::SETTINGS;
use super::shape::Keys;
use super::{Error, Settings, form, target};

/// With each key such as `cni.confDir` moved into its section, and without the settings that are left empty.
pub fn nested(file: &Value) -> Value {
    let Value::Object(entries) = file else { return if file.is_null() { json!({}) } else { file.clone() } };
    let mut tree = json!({});
    for (name, value) in entries {
        match value.as_object().filter(|_| is_section(name)) {
            Some(section) => section.iter().for_each(|(key, it)| set(&mut tree, &format!("{name}.{key}"), it.clone())),
            None => set(&mut tree, name, value.clone()),
        }
    }
    tree
}

pub fn set(tree: &mut Value, key: &str, value: Value) {
    if value.is_null() && (is_setting(key) || is_section(key)) {
        return;
    }
    match key.split_once('.').filter(|(section, _)| is_section(section)) {
        Some((section, name)) if tree[section].is_null() || tree[section].is_object() => tree[section][name] = value,
        // The section is itself a bad value, which `read` reports.
        Some(_) => {}
        None => tree[key] = value,
    }
}

pub fn read(tree: &Value) -> Result<Settings, Problem> {
    let Keys::<Settings>(settings) = serde_path_to_error::deserialize(as_text(tree)).map_err(|error| {
        let name = |segment: &Segment| match segment {
            Segment::Seq { index } => Some(index.to_string()),
            Segment::Map { key } => Some(key.clone()),
            _ => None,
        };
        let path: Vec<_> = error.path().iter().map_while(name).collect();
        Problem { error: explain(error.into_inner(), &path, tree), path }
    })?;
    match target::first_namesake(&settings.targets) {
        Some((place, error)) => Err(Problem { path: vec!["targets".into(), place.to_string()], error }),
        None => Ok(settings),
    }
}

/// The first problem of each key, up to `most`, and what is left of the settings without those keys.
pub fn read_past_problems(mut tree: Value, most: usize) -> (Settings, Vec<Problem>) {
    let mut problems = Vec::new();
    loop {
        let problem = match read(&tree) {
            Ok(settings) => return (settings, problems),
            Err(problem) => problem,
        };
        let removed = match setting_of(&problem.path) {
            [section, name] => tree[section].as_object_mut().and_then(|section| section.remove(name)),
            [name] => tree.as_object_mut().and_then(|tree| tree.remove(name)),
            _ => None,
        };
        problems.push(problem);
        if removed.is_none() || problems.len() == most {
            return (Settings::default(), problems);
        }
    }
}

/// The start of a path that names the whole setting.
pub fn setting_of(path: &[String]) -> &[String] {
    let length = if path.first().is_some_and(|name| is_section(name)) { 2 } else { 1 };
    &path[..length.min(path.len())]
}

/// Unlike serde_json's, this tree's errors say which keys were expected.
fn as_text(value: &Value) -> serde_value::Value {
    use serde_value::Value::{Map, Seq, String, Unit};
    match value {
        Value::Null => Unit,
        Value::String(text) => String(text.clone()),
        Value::Bool(_) | Value::Number(_) => String(value.to_string()),
        Value::Array(items) => Seq(items.iter().map(as_text).collect()),
        Value::Object(entries) => Map(entries.iter().map(|(key, it)| (String(key.clone()), as_text(it))).collect()),
    }
}

fn explain(error: DeserializerError, path: &[String], tree: &Value) -> Error {
    let parent = &path[..path.len().saturating_sub(1)];
    let cause = match error {
        DeserializerError::UnknownField(name, known) => return unknown_key(parent, &name, known, tree),
        DeserializerError::UnknownVariant(id, known) => return unknown("finding", "", &id, known).at(&key_of(parent)),
        DeserializerError::MissingField(name) => format!("an item has no `{name}`"),
        DeserializerError::InvalidType(found, expected) => match found {
            Unexpected::Str(text) => Error::bad_value(&text, &format!("expected {expected}")).0,
            Unexpected::Seq => format!("expected {expected}, found a list"),
            Unexpected::Map => format!("expected {expected}, found a map"),
            _ => format!("expected {expected}, found nothing"),
        },
        other => other.to_string(),
    };
    Error(cause).at(&key_of(path))
}

fn unknown_key(parent: &[String], name: &str, known: &[&str], tree: &Value) -> Error {
    // A space after the colon turns `host:port` into a key with a value.
    if let [list, place] = parent
        && let Some(item) = tree.pointer(&format!("/{list}/{place}")).and_then(Value::as_object)
        && let Some(port) = item.get(name).map(|port| port.to_string().replace('"', ""))
        && list == "targets"
        && item.len() == 1
        && form::port(&port).is_ok()
    {
        return Error(format!("write {}, with no space after the colon", quote(&format!("{name}:{port}")))).at(list);
    }
    match parent {
        [] => {
            let in_sections = SETTINGS.iter().map(|setting| setting.key);
            unknown("key", "", name, &in_sections.chain(known.iter().copied()).collect::<Vec<_>>())
        }
        [section] if is_section(section) => unknown("key", &format!("{section}."), name, known),
        _ => unknown("key", "", name, known).at(&key_of(parent)),
    }
}
