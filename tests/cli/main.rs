//! The binary as its users run it. Nothing here needs root or a cluster, or sends a packet off loopback.

mod agent;
mod bundle;
mod capacity;
mod check;
mod cluster;
mod connectivity;
mod crowds;
mod fleet;
mod formats;
mod gate;
mod history;
mod incidents;
mod kubeconfig;
mod machine;
mod page;
mod released;
mod replay;
mod scripted;
mod ui;
mod usage;
mod validate;
mod why;
mod why_door;
mod why_files;
mod why_manifests;
mod why_policies;
