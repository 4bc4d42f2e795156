//! A selector of Nodes, in any of the three forms that Kubernetes has for one.

use std::sync::LazyLock;

use nodenet_core::analysis::selector::{Operator, Requirement, Selector};
use regex_lite::Regex;

use super::Error;
use super::value::Parsed;
use super::yaml::{Misread, Node};

const KEY: &str = "overrides.nodeSelector";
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

pub fn from_yaml(node: &Node) -> Result<Selector, Misread> {
    let is_structured = |(name, _): &(String, Node)| ["matchLabels", "matchExpressions"].contains(&name.as_str());
    let expressions = if node.text(KEY).is_ok() {
        node.parse(KEY, from_text)?
    } else if node.entries(KEY)?.iter().any(is_structured) {
        let [labels, requirements] = node.fields(KEY, ["matchLabels", "matchExpressions"])?;
        let mut expressions = labels.node().map_or(Ok(Vec::new()), from_labels)?;
        for item in requirements.node().map_or(Ok(&[][..]), |list| list.items(KEY))? {
            expressions.push(from_requirement(item)?);
        }
        expressions
    } else {
        from_labels(node)?
    };
    if expressions.is_empty() {
        return Err(node.blame(Error(format!("{KEY}: it is empty; leave it out to mean every node"))));
    }
    Ok(Selector { match_expressions: expressions, ..Selector::default() })
}

fn from_text(mut text: &str) -> Parsed<Vec<Requirement>> {
    if text.len() > LONGEST_TEXT {
        return Err(format!("expected at most {LONGEST_TEXT} characters"));
    }
    let mut expressions = Vec::new();
    let mut has_more = !text.is_empty();
    while has_more {
        let found = FIRST_REQUIREMENT.captures(text).ok_or_else(|| format!("expected {TEXT_FORMS}"))?;
        let part = |number| found.get(number).map_or("", |part| part.as_str());
        let (key, values) = (part(2).to_owned(), part(6).split(',').map(|value| value.trim().to_owned()));
        let (key, operator, values) = match (part(3), part(5)) {
            ("=" | "==", _) => (key, Operator::In, vec![part(4).into()]),
            ("!=", _) => (key, Operator::NotIn, vec![part(4).into()]),
            (_, "in") => (key, Operator::In, values.collect()),
            (_, "notin") => (key, Operator::NotIn, values.collect()),
            _ if key.is_empty() => (part(1).into(), Operator::DoesNotExist, Vec::new()),
            _ => (key, Operator::Exists, Vec::new()),
        };
        expressions.push(Requirement { key, operator, values });
        (has_more, text) = (part(7) == ",", &text[part(0).len()..]);
    }
    Ok(expressions)
}

fn from_labels(node: &Node) -> Result<Vec<Requirement>, Misread> {
    let equal = |(key, value): &(String, Node)| {
        let key = label_key(key).map_err(|cause| value.blame(Error::bad_value(KEY, key, &cause)))?;
        Ok(Requirement { key, operator: Operator::In, values: vec![value.parse(KEY, label_value)?] })
    };
    node.entries(KEY)?.iter().map(equal).collect()
}

fn from_requirement(item: &Node) -> Result<Requirement, Misread> {
    let refuse = |cause: &str| item.blame(Error(format!("{KEY}: {cause}")));
    let [key, operator, values] = item.fields(KEY, ["key", "operator", "values"])?;
    let key = key.parse(label_key)?.ok_or_else(|| refuse("an expression has no `key`"))?;
    let values = values.node().map_or(Ok(&[][..]), |list| list.items(KEY))?;
    let values = values.iter().map(|value| value.parse(KEY, label_value)).collect::<Result<Vec<_>, _>>()?;
    match (operator.node().map_or(Ok(""), |operator| operator.text(KEY))?, values.is_empty()) {
        ("In", false) => Ok(Requirement { key, operator: Operator::In, values }),
        ("NotIn", false) => Ok(Requirement { key, operator: Operator::NotIn, values }),
        ("Exists", true) => Ok(Requirement { key, operator: Operator::Exists, values }),
        ("DoesNotExist", true) => Ok(Requirement { key, operator: Operator::DoesNotExist, values }),
        (operator @ ("In" | "NotIn"), true) => Err(refuse(&format!("{operator} needs `values`"))),
        (operator @ ("Exists" | "DoesNotExist"), false) => Err(refuse(&format!("{operator} takes no `values`"))),
        _ => Err(refuse("expected one of the operators In, NotIn, Exists, DoesNotExist")),
    }
}

fn label_key(text: &str) -> Parsed<String> {
    LABEL_KEY
        .is_match(text)
        .then(|| text.into())
        .ok_or_else(|| "expected a label's key, such as example.org/pool".into())
}

fn label_value(text: &str) -> Parsed<String> {
    let expected = "expected a label's value: at most 63 letters and digits, with . - or _ between them";
    LABEL_VALUE.is_match(text).then(|| text.into()).ok_or_else(|| expected.into())
}
