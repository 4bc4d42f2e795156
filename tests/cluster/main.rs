//! Tests on a real cluster. They need root, so they run only with `--ignored`; see docs/dev/testing.md.

mod api;
mod bench;
mod catalogue;
mod commands;
mod connectivity;
mod fleet;
mod harness;
mod history;
mod host_reads;
mod inspector;
mod ipams;
mod lab_itself;
mod limits;
mod operations;
mod page;
mod standpoints;
mod survival;
mod why;

use std::process::ExitCode;

fn main() -> ExitCode {
    if std::env::args().any(|argument| argument == "--scoreboard") {
        return catalogue::print_scoreboard();
    }
    let modules = [
        // One line for each module of tests.
        api::tests(),
        bench::tests(),
        catalogue::tests(),
        commands::tests(),
        connectivity::tests(),
        fleet::tests(),
        history::tests(),
        host_reads::tests(),
        ipams::tests(),
        inspector::tests(),
        lab_itself::tests(),
        limits::tests(),
        operations::tests(),
        page::tests(),
        standpoints::tests(),
        survival::tests(),
        why::tests(),
    ];
    harness::run(modules.into_iter().flatten().collect())
}
