//! Settings, from flags, `NODENET_*` variables and a YAML file, in that order of precedence.

mod settings;

pub use settings::*;
