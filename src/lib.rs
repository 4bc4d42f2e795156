//! nodenet is a program; this library exists for its `main` and has no other public interface.
#![cfg_attr(not(test), deny(clippy::disallowed_types))]
#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports, reason = "only the client is built"))]

#[cfg(target_os = "linux")]
mod agent;
mod analysis;
#[cfg(target_os = "linux")]
mod canary;
mod cli;
mod clock;
mod config;
mod diagnose;
mod encoding;
#[cfg(target_os = "linux")]
mod engine;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod hide;
#[cfg(target_os = "linux")]
mod inspector;
mod kube;
mod listen;
#[cfg(target_os = "linux")]
mod logging;
mod model;
mod objects;
#[cfg(target_os = "linux")]
mod probes;
#[cfg(test)]
mod released;
#[cfg(test)]
mod simulator;
mod sinks;
#[cfg(target_os = "linux")]
mod sources;
mod tls;

pub use cli::main;
