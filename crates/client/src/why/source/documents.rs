//! The YAML or JSON documents of one file, and the line of any value in them.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use serde_saphyr::{DuplicateKeyPolicy, Spanned};

/// A CustomResourceDefinition's schema nests about 40 deep.
const DEEPEST: usize = 100;
const MOST_NODES: usize = 5_000_000;
const MOST_DOCUMENTS: usize = 100_000;

/// A value, and the line on which it or its key begins.
pub struct Node {
    line: u64,
    content: Content,
}

enum Content {
    Scalar(Value),
    List(Vec<Node>),
    /// With every entry of a key that is repeated.
    Map(Vec<(String, Node)>),
}

pub struct Misread {
    pub line: u64,
    pub cause: String,
}

fn options(text: &str) -> serde_saphyr::Options {
    let mut budget = serde_saphyr::Budget::default();
    (budget.max_depth, budget.max_documents) = (DEEPEST, MOST_DOCUMENTS);
    // Aliases may repeat parts of a file, but a small one must not cost what the largest does.
    let nodes = MOST_NODES.min(50_000 + 10 * text.len());
    (budget.max_nodes, budget.max_events) = (nodes, 2 * nodes);
    budget.enforce_alias_anchor_ratio = false;
    let mut options = serde_saphyr::Options::default();
    options.budget = Some(budget);
    options.duplicate_keys = DuplicateKeyPolicy::PassThrough;
    // A snippet could show a Secret.
    options.with_snippet = false;
    options.strict_booleans = true;
    options.non_finite_float_policy = serde_saphyr::NonFiniteFloatPolicy::AsString;
    options
}

pub fn parse(text: &str) -> Result<Vec<Node>, Misread> {
    yaml_stream(text).or_else(|misread| json_stream(text).ok_or(misread))
}

/// Some JSON is not YAML, such as one value after another, as jq prints them. Each has the line on which it begins.
fn json_stream(text: &str) -> Option<Vec<Node>> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let (mut documents, mut counted, mut line) = (Vec::new(), 0, 1);
    loop {
        let start = text.len() - text[values.byte_offset()..].trim_start().len();
        let Some(json) = values.next() else { return Some(documents) };
        line += text[counted..start].matches('\n').count() as u64;
        counted = start;
        documents.push(Node::of(json.ok()?, line));
    }
}

fn yaml_stream(text: &str) -> Result<Vec<Node>, Misread> {
    serde_saphyr::from_multiple_with_options(text, options(text)).map_err(|error| {
        let cause = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
        let hint = if text.contains("{{") {
            "; if this is a chart's template, give the output of `helm template`"
        } else {
            ""
        };
        Misread {
            line: error.location().map_or(1, |location| location.line()),
            cause: format!("not valid YAML or JSON: {cause}{hint}"),
        }
    })
}

impl Node {
    fn of(json: Value, line: u64) -> Self {
        let content = match json {
            Value::Array(items) => Content::List(items.into_iter().map(|item| Self::of(item, line)).collect()),
            Value::Object(fields) => {
                Content::Map(fields.into_iter().map(|(key, value)| (key, Self::of(value, line))).collect())
            }
            scalar => Content::Scalar(scalar),
        };
        Self { line, content }
    }

    /// Takes a document as Kubernetes would: a null field is an absent one, a null item an empty one, and of a
    /// repeated key, as charts often have among their labels, the last counts. `repeated` gets the first such line.
    pub fn to_json(&self, repeated: &mut Option<u64>) -> Value {
        match &self.content {
            Content::Scalar(value) => value.clone(),
            Content::List(items) => {
                let items = items.iter().map(|item| item.to_json(repeated));
                items.map(|item| if item.is_null() { Map::new().into() } else { item }).collect()
            }
            Content::Map(entries) => {
                let mut fields = Map::new();
                for (key, value) in entries {
                    if fields.insert(key.clone(), value.to_json(repeated)).is_some() {
                        repeated.get_or_insert(value.line);
                    }
                }
                fields.retain(|_, value| !value.is_null());
                fields.into()
            }
        }
    }

    /// The line on which another object begins within this document.
    pub fn second_object(&self) -> Option<u64> {
        let Content::Map(entries) = &self.content else { return None };
        let again = |wanted| entries.iter().filter(|(key, _)| key == wanted).nth(1).map(|(_, value)| value.line);
        ["apiVersion", "kind", "metadata"].into_iter().filter_map(again).min()
    }

    /// The line of the value at these keys and indexes, or of as much of the path as exists.
    pub fn line_of(&self, path: &[String]) -> u64 {
        let Some((first, rest)) = path.split_first() else { return self.line };
        let child = match &self.content {
            Content::Scalar(_) => None,
            Content::List(items) => first.parse().ok().and_then(|index: usize| items.get(index)),
            Content::Map(entries) => entries.iter().rfind(|(key, _)| key == first).map(|(_, value)| value),
        };
        child.map_or(self.line, |child| child.line_of(rest))
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Spanned::deserialize(deserializer).map(|found| Self { line: found.referenced.line(), content: found.value })
    }
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ContentVisitor)
    }
}

struct ContentVisitor;

macro_rules! scalars {
    ($($method:ident($type:ty)),+) => {
        $(fn $method<E>(self, value: $type) -> Result<Content, E> {
            Ok(Content::Scalar(value.into()))
        })+
    };
}

impl<'de> Visitor<'de> for ContentVisitor {
    type Value = Content;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }

    scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_unit<E>(self) -> Result<Content, E> {
        Ok(Content::Scalar(Value::Null))
    }

    fn visit_none<E>(self) -> Result<Content, E> {
        Ok(Content::Scalar(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Content, A::Error> {
        std::iter::from_fn(|| access.next_element().transpose()).collect::<Result<_, _>>().map(Content::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Content, A::Error> {
        let mut entries = Vec::new();
        while let Some((key, content)) = access.next_entry::<Spanned<String>, Content>()? {
            entries.push((key.value, Node { line: key.referenced.line(), content }));
        }
        Ok(Content::Map(entries))
    }
}
