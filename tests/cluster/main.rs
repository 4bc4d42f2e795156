//! Tests on a real cluster. They need root, so they run only with `--ignored`; see docs/testing.md.

mod catalogue;
mod harness;
mod lab_itself;

use std::process::ExitCode;

fn main() -> ExitCode {
    if std::env::args().any(|argument| argument == "--scoreboard") {
        return catalogue::print_scoreboard();
    }
    let modules = [
        // One line for each module of tests.
        catalogue::tests(),
        lab_itself::tests(),
    ];
    harness::run(modules.into_iter().flatten().collect())
}
