//! nodenet is a program; this library exists for its `main` and has no other public interface.
#![cfg_attr(not(test), deny(clippy::disallowed_types))]

mod agent;
mod analysis;
mod canary;
mod cli;
mod clock;
mod config;
mod diagnose;
mod encoding;
mod engine;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod inspector;
mod kube;
mod listen;
mod logging;
mod model;
mod probes;
#[cfg(test)]
mod released;
#[cfg(test)]
mod simulator;
mod sinks;
mod sources;
mod tls;

pub use cli::main;
