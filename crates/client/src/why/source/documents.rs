//! The YAML or JSON documents of one file, and the line of any value in them.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, Spanned};

/// A CustomResourceDefinition's schema nests about 40 deep.
const DEEPEST: usize = 100;
const MOST_NODES: usize = 5_000_000;
const MOST_DOCUMENTS: usize = 100_000;

pub struct Document<'a> {
    pub json: Value,
    line: u64,
    /// The YAML stream that it is in, the lines before that, and its place there.
    stream: (&'a str, u64, usize),
}

pub struct Misread {
    pub line: u64,
    pub cause: String,
}

fn options(text: &str, duplicates: DuplicateKeyPolicy) -> serde_saphyr::Options {
    let mut budget = serde_saphyr::Budget::default();
    (budget.max_depth, budget.max_documents) = (DEEPEST, MOST_DOCUMENTS);
    // Aliases may repeat parts of a file, but a small one must not cost what the largest does.
    let nodes = MOST_NODES.min(50_000 + 10 * text.len());
    (budget.max_nodes, budget.max_events) = (nodes, 2 * nodes);
    budget.enforce_alias_anchor_ratio = false;
    let mut options = serde_saphyr::Options::default();
    options.budget = Some(budget);
    options.duplicate_keys = duplicates;
    // A snippet could show a Secret.
    options.with_snippet = false;
    options.strict_booleans = true;
    options.non_finite_float_policy = serde_saphyr::NonFiniteFloatPolicy::AsString;
    options
}

/// The documents, and a repeated key if there is one: charts often repeat a label, and kubectl keeps the last.
pub fn parse(text: &str) -> Result<(Vec<Document<'_>>, Option<Misread>), Misread> {
    if let Some(documents) = json_stream(text) {
        return Ok((documents, None));
    }
    match yaml_stream(text, DuplicateKeyPolicy::Error) {
        Ok(documents) => Ok((documents, None)),
        Err(first) => {
            let documents = yaml_stream(text, DuplicateKeyPolicy::LastWins)?;
            let line = text.lines().nth(first.line.saturating_sub(1) as usize).unwrap_or_default();
            if ["apiVersion", "kind", "metadata"].iter().any(|key| line.starts_with(key)) {
                return Err(Misread { cause: "a second object begins here, with no `---` before it".into(), ..first });
            }
            Ok((documents, Some(Misread { cause: "a key is repeated, and the last one counts".into(), ..first })))
        }
    }
}

/// One JSON value after another, as jq prints them, is not YAML.
fn json_stream(text: &str) -> Option<Vec<Document<'_>>> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let (mut documents, mut start, mut lines) = (Vec::new(), 0, 0);
    while let Some(json) = values.next() {
        let own = text.get(start..values.byte_offset())?;
        let blank = own.len() - own.trim_start().len();
        let line = lines + own[..blank].matches('\n').count() as u64 + 1;
        documents.push(Document { json: json.ok()?, line, stream: (own, lines, 0) });
        (start, lines) = (values.byte_offset(), lines + own.matches('\n').count() as u64);
    }
    Some(documents)
}

fn yaml_stream(text: &str, duplicates: DuplicateKeyPolicy) -> Result<Vec<Document<'_>>, Misread> {
    let values = serde_saphyr::from_multiple_with_options::<Spanned<Value>>(text, options(text, duplicates));
    let values = values.map_err(|error| {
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
    })?;
    let document = |(index, value): (usize, Spanned<Value>)| Document {
        json: value.value,
        line: value.referenced.line(),
        stream: (text, 0, index),
    };
    Ok(values.into_iter().enumerate().map(document).collect())
}

impl Document<'_> {
    /// The line of the value at these keys and indexes, or of as much of the path as exists.
    /// It parses the text again, which spares every file that is in order a tree of lines.
    pub fn line_of(&self, path: &[String]) -> u64 {
        let (text, before, index) = self.stream;
        let trees =
            serde_saphyr::from_multiple_with_options::<Lines>(text, options(text, DuplicateKeyPolicy::LastWins));
        let trees = trees.unwrap_or_default();
        let (mut tree, mut line) = (trees.get(index), self.line);
        for segment in path {
            let child = tree.and_then(|tree| tree.0.iter().rfind(|(key, ..)| key == segment));
            line = child.map_or(line, |(_, line, _)| before + line);
            tree = child.map(|(.., tree)| tree);
        }
        line
    }
}

/// Each child's key or index, its line, and its own children.
#[derive(Default)]
struct Lines(Vec<(String, u64, Lines)>);

impl<'de> Deserialize<'de> for Lines {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

macro_rules! leaves {
    ($($method:ident($($type:ty)?)),+) => {
        $(fn $method<E>(self $(, _: $type)?) -> Result<Self, E> {
            Ok(self)
        })+
    };
}

impl<'de> Visitor<'de> for Lines {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }

    leaves!(
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str),
        visit_unit(),
        visit_none()
    );

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut access: A) -> Result<Self, A::Error> {
        while let Some(item) = access.next_element::<Spanned<Self>>()? {
            self.0.push((self.0.len().to_string(), item.referenced.line(), item.value));
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut access: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = access.next_entry::<Spanned<String>, Self>()? {
            self.0.push((key.value, key.referenced.line(), value));
        }
        Ok(self)
    }
}
