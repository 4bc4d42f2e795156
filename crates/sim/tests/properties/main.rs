//! Holds the engine to its six properties, in made-up clusters with made-up faults.
//!
//! Probes travel through the model in `network`, which `cluster` shows to the agent. `scenario` makes up what happens,
//! `trial` plays it, `blame` reads each report, `oracle` knows the right answer, `judge` compares the two, and `search`
//! goes through the seeds. `degraded` does the same for the parts that `degradation` makes slow or lossy.
//! `wrong_engines` shows that all this can fail. `night` plays a series of faults to several agents, and `morning`
//! judges the history that they give.

mod blame;
mod cluster;
mod degradation;
mod degraded;
mod judge;
mod layout;
mod morning;
mod network;
mod night;
mod oracle;
mod scenario;
mod search;
mod trial;
mod wrong_engines;

use std::ops::Range;
use std::process::ExitCode;

use libtest_mimic::{Arguments, Failed, Trial};

/// Each seed gives one scenario. `SIMULATOR_SEEDS=17..18` replays one, and a wider range searches further than CI does.
fn seeds() -> Result<Range<u64>, Failed> {
    let Ok(given) = std::env::var("SIMULATOR_SEEDS") else { return Ok(0..10_000) };
    let (first, end) = given.split_once("..").ok_or("SIMULATOR_SEEDS is a range, such as 17..18")?;
    Ok(first.parse()?..end.parse()?)
}

fn main() -> ExitCode {
    let test = Trial::test("the_engine_keeps_its_six_properties", || match search::violations(seeds()?) {
        violations if violations.is_empty() => Ok(()),
        violations => Err(violations.join("\n\n").into()),
    });
    let catches = |wrong: wrong_engines::WrongEngine| {
        Trial::test(format!("catches_an_engine_that_{}", wrong.name), move || match search::catches(wrong, 0..300) {
            true => Ok(()),
            false => Err(format!("no scenario breaks property {}", wrong.breaks).into()),
        })
    };
    let history = Trial::test("history_gives_back_each_fault_with_its_time", || {
        let violations = Vec::from_iter(morning::violations(seeds()?, |_| ()));
        if violations.is_empty() { Ok(()) } else { Err(violations.join("\n").into()) }
    });
    let wrong_history = Trial::test("catches_a_history_that_forgets_the_pauses", || {
        let first = morning::violations(0..10_000, morning::forget_the_pauses).next();
        first.map(drop).ok_or("no night shows it".into())
    });
    let tests = wrong_engines::ALL.map(catches).into_iter().chain([test, history, wrong_history]);
    libtest_mimic::run(&Arguments::from_args(), tests.collect()).exit_code()
}
