//! Settings, from flags, `NODENET_*` variables and a YAML file, in that order of precedence.

mod args;
mod declare;
mod error;
mod file;
mod findings;
mod host;
mod overrides;
#[cfg(test)]
mod schema;
mod selector;
mod settings;
mod target;
#[cfg(test)]
mod tests;
mod validate;
mod value;
mod values;
mod yaml;

pub use args::SettingsArgs;
pub use error::Error;
#[cfg(any(test, fuzzing))]
pub use file::apply as apply_file;
pub use file::read as read_file;
pub use overrides::selecting;
pub use settings::*;
pub use target::{check_targets, parse_target};
pub use validate::{Document, FileKind, Review};
