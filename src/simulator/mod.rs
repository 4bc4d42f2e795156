//! Runs the real engine in virtual time, against a world that is only a model.
//!
//! `driver` stands in for the agent. There are two worlds. In `scripted`, a test says which probes fail. In the crate
//! under `properties`, probes travel through a model network.

mod driver;
pub mod fixture;
pub mod scripted;
mod tests;
