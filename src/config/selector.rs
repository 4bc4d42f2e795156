//! A selector of Nodes, in any of the three forms that Kubernetes has for one.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use nodenet_core::analysis::selector::{Operator, Requirement, Selector};
use regex_lite::Regex;
use serde::Deserialize;

use super::Error;
use super::error::quote;
use super::form::{As, Choice, Form, OneOf, Parsed};
use super::shape::{Items, Keys, TextOrKeys};

pub const LONGEST_TEXT: usize = 4096;
pub const TEXT_FORMS: &str = "a label selector as kubectl takes it, such as pool=edge or zone in (a,b),!spot";
/// A label's value, or its key after the prefix.
pub const NAME: &str = "[A-Za-z0-9](?:[A-Za-z0-9._-]{0,61}[A-Za-z0-9])?";

pub fn key_pattern() -> String {
    format!("(?:[a-z0-9](?:[a-z0-9.-]*[a-z0-9])?/)?{NAME}")
}

/// One requirement of the text form, with the spaces around it.
pub fn requirement_pattern() -> String {
    let key = key_pattern();
    format!(r" *(?:! *({key})|({key})(?: *(==?|!=) *({NAME})?| +(in|notin) *\(( *{NAME} *(?:, *{NAME} *)*)\))?) *")
}

#[expect(clippy::expect_used, reason = "the patterns are constants, and tests use each")]
fn compiled(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

static LABEL_KEY: LazyLock<Regex> = LazyLock::new(|| compiled(&format!("^{}$", key_pattern())));
static LABEL_VALUE: LazyLock<Regex> = LazyLock::new(|| compiled(&format!("^(?:{NAME})?$")));
static FIRST_REQUIREMENT: LazyLock<Regex> = LazyLock::new(|| compiled(&format!("^{}(,|$)", requirement_pattern())));

#[derive(Deserialize)]
#[serde(try_from = "TextOrKeys<Written>")]
pub struct NodeSelector(pub Selector);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Written {
    match_labels: Option<Keys<BTreeMap<String, As<LabelValue>>>>,
    match_expressions: Option<Items<Keys<Expression>>>,
    /// As in a pod's `nodeSelector`.
    #[serde(flatten)]
    plain: BTreeMap<String, As<LabelValue>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Expression {
    key: As<LabelKey>,
    operator: As<OneOf<Operator>>,
    values: Option<Items<As<LabelValue>>>,
}

impl TryFrom<TextOrKeys<Written>> for NodeSelector {
    type Error = Error;

    fn try_from(written: TextOrKeys<Written>) -> Result<Self, Error> {
        let selector = match written {
            TextOrKeys::Text(text) => from_text(text.trim()).map_err(|cause| Error::bad_value(&text, &cause))?,
            TextOrKeys::Keys(keys) => from_keys(keys)?,
        };
        if selector.is_empty() {
            return Err(Error("it is empty; leave it out to mean every node".into()));
        }
        selector.check().map(|()| Self(selector)).map_err(Error)
    }
}

fn from_keys(Written { match_labels, match_expressions, plain }: Written) -> Result<Selector, Error> {
    if let Some(key) = plain.keys().next().filter(|_| match_labels.is_some() || match_expressions.is_some()) {
        return Err(Error(format!("unknown key {} beside matchLabels or matchExpressions", quote(key))));
    }
    let mut selector = Selector::default();
    for (key, As(value)) in match_labels.map_or(plain, |labels| labels.0) {
        selector.match_labels.insert(LabelKey::parse(&key).map_err(|cause| Error::bad_value(&key, &cause))?, value);
    }
    for Keys(Expression { key, operator, values }) in match_expressions.into_iter().flat_map(|list| list.0) {
        let values = values.into_iter().flat_map(|list| list.0).map(|value| value.0).collect();
        selector.match_expressions.push(Requirement { key: key.0, operator: operator.0, values });
    }
    Ok(selector)
}

fn from_text(mut text: &str) -> Parsed<Selector> {
    if text.len() > LONGEST_TEXT {
        return Err(format!("expected at most {LONGEST_TEXT} characters"));
    }
    let mut selector = Selector::default();
    let mut has_more = !text.is_empty();
    while has_more {
        let found = FIRST_REQUIREMENT.captures(text).ok_or_else(|| format!("expected {TEXT_FORMS}"))?;
        let part = |number| found.get(number).map_or("", |part| part.as_str());
        let values = |number| part(number).split(',').map(|value| value.trim().to_owned()).collect();
        let (key, operator, values) = match (part(3), part(5)) {
            ("=" | "==", _) => (part(2), Operator::In, values(4)),
            ("!=", _) => (part(2), Operator::NotIn, values(4)),
            (_, "in") => (part(2), Operator::In, values(6)),
            (_, "notin") => (part(2), Operator::NotIn, values(6)),
            _ if part(2).is_empty() => (part(1), Operator::DoesNotExist, Vec::new()),
            _ => (part(2), Operator::Exists, Vec::new()),
        };
        selector.match_expressions.push(Requirement { key: key.into(), operator, values });
        (has_more, text) = (part(7) == ",", &text[part(0).len()..]);
    }
    Ok(selector)
}

impl Choice for Operator {
    const WORDS: &[(&str, Self)] =
        &[("In", Self::In), ("NotIn", Self::NotIn), ("Exists", Self::Exists), ("DoesNotExist", Self::DoesNotExist)];
}

struct LabelKey;

impl Form for LabelKey {
    type Value = String;

    fn parse(text: &str) -> Parsed<String> {
        let expected = "expected a label's key, such as example.org/pool";
        LABEL_KEY.is_match(text).then(|| text.into()).ok_or_else(|| expected.into())
    }
}

struct LabelValue;

impl Form for LabelValue {
    type Value = String;

    fn parse(text: &str) -> Parsed<String> {
        let expected = "expected a label's value: at most 63 letters and digits, with . - or _ between them";
        LABEL_VALUE.is_match(text).then(|| text.into()).ok_or_else(|| expected.into())
    }
}
