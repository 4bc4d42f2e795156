//! The documents of one file, as JSON text that knows its lines. A tree of values costs some forty times its text, so
//! only one object at a time becomes one.

use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use super::yaml;

pub struct Misread {
    pub line: u64,
    pub cause: String,
}

/// One valid JSON value, and the line of the file on which it begins.
#[derive(Clone, Copy)]
pub struct Span<'a> {
    pub json: &'a str,
    pub line: u64,
}

/// Gives the line of the first repeated key, if there is one.
pub fn for_each(text: &str, mut take: impl FnMut(Span) -> Result<(), Misread>) -> Result<Option<u64>, Misread> {
    // JSON values may follow one another, as jq prints them and kubectl takes them. That is not YAML.
    if serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>().all(|value| value.is_ok()) {
        return values(text, 1).try_for_each(take).map(|()| None);
    }
    let mut repeated = None;
    for document in yaml::to_json(text)? {
        take(Span { json: &document.json, line: document.first_line })?;
        repeated = repeated.or(document.repeated_key);
    }
    Ok(repeated)
}

/// The values and keys up to the end of the text, or of the list or object that it lies in.
fn values(mut rest: &str, mut line: u64) -> impl Iterator<Item = Span<'_>> {
    std::iter::from_fn(move || {
        let start = rest.trim_start_matches([' ', '\t', '\r', '\n', ',', ':']);
        let mut stream = serde_json::Deserializer::from_str(start).into_iter::<IgnoredAny>();
        stream.next()?.ok()?;
        let (json, after) = start.split_at(stream.byte_offset());
        let span = Span { json, line: line + breaks(&rest[..rest.len() - start.len()]) };
        (rest, line) = (after, span.line + breaks(json));
        Some(span)
    })
}

fn breaks(text: &str) -> u64 {
    text.matches('\n').count() as u64
}

impl<'a> Span<'a> {
    pub fn misread(self, cause: impl Into<String>) -> Misread {
        Misread { line: self.line, cause: cause.into() }
    }

    pub fn parse<T: DeserializeOwned>(self) -> Result<T, Misread> {
        serde_json::from_str(self.json).map_err(|error| self.misread(format!("not valid JSON: {error}")))
    }

    pub fn is_list(self) -> bool {
        self.json.starts_with('[')
    }

    /// None, unless it is a list.
    pub fn items(self) -> impl Iterator<Item = Self> {
        values(self.json.strip_prefix('[').unwrap_or_default(), self.line)
    }

    /// None, unless it is an object. A key may come twice.
    pub fn entries(self) -> impl Iterator<Item = (String, Self)> {
        let mut parts = values(self.json.strip_prefix('{').unwrap_or_default(), self.line);
        std::iter::from_fn(move || Some((parts.next()?.parse().unwrap_or_default(), parts.next()?)))
    }

    /// The value at these keys and indexes, or at as much of the path as exists.
    pub fn at(self, path: &[impl AsRef<str>]) -> Self {
        let Some((first, rest)) = path.split_first() else { return self };
        let item = || first.as_ref().parse().ok().and_then(|index| self.items().nth(index));
        let field = self.entries().filter(|(key, _)| key == first.as_ref()).last().map(|(_, value)| value);
        field.or_else(item).map_or(self, |child| child.at(rest))
    }

    /// Empty, unless it is a string.
    pub fn text(self) -> String {
        self.parse().unwrap_or_default()
    }
}

/// The string in a field, or else an empty one.
pub fn text<'a>(json: &'a Value, pointer: &str) -> &'a str {
    json.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}
