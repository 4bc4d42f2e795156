//! From seeds to scenarios, and from a violation to the simplest scenario that shows it.

use std::cell::RefCell;
use std::ops::Range;

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngAlgorithm, RngSeed, TestCaseError, TestError, TestRunner};

use super::scenario::Stories;
use super::trial::Trials;
use super::wrong_engines::WrongEngine;

/// Shares the seeds among the cores, each of which stops at its first violation.
pub fn violations(seeds: Range<u64>) -> Vec<String> {
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        let share = |first| {
            let seeds = seeds.clone().skip(first).step_by(threads);
            scope.spawn(move || first_violation(seeds))
        };
        let shares: Vec<_> = (0..threads).map(share).collect();
        shares.into_iter().filter_map(|share| share.join().unwrap()).collect()
    })
}

/// The first violation among these seeds, in the simplest scenario that still shows one.
fn first_violation(seeds: impl Iterator<Item = u64>) -> Option<String> {
    let (stories, trials) = (Stories::new(), RefCell::new(Trials::default()));
    seeds.flat_map(|seed| stories.of(seed).iter().map(move |strategy| (seed, strategy))).find_map(|(seed, strategy)| {
        let mut runner = runner(seed);
        let scenario = strategy.new_tree(&mut runner).unwrap();
        let outcome = runner.run_one(scenario, |scenario| {
            let played = trials.borrow_mut().play(&scenario, None);
            played.map_err(|broken| TestCaseError::fail(format!("property {}\n{}", broken.property, broken.details)))
        });
        match outcome.err()? {
            TestError::Fail(why, scenario) => {
                Some(format!("SIMULATOR_SEEDS={seed}..{} breaks {why}\n{scenario:?}", seed + 1))
            }
            TestError::Abort(why) => Some(why.to_string()),
        }
    })
}

/// Whether one of these seeds catches the engine, by the property that is meant to.
pub fn catches(wrong: WrongEngine, mut seeds: Range<u64>) -> bool {
    let (stories, mut trials) = (Stories::new(), Trials::default());
    seeds.any(|seed| {
        let strategy = stories.for_property(wrong.breaks);
        let scenario = strategy.new_tree(&mut runner(seed)).unwrap().current();
        trials.play(&scenario, Some(wrong)).is_err_and(|broken| broken.property == wrong.breaks)
            && trials.play(&scenario, None).is_ok()
    })
}

fn runner(seed: u64) -> TestRunner {
    TestRunner::new(Config {
        rng_algorithm: RngAlgorithm::XorShift,
        rng_seed: RngSeed::Fixed(seed),
        max_shrink_iters: 500,
        failure_persistence: None,
        ..Config::default()
    })
}
