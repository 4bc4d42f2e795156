//! Pure knowledge that the agent and the command line share.

pub mod claims;
pub mod differences;
pub mod ipam;
pub mod neighbours;
pub mod next_pod;
pub mod no_proxy;
pub mod outside_names;
pub mod path;
pub mod policy;
pub mod reverse_path;
pub mod sandboxes;
pub mod selector;
pub mod service;
pub mod service_proxy;
pub mod slow_dns;
pub mod taken;
pub mod tenants;
pub mod tunnels;
