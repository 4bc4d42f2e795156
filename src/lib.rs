//! nodenet is a program; this library exists for its `main` and has no other public interface.
#![cfg_attr(not(test), deny(clippy::disallowed_types))]

mod agent;
mod canary;
mod cli;
mod clock;
mod config;
mod diagnose;
mod encoding;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod listen;
mod logging;
mod model;
mod plan;
mod probes;
mod report;
mod server;
mod sources;
mod tls;

pub use cli::main;
