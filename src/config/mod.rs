//! Settings, from flags, `NODENET_*` variables and a YAML file, in that order of precedence.
//!
//! Each source becomes a tree of text (`tree`), which serde reads into [`Settings`].

mod args;
mod chart_values;
mod document;
mod error;
mod flag;
#[rustfmt::skip]
mod flag_table;
mod form;
mod host;
mod overrides;
#[cfg(test)]
mod schema;
mod selector;
mod settings;
mod shape;
mod target;
#[cfg(test)]
mod tests;
mod tree;
mod validate;

pub use args::SettingsArgs;
pub use document::Document;
pub use error::Error;
pub use overrides::selecting;
pub use settings::*;
pub use target::{check_targets, parse_target, selected_targets};
pub use validate::{FileKind, MOST_PROBLEMS, guess_kind, validate};
