//! Runs the real engine in virtual time, against a world that is only a model.
//!
//! `driver` stands in for the agent. In `scripted` a test says which probes fail; in `network` packets are routed
//! through a cluster, and `scenario` makes up what happens to it.

mod driver;
mod fixture;
mod scripted;
mod tests;
