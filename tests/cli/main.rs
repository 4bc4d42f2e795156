//! The binary as its users run it. Nothing here needs root or a cluster, or sends a packet off loopback.

mod agent;
mod check;
mod cluster;
mod crowds;
mod kubeconfig;
mod machine;
mod released;
mod replay;
mod scripted;
mod usage;
mod validate;
mod why;
mod why_files;
