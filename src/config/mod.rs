//! Settings, from flags, `NODENET_*` variables and a YAML file, in that order of precedence.

mod args;
mod declare;
mod error;
mod file;
mod findings;
mod settings;
mod target;
#[cfg(test)]
mod tests;
mod value;
mod yaml;

pub use args::SettingsArgs;
pub use error::Error;
#[cfg(any(test, fuzzing))]
pub use file::apply as apply_file;
pub use settings::*;
pub use target::{check_targets, parse_target};
