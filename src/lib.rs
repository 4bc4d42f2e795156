//! nodenet is a program; this library exists for its `main` and has no other public interface.
#![allow(dead_code, unused_imports)] // until every module is wired

mod cli;
mod clock;
mod config;
mod listen;
mod logging;
mod model;
mod report;
mod server;
mod sources;

pub use cli::main;
