//! The state machine that plans probes, takes in their results and decides what is reported. It does no I/O.

pub mod plan;
