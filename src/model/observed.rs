use std::fmt::Display;

use serde::{Deserialize, Serialize};

/// Something that the agent looked for. Both kinds of absence carry the reason, in words for the report.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Observed<T> {
    Present(T),
    NotApplicable(String),
    Unknown(String),
}

impl<T> Observed<T> {
    pub fn get(&self) -> Option<&T> {
        match self {
            Self::Present(value) => Some(value),
            _ => None,
        }
    }

    pub fn why_unknown(&self) -> Option<&str> {
        match self {
            Self::Unknown(reason) => Some(reason),
            _ => None,
        }
    }
}

impl<T> Observed<Vec<T>> {
    /// The items, or none where they were not observed.
    pub fn items(&self) -> &[T] {
        self.get().map_or(&[], Vec::as_slice)
    }
}

impl<T> Default for Observed<T> {
    fn default() -> Self {
        Self::Unknown("not read yet".into())
    }
}

impl<T, E: Display> From<Result<T, E>> for Observed<T> {
    fn from(result: Result<T, E>) -> Self {
        result.map_or_else(|error| Self::Unknown(error.to_string()), Self::Present)
    }
}
