//! nodenet is a program; this library exists for its `main` and has no other public interface.
#![allow(dead_code, unused_imports)] // until every module is wired

mod clock;
mod config;
mod diagnose;
mod listen;
mod model;
mod report;
mod server;
mod sources;
