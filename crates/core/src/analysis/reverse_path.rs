//! Whether the reverse path filter drops more while probes are lost than it does otherwise.

use std::time::Duration;

use crate::model::{Snapshot, Uptime};

const READINGS_KEPT: usize = 16;
const SPACING: Duration = Duration::from_secs(3);
/// Other nodes may meet a fault a round or two before this one does, and go on a little after it.
const MARGIN: Duration = Duration::from_secs(8);
const WINDOW: Duration = Duration::from_secs(15);
/// Fewer than one burst of a probe's tries is no pattern.
const FEWEST: u64 = 4;

pub struct Rise {
    pub drops: u64,
    pub within: Duration,
    pub usual_per_minute: u64,
}

pub fn remember(snapshot: &mut Snapshot) {
    let Some(&count) = snapshot.host.routing.reverse_path_drops.get() else { return };
    let (now, is_losing) = (snapshot.uptime, snapshot.loses_probes());
    let history = &mut snapshot.history.routing.reverse_path;
    if history.readings.last().is_none_or(|(at, _)| now.since(*at) >= SPACING) {
        history.readings.push((now, count));
        history.readings.drain(..history.readings.len().saturating_sub(READINGS_KEPT));
    }
    if is_losing {
        history.last_loss = Some(now);
    }
    let is_calm = |at: Uptime| now.since(at) >= MARGIN && history.last_loss.is_none_or(|loss| at.since(loss) >= MARGIN);
    let mut calm = history.readings.iter().filter(|(at, _)| is_calm(*at));
    if let (Some((from, first)), Some((to, last))) = (calm.next(), calm.next_back()) {
        history.usual_per_minute = last.saturating_sub(*first).saturating_mul(60) / to.since(*from).as_secs().max(1);
    }
}

pub fn rise(snapshot: &Snapshot) -> Option<Rise> {
    let history = &snapshot.history.routing.reverse_path;
    let (at, before) = history.readings.iter().find(|(at, _)| snapshot.uptime.since(*at) <= WINDOW)?;
    let drops = snapshot.host.routing.reverse_path_drops.get()?.saturating_sub(*before);
    let within = snapshot.uptime.since(*at);
    // Half as much again as is usual, and a round's worth for stray packets that come in bunches.
    let expected = history.usual_per_minute.saturating_mul(within.as_secs() + 5) / 40;
    (drops >= expected.saturating_add(FEWEST)).then_some(Rise {
        drops,
        within,
        usual_per_minute: history.usual_per_minute,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Observed;

    fn run(snapshot: &mut Snapshot, rounds: u32, drops_a_round: u64) {
        for _ in 0..rounds {
            snapshot.uptime.0 += 5000;
            let count = snapshot.host.routing.reverse_path_drops.get().copied().unwrap_or(1_000_000);
            snapshot.host.routing.reverse_path_drops = Observed::Present(count + drops_a_round);
            remember(snapshot);
        }
    }

    #[test]
    fn only_drops_beyond_the_usual_are_a_rise() {
        for (usual, sudden) in [(0, 8), (10, 60)] {
            let mut snapshot = Snapshot::default();
            run(&mut snapshot, 30, usual);
            assert!(rise(&snapshot).is_none());
            run(&mut snapshot, 1, sudden);
            assert_eq!(rise(&snapshot).unwrap().usual_per_minute, usual * 12);
        }
    }
}
