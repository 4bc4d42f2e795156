//! Pure knowledge that the agent and the command line share.

pub mod ipam;
pub mod path;
pub mod policy;
pub mod service;
