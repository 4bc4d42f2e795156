//! The commands that run away from the nodes, with the user's own credentials. They build on any system.

pub mod api;
pub mod bundle;
pub mod capacity;
pub mod cluster;
pub mod connectivity;
mod failure;
pub mod fleet;
pub mod history;
pub mod in_pod;
pub mod kubeconfig;
pub mod output;
mod redact;
pub mod replay;
pub mod report;
pub mod request;
pub mod runtime;
pub mod saved;
pub mod ui;
pub mod wait;
pub mod why;

pub use failure::Failure;
