//! Plain data that every other module shares. Nothing here touches a socket, a file or a clock.
//!
//! These types are the snapshot file format: a field that is added needs `#[serde(default)]`, and
//! any other change needs a new [`SNAPSHOT_FORMAT`] with a migration.

mod advice;
mod cluster;
mod cni;
mod delay;
mod derived;
mod diagnosis_settings;
mod family;
mod history;
mod host;
mod incident;
mod inspection;
mod ipam;
mod mode;
mod next_pod;
mod observed;
mod path;
mod pending;
mod probe;
mod probe_kind;
mod reachability;
mod report;
mod routing;
mod shared;
mod snapshot;
mod stage;
mod text;
mod topology;
mod traffic;
mod uptime;
mod waits;
mod workloads;

pub use advice::*;
pub use cluster::*;
pub use cni::*;
pub use delay::*;
pub use derived::bridge_netfilter_key;
pub use diagnosis_settings::*;
pub use family::*;
pub use history::*;
pub use host::*;
pub use incident::*;
pub use inspection::*;
pub use ipam::*;
pub use mode::*;
pub use next_pod::*;
pub use observed::*;
pub use path::*;
pub use pending::*;
pub use probe::*;
pub use probe_kind::*;
pub use reachability::*;
pub use report::*;
pub use routing::*;
pub use shared::Shared;
pub use snapshot::*;
pub use stage::*;
pub use text::*;
pub use topology::*;
pub use traffic::*;
pub use uptime::*;
pub use waits::*;
pub use workloads::*;
