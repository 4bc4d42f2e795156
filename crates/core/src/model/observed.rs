use std::fmt::Display;

use serde::{Deserialize, Serialize};

use super::Message;

/// Something that the agent looked for. Both kinds of absence carry the reason, in words for the report.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", from = "Saved<T>")]
pub enum Observed<T> {
    Present(T),
    NotApplicable(Message),
    /// It could not be read.
    Unknown(Message),
    /// The first read has neither answered nor failed.
    #[default]
    Pending,
}

/// Stored snapshots may spell `Pending` as `Unknown` with this reason.
const NOT_READ_YET: &str = "not read yet";

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Saved<T> {
    Present(T),
    NotApplicable(Message),
    Unknown(Message),
    Pending,
}

impl<T> From<Saved<T>> for Observed<T> {
    fn from(saved: Saved<T>) -> Self {
        match saved {
            Saved::Present(value) => Self::Present(value),
            Saved::NotApplicable(reason) => Self::NotApplicable(reason),
            Saved::Unknown(reason) if reason == NOT_READ_YET => Self::Pending,
            Saved::Unknown(reason) => Self::Unknown(reason),
            Saved::Pending => Self::Pending,
        }
    }
}

impl<T> Observed<T> {
    pub fn get(&self) -> Option<&T> {
        match self {
            Self::Present(value) => Some(value),
            _ => None,
        }
    }

    pub fn why_unknown(&self) -> Option<&str> {
        self.why_absent(true)
    }

    pub fn why_failed(&self) -> Option<&str> {
        self.why_absent(false)
    }

    /// Why it could not be read or, with `also_pending`, has not been yet.
    pub fn why_absent(&self, also_pending: bool) -> Option<&str> {
        match self {
            Self::Unknown(reason) => Some(reason),
            Self::Pending if also_pending => Some(NOT_READ_YET),
            _ => None,
        }
    }

    pub fn is_pending(&self) -> bool {
        matches!(self, Self::Pending)
    }

    /// Makes a value from one that was observed, or passes on why it was not.
    pub fn map<U>(&self, make: impl FnOnce(&T) -> U) -> Observed<U> {
        match self {
            Self::Present(value) => Observed::Present(make(value)),
            Self::NotApplicable(reason) => Observed::NotApplicable(reason.clone()),
            Self::Unknown(reason) => Observed::Unknown(reason.clone()),
            Self::Pending => Observed::Pending,
        }
    }
}

impl<T> Observed<Vec<T>> {
    /// The items, or none where they were not observed.
    pub fn items(&self) -> &[T] {
        self.get().map_or(&[], Vec::as_slice)
    }
}

impl<T> Observed<super::Shared<Vec<T>>> {
    pub fn items(&self) -> &[T] {
        self.get().map_or(&[], |items| items)
    }
}

impl<T, E: Display> From<Result<T, E>> for Observed<T> {
    fn from(result: Result<T, E>) -> Self {
        result.map_or_else(|error| Self::Unknown(error.to_string().into()), Self::Present)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pending_is_read_in_both_spellings() {
        let written = serde_json::to_string(&Observed::<u8>::Pending).unwrap();
        assert_eq!(written, r#""pending""#);
        for json in [&written, r#"{"unknown":"not read yet"}"#] {
            assert_eq!(serde_json::from_str::<Observed<u8>>(json).unwrap(), Observed::Pending);
        }
    }
}
