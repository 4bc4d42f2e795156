//! The agent and the API server: surviving its faults, writing Events, and the cost of a large cluster.

pub mod bare_agent;
mod events;
mod platforms;
mod scale;
mod survival;

use crate::harness::{Shape, Test};

/// A cluster of its own, since the test leaves 5,000 nodes in it.
const CROWDED: Shape = Shape { name: "crowded", variables: &[("NODES", "cp"), ("API_ONLY", "1")], values: None };

pub fn tests() -> Vec<Test> {
    let capacity = Test::new("bench::capacity", &CROWDED, scale::capacity::measure).slow();
    [survival::tests(), events::tests(), platforms::tests(), scale::tests(), vec![capacity]]
        .into_iter()
        .flatten()
        .collect()
}
