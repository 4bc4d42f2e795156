//! A YAML file of settings or of chart values, and the line of each key in it.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use nodenet_io::encoding;
use serde::de::{Deserialize, DeserializeOwned, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::Spanned;

use super::error::Problem;
use super::{Error, Settings, tree};

/// As much as a ConfigMap holds.
const LARGEST: usize = 1 << 20;

pub struct Document {
    pub name: String,
    /// As Helm reads it, by YAML 1.1: a bare `no` is a switch, and `1.10` a number.
    pub(super) typed: Value,
    /// With every single value as the text that was written, so that a name stays what it is.
    pub(super) written: Value,
    outline: Outline,
}

impl Document {
    pub fn open(path: &Path) -> Result<Self, Error> {
        Self::read(&path.display().to_string(), File::open(path))
    }

    /// Reads no further than is needed to see that it is too large.
    pub fn read(name: &str, source: io::Result<impl Read>) -> Result<Self, Error> {
        let mut bytes = Vec::new();
        let read = source.and_then(|source| source.take(LARGEST as u64 + 1).read_to_end(&mut bytes));
        read.map_err(|error| Error(format!("cannot read {name}: {error}")))?;
        Self::parse(name, &bytes)
    }

    pub fn parse(name: &str, bytes: &[u8]) -> Result<Self, Error> {
        if bytes.len() > LARGEST {
            return Err(Error("the file is larger than 1 MiB".into()).at(name));
        }
        let at_line = |line: u64, cause: String| Error(cause).at(&format!("{name}, line {line}"));
        let not_yaml = |error: serde_saphyr::Error| {
            let cause = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
            at_line(error.location().map_or(1, |location| location.line()), format!("not valid YAML: {cause}"))
        };
        let text = encoding::decode(bytes).map_err(|error| at_line(error.line, error.to_string()))?;
        let mut outlines = documents::<Spanned<Outline>>(&text).map_err(not_yaml)?;
        if let Some(second) = outlines.get(1) {
            return Err(at_line(second.referenced.line(), "a second YAML document begins; join the two".into()));
        }
        let outline = outlines.pop().map(|only| only.value).unwrap_or_default();
        let typed = documents::<Value>(&text).map_err(not_yaml)?.pop().unwrap_or_default();
        let mut written = typed.clone();
        outline.restore_spelling(&mut written, &text);
        Ok(Self { name: name.into(), typed, written, outline })
    }

    pub fn settings(&self) -> Result<Settings, Error> {
        tree::read(&tree::nested(&self.written)).map_err(|problem| self.locate(problem))
    }

    pub(super) fn locate(&self, problem: Problem) -> Error {
        problem.error.at(&format!("{}, line {}", self.name, self.line(&problem.path)))
    }

    /// The line of the key, or else of the nearest one above it.
    pub(super) fn line(&self, path: &[String]) -> u64 {
        let dotted = path.split_at_checked(2).map(|(key, rest)| [&[key.join(".")], rest].concat());
        dotted.and_then(|path| self.outline.line(&path)).or_else(|| self.outline.line(path)).unwrap_or(1)
    }
}

/// Those that are not empty.
fn documents<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, serde_saphyr::Error> {
    let mut budget = serde_saphyr::Budget::default();
    // An affinity among the chart's values is ten levels down.
    budget.max_depth = 16;
    budget.max_nodes = 20_000;
    // With every alias written out.
    budget.max_total_scalar_bytes = 2 * LARGEST;
    budget.max_recorded_anchor_bytes = 2 * LARGEST;
    let mut options = serde_saphyr::Options::default();
    options.budget = Some(budget);
    // A snippet could show a password in a URL.
    options.with_snippet = false;
    options.legacy_octal_numbers = true;
    options.non_finite_float_policy = serde_saphyr::NonFiniteFloatPolicy::PassThrough;
    serde_saphyr::from_multiple_with_options(text, options)
}

/// Where the parts of a value are in the text.
#[derive(Default)]
struct Outline {
    is_number_or_switch: bool,
    parts: Vec<Part>,
}

struct Part {
    /// Its key, or its place in the list.
    name: String,
    line: u64,
    inner: Spanned<Outline>,
}

impl Outline {
    fn line(&self, path: &[String]) -> Option<u64> {
        let (name, rest) = path.split_first()?;
        let part = self.parts.iter().find(|part| part.name == *name)?;
        Some(part.inner.value.line(rest).unwrap_or(part.line))
    }

    fn restore_spelling(&self, value: &mut Value, text: &str) {
        for (place, Part { name, inner, .. }) in self.parts.iter().enumerate() {
            let Some(value) = (if value.is_array() { value.get_mut(place) } else { value.get_mut(name) }) else {
                continue;
            };
            let span = inner.defined.span();
            let bytes = span.byte_offset().zip(span.byte_len()).filter(|_| inner.value.is_number_or_switch);
            match bytes.and_then(|(start, length)| text.get(start as usize..(start + length) as usize)) {
                Some(spelling) => *value = spelling.trim_matches(['"', '\'']).into(),
                None => inner.value.restore_spelling(value, text),
            }
        }
    }
}

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Outline {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a setting")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_str<E>(self, _: &str) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Self, E> {
        Ok(Self { is_number_or_switch: true, ..self })
    }

    fn visit_i64<E>(self, _: i64) -> Result<Self, E> {
        Ok(Self { is_number_or_switch: true, ..self })
    }

    fn visit_u64<E>(self, _: u64) -> Result<Self, E> {
        Ok(Self { is_number_or_switch: true, ..self })
    }

    fn visit_f64<E>(self, _: f64) -> Result<Self, E> {
        Ok(Self { is_number_or_switch: true, ..self })
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(inner) = items.next_element::<Spanned<Self>>()? {
            self.parts.push(Part { name: self.parts.len().to_string(), line: inner.referenced.line(), inner });
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some((key, inner)) = entries.next_entry::<Spanned<String>, _>()? {
            self.parts.push(Part { name: key.value, line: key.referenced.line(), inner });
        }
        Ok(self)
    }
}
