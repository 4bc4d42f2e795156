//! Runs the real engine in virtual time, against a world that is only a model.
//!
//! `driver` stands in for the agent. There are two worlds. In `scripted`, a test says which probes fail. In
//! `tests/properties`, probes travel through a model network. `samples` are reports for the tests of what shows them.

pub mod driver;
pub mod fixture;
pub mod samples;
pub mod scripted;
