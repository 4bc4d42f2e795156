//! Label selectors, for policies, workloads, Services and the settings alike.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

pub type Labels = BTreeMap<String, String>;

/// An empty one matches everything.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a label selector")]
pub struct Selector {
    pub match_labels: Labels,
    pub match_expressions: Vec<Requirement>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(expecting = "a key, an operator and values")]
pub struct Requirement {
    pub key: String,
    pub operator: Operator,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Selector {
    pub fn of(match_labels: Labels) -> Self {
        Self { match_labels, match_expressions: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.keys().next().is_none()
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.unmet(labels).next().is_none()
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.match_labels.keys().chain(self.match_expressions.iter().map(|wanted| &wanted.key)).map(String::as_str)
    }

    /// The key of each requirement that the labels do not meet.
    pub fn unmet<'a>(&'a self, labels: &'a Labels) -> impl Iterator<Item = &'a str> {
        let plain = self.match_labels.iter().filter(|(key, value)| labels.get(*key) != Some(value)).map(|(key, _)| key);
        let expressions = self.match_expressions.iter().filter(|wanted| !wanted.is_met(labels));
        plain.chain(expressions.map(|wanted| &wanted.key)).map(String::as_str)
    }

    /// What the labels have in place of what is wanted: "app=web, no label tier".
    pub fn differences(&self, labels: &Labels) -> String {
        let held = |key: &str| labels.get(key).map_or(format!("no label {key}"), |value| format!("{key}={value}"));
        self.unmet(labels).map(held).collect::<Vec<_>>().join(", ")
    }

    /// Refuses what the API server would.
    pub fn check(&self) -> Result<(), String> {
        self.match_expressions.iter().try_for_each(|Requirement { key, operator, values }| {
            match (matches!(operator, Operator::In | Operator::NotIn), values.is_empty()) {
                (true, true) => Err(format!("{operator:?} on {key} needs values")),
                (false, false) => Err(format!("{operator:?} on {key} takes no values")),
                _ => Ok(()),
            }
        })
    }
}

impl Requirement {
    fn is_met(&self, labels: &Labels) -> bool {
        let value = labels.get(&self.key);
        match self.operator {
            Operator::In => value.is_some_and(|value| self.values.contains(value)),
            Operator::NotIn => value.is_none_or(|value| !self.values.contains(value)),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
        }
    }
}

/// As `kubectl -l` and the API take it.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let plain = self.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
        let expressions = self.match_expressions.iter().map(|Requirement { key, operator, values }| match operator {
            Operator::In => format!("{key} in ({})", values.join(",")),
            Operator::NotIn => format!("{key} notin ({})", values.join(",")),
            Operator::Exists => key.clone(),
            Operator::DoesNotExist => format!("!{key}"),
        });
        f.write_str(&plain.chain(expressions).collect::<Vec<_>>().join(","))
    }
}
