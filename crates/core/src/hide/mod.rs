//! Hiding what a reader may not see: tenants' data off the node, and every name and address in a redacted bundle.
//!
//! Both take the same two steps, with a different [`Hider`]. `by_type` passes every string through it, with its
//! [`TextType`]. `sentences` then makes nodenet's own sentences again from the hidden snapshot, since nobody could pick
//! the names out of them. Messages, which can be neither typed further nor made again, keep only the words in `known`.

mod by_type;
pub mod known;
mod public;
mod scan;
mod sentences;
#[cfg(test)]
mod tests;
pub mod tokens;

pub use self::by_type::{rewrite, visit};
pub use self::public::Public;
pub use self::sentences::{finding, incident, report, snapshot, whole_incident};
use crate::model::TextType;

/// What stands in for text that is left out.
pub const LEFT_OUT: &str = "…";

pub trait Hider {
    /// What to show in place of a string. One with no type is an address, a time, or a word of nodenet's own.
    fn text(&mut self, kind: Option<TextType>, text: &str) -> String;

    /// Whether the reader may not know who talks to whom.
    fn hides_flows(&self) -> bool {
        false
    }
}

/// The value did not survive being written and read again. The original must not be shown in its place.
#[derive(Debug, thiserror::Error)]
#[error("its names cannot be hidden: {0}")]
pub struct Error(String);
