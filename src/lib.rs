//! nodenet is a program; this library exists for its `main` and has no other public interface.
#![allow(dead_code, unused_imports)] // until every module is wired
#![cfg_attr(not(test), deny(clippy::disallowed_types))]

mod clock;
mod config;
mod diagnose;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod listen;
mod model;
mod report;
mod server;
mod sources;
