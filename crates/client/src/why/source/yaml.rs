//! YAML as kubectl reads it, written out as JSON in which each key is on the line that it had.

use std::collections::BTreeSet;
use std::fmt;

use serde::de::{Deserialize, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, Spanned};

use super::documents::Misread;

/// A CustomResourceDefinition's schema nests about 40 deep.
const DEEPEST: usize = 100;
const MOST_NODES: usize = 5_000_000;
const MOST_DOCUMENTS: usize = 100_000;

#[derive(Default)]
pub struct Document {
    pub json: String,
    pub first_line: u64,
    /// The line of the first key that comes twice, as charts often have among their labels.
    pub repeated_key: Option<u64>,
    line: u64,
}

pub fn to_json(text: &str) -> Result<Vec<Document>, Misread> {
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

/// kubectl reads YAML 1.1, in which `no` is false and `010` is eight.
fn options(text: &str) -> serde_saphyr::Options {
    let mut budget = serde_saphyr::Budget::default();
    (budget.max_depth, budget.max_documents) = (DEEPEST, MOST_DOCUMENTS);
    // Aliases may repeat parts of a file, but a small one must not cost what the largest does.
    let nodes = MOST_NODES.min(50_000 + 10 * text.len());
    (budget.max_nodes, budget.max_events) = (nodes, 2 * nodes);
    (budget.max_aliases, budget.max_anchors, budget.max_merge_keys) = (nodes, nodes, nodes);
    budget.enforce_alias_anchor_ratio = false;
    let mut options = serde_saphyr::Options::default();
    options.budget = Some(budget);
    options.duplicate_keys = DuplicateKeyPolicy::PassThrough;
    // A snippet could show a Secret.
    options.with_snippet = false;
    options.legacy_octal_numbers = true;
    options.non_finite_float_policy = serde_saphyr::NonFiniteFloatPolicy::AsString;
    options
}

impl Document {
    fn write(&mut self, scalar: impl Into<Value>) {
        self.json.push_str(&scalar.into().to_string());
    }

    /// An alias leads back to an earlier line, and then the text stays where it is.
    fn advance_to(&mut self, line: u64) {
        if self.line == 0 {
            (self.first_line, self.line) = (line, line);
        }
        self.json.extend((self.line..line).map(|_| '\n'));
        self.line = self.line.max(line);
    }

    fn close(&mut self, bracket: char) {
        if self.json.ends_with(',') {
            self.json.pop();
        }
        self.json.push(bracket);
    }
}

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut document = Self::default();
        Writer(&mut document).deserialize(deserializer)?;
        document.json.shrink_to_fit();
        Ok(document)
    }
}

/// Adds one value to a document.
struct Writer<'a>(&'a mut Document);

impl<'de> DeserializeSeed<'de> for Writer<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($method:ident($type:ty)),+) => {
        $(fn $method<E>(self, value: $type) -> Result<(), E> {
            self.0.write(value);
            Ok(())
        })+
    };
}

impl<'de> Visitor<'de> for Writer<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }

    scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_unit<E>(self) -> Result<(), E> {
        self.0.write(());
        Ok(())
    }

    fn visit_none<E>(self) -> Result<(), E> {
        self.0.write(());
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<(), A::Error> {
        self.0.json.push('[');
        while access.next_element_seed(Writer(self.0))?.is_some() {
            self.0.json.push(',');
        }
        self.0.close(']');
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<(), A::Error> {
        let (document, mut seen) = (self.0, BTreeSet::new());
        let mut next = access.next_key::<Spanned<String>>()?;
        // A field's value begins at its key, and any other at its own first key.
        if let Some(first) = next.as_ref().filter(|_| !document.json.ends_with(':')) {
            document.advance_to(first.referenced.line());
        }
        document.json.push('{');
        while let Some(key) = next {
            document.advance_to(key.referenced.line());
            document.write(key.value.as_str());
            if !seen.insert(key.value) {
                document.repeated_key.get_or_insert(document.line);
            }
            document.json.push(':');
            access.next_value_seed(Writer(document))?;
            document.json.push(',');
            next = access.next_key()?;
        }
        document.close('}');
        Ok(())
    }
}
