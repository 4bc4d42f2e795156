//! A YAML document as a tree in which every key and item knows its line.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::{Span, Spanned};

use super::Error;
use super::error::unknown;
use super::value::Parsed;

/// An affinity among the chart's values is ten levels down.
const DEEPEST: usize = 16;
const MOST_NODES: usize = 20_000;
/// With every alias written out.
const MOST_TEXT: usize = 2 << 20;

pub struct Node {
    line: u64,
    /// Where the value is in the text.
    span: Span,
    value: Value,
}

/// A key of a map whose keys are fixed. It may be absent or null.
pub struct Field<'a>(String, Option<&'a Node>);

enum Value {
    Null,
    /// YAML reads `1.10` as the number 1.1, and a name must stay as it was written.
    Text {
        written: String,
        read: Option<String>,
        /// It has no quotes around it.
        bare: bool,
    },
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
    budget.max_total_scalar_bytes = MOST_TEXT;
    budget.max_recorded_anchor_bytes = MOST_TEXT;
    let mut options = serde_saphyr::Options::default();
    options.budget = Some(budget);
    // A snippet could show a password in a URL.
    options.with_snippet = false;
    options.strict_booleans = true;
    options.non_finite_float_policy = serde_saphyr::NonFiniteFloatPolicy::PassThrough;
    options.leading_zero_numbers_as_strings = true;
    match serde_saphyr::from_str_with_options(text, options) {
        Ok(value) => {
            let mut document = Node { line: 1, span: Span::default(), value };
            document.restore_spelling(text);
            Ok(document)
        }
        Err(error) => Err(Misread {
            line: error.location().map_or(1, |location| location.line()),
            error: Error(format!(
                "not valid YAML: {}",
                error.render_with_formatter(&serde_saphyr::UserMessageFormatter)
            )),
        }),
    }
}

impl Misread {
    pub fn in_file(self, name: &str) -> Error {
        self.error.at(&format!("{name}, line {}", self.line))
    }
}

impl Field<'_> {
    pub fn node(&self) -> Option<&Node> {
        self.1
    }

    pub fn parse<T>(&self, parse: impl Fn(&str) -> Parsed<T>) -> Result<Option<T>, Misread> {
        self.1.map(|node| node.parse(&self.0, parse)).transpose()
    }
}

impl Node {
    fn new(line: u64, value: Spanned<Value>) -> Self {
        Self { line, span: value.defined.span(), value: value.value }
    }

    fn restore_spelling(&mut self, text: &str) {
        match &mut self.value {
            Value::Text { written, read, bare } => {
                let place = self.span.byte_offset().zip(self.span.byte_len());
                let spelling = place.and_then(|(start, length)| text.get(start as usize..(start + length) as usize));
                *bare |= spelling == Some(written.as_str());
                if let Some(spelling) = spelling.filter(|_| read.is_some()) {
                    *written = spelling.trim_matches(['"', '\'']).into();
                }
            }
            Value::List(items) => items.iter_mut().for_each(|item| item.restore_spelling(text)),
            Value::Map(entries) => entries.iter_mut().for_each(|(_, node)| node.restore_spelling(text)),
            _ => {}
        }
    }

    pub fn blame(&self, error: Error) -> Misread {
        Misread { line: self.line, error }
    }

    /// Helm reads YAML 1.1, in which a bare `yes` is a switch and a bare `007` a number.
    pub fn as_helm_reads_it(&self) -> serde_json::Value {
        match &self.value {
            Value::Null => serde_json::Value::Null,
            Value::Text { written, bare: false, .. } => written.as_str().into(),
            Value::Text { written, read, .. } => match written.to_ascii_lowercase().as_str() {
                "y" | "yes" | "on" | "true" => true.into(),
                "n" | "no" | "off" | "false" => false.into(),
                _ => match read.as_ref().unwrap_or(written).parse::<f64>() {
                    Ok(number) if number.fract() == 0.0 => (number as i64).into(),
                    Ok(number) if number.is_finite() => number.into(),
                    _ => written.as_str().into(),
                },
            },
            Value::List(items) => items.iter().map(Self::as_helm_reads_it).collect(),
            Value::Map(entries) => entries.iter().map(|(key, node)| (key.as_str(), node.as_helm_reads_it())).collect(),
        }
    }

    pub fn expected(&self, key: &str, what: &str) -> Misread {
        self.blame(match &self.value {
            Value::Text { written: text, .. } => Error::bad_value(key, text, &format!("expected {what}")),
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
            Value::Text { written, .. } => Ok(written),
            _ => Err(self.expected(key, "a single value")),
        }
    }

    /// `0x50` and `80.0` are `80`.
    pub fn number(&self, key: &str) -> Result<&str, Misread> {
        match &self.value {
            Value::Text { read: Some(number), .. } => Ok(number),
            _ => self.text(key),
        }
    }

    pub fn fields<const N: usize>(&self, key: &str, names: [&str; N]) -> Result<[Field<'_>; N], Misread> {
        let entries = self.entries(key)?;
        if let Some((name, node)) = entries.iter().find(|(name, _)| !names.contains(&name.as_str())) {
            return Err(node.blame(unknown("key", "", name, names).at(key)));
        }
        let given =
            |wanted| entries.iter().find(|(name, node)| name == wanted && !node.is_null()).map(|(_, node)| node);
        Ok(names.map(|name| Field(format!("{key}.{name}"), given(name))))
    }

    pub fn parse<T>(&self, key: &str, parse: impl Fn(&str) -> Parsed<T>) -> Result<T, Misread> {
        let text = self.text(key)?;
        parse(text.trim()).map_err(|cause| self.blame(Error::bad_value(key, text, &cause)))
    }

    /// A single value is a list of one.
    pub fn items(&self, key: &str) -> Result<&[Self], Misread> {
        match &self.value {
            Value::List(items) => Ok(items),
            Value::Null => Ok(&[]),
            Value::Text { .. } => Ok(std::slice::from_ref(self)),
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
            Ok(Value::Text { written: value.to_string(), read: Some(value.to_string()), bare: true })
        })+
    };
}

impl<'de> Visitor<'de> for ValueVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a setting")
    }

    visit_as_text!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64);

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(Value::Text { written: text.into(), read: None, bare: false })
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = access.next_element::<Spanned<Value>>()? {
            items.push(Node::new(item.referenced.line(), item));
        }
        Ok(Value::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut entries = Vec::new();
        while let Some((key, value)) = access.next_entry::<Spanned<String>, Spanned<Value>>()? {
            entries.push((key.value, Node::new(key.referenced.line(), value)));
        }
        Ok(Value::Map(entries))
    }
}
