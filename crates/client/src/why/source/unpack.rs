//! The objects in a document, which may be a List or one of OpenShift's Templates.

use std::collections::BTreeMap;

use serde_json::Value;

use super::checks::group_of;
use super::documents::{Misread, Span, text};

const DEEPEST_LIST: usize = 8;
/// A Template's parameter may be used many times over.
const MOST_FILLED_BYTES: usize = 1 << 20;

/// What the documents around an object say of it.
#[derive(Clone, Default)]
pub struct Wrapping {
    depth: usize,
    /// The API's own lists give these once.
    kind: String,
    api_version: String,
    /// Of a Template. One that has no default is `None`.
    parameters: BTreeMap<String, Option<String>>,
}

pub struct Found<'a> {
    pub json: Value,
    pub span: Span<'a>,
    /// A Template's parameter that it uses, and that has no value.
    pub unfilled: Option<String>,
}

pub fn objects(
    span: Span,
    around: &Wrapping,
    take: &mut dyn FnMut(Found) -> Result<(), Misread>,
) -> Result<(), Misread> {
    let mut fields = BTreeMap::new();
    for (key, value) in span.entries() {
        let is_essential = ["apiVersion", "kind", "metadata"].contains(&key.as_str());
        if fields.insert(key, value).is_some() && is_essential {
            return Err(value.misread("a second object begins here, with no `---` before it"));
        }
    }
    let field = |key: &str| fields.get(key).map(|value| value.text()).unwrap_or_default();
    let (kind, api_version) = (field("kind"), field("apiVersion"));
    let mut inner = Wrapping { depth: around.depth + 1, parameters: around.parameters.clone(), ..Wrapping::default() };
    let items = match (kind.strip_suffix("List"), fields.get("items"), fields.get("objects")) {
        _ if span.is_list() => span,
        (Some(each), Some(items), _) if items.is_list() => {
            (inner.kind, inner.api_version) = (each.into(), api_version);
            *items
        }
        (Some(""), ..) if fields.values().any(|value| value.is_list()) => {
            return Err(span.misread("a List holds its objects in `items`"));
        }
        (.., Some(objects))
            if kind == "Template" && ["", "template.openshift.io"].contains(&group_of(&api_version)) =>
        {
            inner.parameters = fields.get("parameters").map_or(Ok(BTreeMap::new()), |span| parameters(*span))?;
            *objects
        }
        _ if fields.is_empty() => return Ok(()),
        _ => return take(around.complete(span)?),
    };
    if inner.depth > DEEPEST_LIST {
        return Err(span.misread(format!("lists of objects may nest {DEEPEST_LIST} deep")));
    }
    items.items().try_for_each(|item| objects(item, &inner, take))
}

fn parameters(span: Span) -> Result<BTreeMap<String, Option<String>>, Misread> {
    let each = span.items().map(|item| {
        let parameter: Value = item.parse()?;
        let value = match &parameter["value"] {
            Value::Null => String::new(),
            Value::String(value) => value.clone(),
            other => other.to_string(),
        };
        Ok((text(&parameter, "/name").to_owned(), Some(value).filter(|value| !value.is_empty())))
    });
    each.collect()
}

impl Wrapping {
    fn complete<'a>(&self, span: Span<'a>) -> Result<Found<'a>, Misread> {
        let mut found = Found { json: span.parse()?, span, unfilled: None };
        if let Some(fields) = found.json.as_object_mut().filter(|_| !self.kind.is_empty()) {
            fields.entry("kind").or_insert(self.kind.as_str().into());
            fields.entry("apiVersion").or_insert(self.api_version.as_str().into());
        }
        let mut room = MOST_FILLED_BYTES;
        for (name, value) in self.parameters.iter().filter(|_| span.json.contains("${")) {
            let (as_text, as_json) = (format!("${{{name}}}"), format!("${{{{{name}}}}}"));
            let uses = span.json.matches(&as_text).count() + span.json.matches(&as_json).count();
            let Some(value) = value.as_ref().filter(|_| uses > 0) else {
                found.unfilled = found.unfilled.or((uses > 0).then(|| name.clone()));
                continue;
            };
            // Filling in a value that names a parameter could multiply it without end.
            room = room
                .checked_sub(uses.saturating_mul(value.len()))
                .filter(|_| !value.contains("${"))
                .ok_or_else(|| span.misread(format!("{name} cannot be filled in; give the output of `oc process`")))?;
            fill(&mut found.json, &as_text, &as_json, value);
        }
        Ok(found)
    }
}

fn fill(json: &mut Value, as_text: &str, as_json: &str, value: &str) {
    match json {
        Value::String(text) if text == as_json => *json = serde_json::from_str(value).unwrap_or_else(|_| value.into()),
        Value::String(text) => *text = text.replace(as_text, value),
        Value::Array(items) => items.iter_mut().for_each(|item| fill(item, as_text, as_json, value)),
        Value::Object(fields) => {
            for (key, mut field) in std::mem::take(fields) {
                fill(&mut field, as_text, as_json, value);
                fields.insert(key.replace(as_text, value), field);
            }
        }
        _ => {}
    }
}
