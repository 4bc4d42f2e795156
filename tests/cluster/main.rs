//! Tests on a real cluster. They need root, so they run only with `--ignored`; see docs/testing.md.

mod harness;
mod lab_itself;

use std::process::ExitCode;

fn main() -> ExitCode {
    let modules = [
        // One line for each module of tests.
        lab_itself::tests(),
    ];
    harness::run(modules.into_iter().flatten().collect())
}
