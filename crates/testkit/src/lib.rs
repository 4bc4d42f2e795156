//! What the tests of several crates share.

pub mod browser;
pub mod docs;
pub mod markers;
pub mod released;

use std::path::{Path, PathBuf};

use proptest::test_runner::{Config, RngSeed};

#[expect(clippy::disallowed_types, reason = "tests may run programs")]
pub type Command = std::process::Command;

/// A file or folder of the repository.
pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// The same cases on every run.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(9977), failure_persistence: None, ..Config::default() }
}
