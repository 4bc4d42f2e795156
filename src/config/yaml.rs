//! A YAML document as a tree in which every key and item knows its line.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::Spanned;

use super::Error;

/// The deepest setting is three levels down.
const DEEPEST: usize = 16;
const MOST_NODES: usize = 20_000;

pub struct Node {
    pub line: u64,
    value: Value,
}

enum Value {
    Null,
    Text(String),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

/// An error and the line that caused it.
pub struct Misread {
    pub line: u64,
    pub error: Error,
}

pub fn parse(text: &str) -> Result<Node, Misread> {
    let mut budget = serde_saphyr::Budget::default();
    budget.max_depth = DEEPEST;
    budget.max_nodes = MOST_NODES;
    let mut options = serde_saphyr::Options::default();
    options.budget = Some(budget);
    // A snippet could show a password in a URL.
    options.with_snippet = false;
    // A name may be `no` or `007`.
    options.strict_booleans = true;
    options.leading_zero_numbers_as_strings = true;
    match serde_saphyr::from_str_with_options(text, options) {
        Ok(value) => Ok(Node { line: 1, value }),
        Err(error) => Err(Misread {
            line: error.location().map_or(1, |location| location.line()),
            error: Error(format!(
                "not valid YAML: {}",
                error.render_with_formatter(&serde_saphyr::UserMessageFormatter)
            )),
        }),
    }
}

impl Node {
    pub fn blame(&self, error: Error) -> Misread {
        Misread { line: self.line, error }
    }

    fn expected(&self, key: &str, what: &str) -> Misread {
        self.blame(match &self.value {
            Value::Text(text) => Error::bad_value(key, text, &format!("expected {what}")),
            Value::Null => Error(format!("{key}: expected {what}, found nothing")),
            Value::List(_) => Error(format!("{key}: expected {what}, found a list")),
            Value::Map(_) => Error(format!("{key}: expected {what}, found a map")),
        })
    }

    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    pub fn text(&self, key: &str) -> Result<&str, Misread> {
        match &self.value {
            Value::Text(text) => Ok(text),
            _ => Err(self.expected(key, "a single value")),
        }
    }

    pub fn parse<T>(&self, key: &str, parse: impl Fn(&str) -> Result<T, String>) -> Result<T, Misread> {
        let text = self.text(key)?;
        parse(text.trim()).map_err(|cause| self.blame(Error::bad_value(key, text, &cause)))
    }

    /// A single value is a list of one.
    pub fn items(&self, key: &str) -> Result<&[Self], Misread> {
        match &self.value {
            Value::List(items) => Ok(items),
            Value::Null => Ok(&[]),
            Value::Text(_) => Ok(std::slice::from_ref(self)),
            Value::Map(_) => Err(self.expected(key, "a list")),
        }
    }

    pub fn entries(&self, key: &str) -> Result<&[(String, Self)], Misread> {
        match &self.value {
            Value::Map(entries) => Ok(entries),
            Value::Null => Ok(&[]),
            _ => Err(self.expected(key, "keys with values")),
        }
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ValueVisitor)
    }
}

struct ValueVisitor;

macro_rules! visit_as_text {
    ($($method:ident: $type:ty),+) => {
        $(fn $method<E>(self, value: $type) -> Result<Value, E> {
            Ok(Value::Text(value.to_string()))
        })+
    };
}

impl<'de> Visitor<'de> for ValueVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a setting")
    }

    visit_as_text!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = access.next_element::<Spanned<Value>>()? {
            items.push(Node { line: item.referenced.line(), value: item.value });
        }
        Ok(Value::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut entries = Vec::new();
        while let Some((key, value)) = access.next_entry::<Spanned<String>, Value>()? {
            entries.push((key.value, Node { line: key.referenced.line(), value }));
        }
        Ok(Value::Map(entries))
    }
}
