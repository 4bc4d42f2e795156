//! `make bench` and `make soak`. They print figures beside their goals, and fail only if they cannot measure.

mod client;
mod cost;
mod exporter;
mod floor;
mod install;
mod leases;
mod manifests;
mod process;
mod recovery;
mod soak;

use std::time::Duration;

use crate::harness::{Shape, Test, shape};

/// The node that is measured.
const NODE: &str = "w1";
const AGENT_ADDRESS: &str = "127.0.0.1:9977";

const SOAK: Shape = Shape { name: "soak", variables: &[("NODES", "cp w1")], values: Some("interval: 250ms") };

pub fn tests() -> Vec<Test> {
    vec![
        Test::new("bench::at-rest", &shape::STANDARD, cost::at_rest).slow(),
        Test::new("bench::against-the-exporter", &shape::STANDARD, exporter::compare).slow(),
        Test::new("bench::after-faults", &shape::STANDARD, recovery::measure).slow(),
        Test::new("bench::latency", &shape::STANDARD, cost::latency).slow(),
        Test::new("bench::first-verdict", &shape::STANDARD, cost::first_verdict).slow(),
        Test::new("bench::leases", &shape::API_ONLY, leases::measure).slow(),
        Test::new("bench::manifests", &shape::API_ONLY, manifests::measure).slow(),
        Test::new("faults-come-and-go", &SOAK, soak::run).slow(),
    ]
}

fn seconds_from(variable: &str, default: u64) -> Duration {
    Duration::from_secs(std::env::var(variable).ok().and_then(|text| text.parse().ok()).unwrap_or(default))
}

/// How long CPU time is averaged over.
fn window() -> Duration {
    seconds_from("BENCH_SECONDS", 120)
}

pub fn print_figure(name: &str, value: f64, unit: &str, at_most: Option<f64>) {
    let goal = at_most.map(|most| format!("at most {most}: {}", if value <= most { "met" } else { "MISSED" }));
    print!("\n  {name:<52} {value:>8.2} {unit:<11} {}", goal.unwrap_or_default());
}
