//! Plain data that every other module shares. Nothing here touches a socket, a file or a clock.
//!
//! These types are the snapshot file format: a field that is added needs `#[serde(default)]`, and
//! any other change needs a new [`SNAPSHOT_FORMAT`] with a migration.

mod cluster;
mod cni;
mod derived;
mod diagnosis_settings;
mod family;
mod host;
mod observed;
mod probe;
mod report;
mod snapshot;
mod text;
mod uptime;

pub use cluster::*;
pub use cni::*;
pub use diagnosis_settings::*;
pub use family::*;
pub use host::*;
pub use observed::*;
pub use probe::*;
pub use report::*;
pub use snapshot::*;
pub use text::clip;
pub use uptime::*;
