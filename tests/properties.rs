//! The engine's four properties, over seeded scenarios. See `src/simulator/properties`.
//!
//! Each seed gives one scenario. `SIMULATOR_SEEDS=17..18 cargo test --test properties` replays one, and a wider range
//! searches further than CI does.

use std::ops::Range;

use nodenet_properties::first_violation;

fn seeds() -> Range<u64> {
    let Ok(given) = std::env::var("SIMULATOR_SEEDS") else { return 0..10_000 };
    let (first, end) = given.split_once("..").expect("SIMULATOR_SEEDS is a range, such as 17..18");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn the_engine_keeps_its_four_properties() {
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let violations: Vec<String> = std::thread::scope(|scope| {
        let share = |first| scope.spawn(move || first_violation(seeds().skip(first).step_by(threads)));
        let shares: Vec<_> = (0..threads).map(share).collect();
        shares.into_iter().filter_map(|share| share.join().unwrap()).collect()
    });
    assert!(violations.is_empty(), "{}", violations.join("\n\n"));
}

#[test]
#[ignore]
fn survey() {
    nodenet_properties::survey(seeds());
}
