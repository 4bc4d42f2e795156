//! The agent and the API server: surviving its faults, writing Events, and the cost of a large cluster.

pub mod bare_agent;
mod events;
mod platforms;
mod scale;
mod survival;

use crate::harness::Test;

pub fn tests() -> Vec<Test> {
    [survival::tests(), events::tests(), platforms::tests(), scale::tests()].into_iter().flatten().collect()
}
