//! What a round trip to each other node usually takes.

use jiff::{SignedDuration, Timestamp};

use crate::model::{Baseline, DELAY_FLOOR, Ends, Way, Yardstick};

/// Four ways to each of 64 nodes.
const MOST: usize = 256;
/// Up to this many, each new one is saved at once. In a large cluster they never stop coming.
const SAVED_AT_ONCE: usize = 48;
/// A way that has been slow for this long is taken to be so on purpose, and one that was not seen to be gone.
const ACCEPTED_AFTER: SignedDuration = SignedDuration::from_hours(7 * 24);
/// A usual time follows the present one by at most [`DRIFT_MICROS`] this often, so a delay that creeps up still shows.
const DRIFT_EVERY: SignedDuration = SignedDuration::from_hours(1);
const DRIFT_MICROS: u64 = 1_000;

/// How much longer than usual is slow. A long way varies more, with the route that each flow is given.
pub fn margin(usual_micros: u64) -> u64 {
    (DELAY_FLOOR.as_micros() as u64).max(usual_micros / 3)
}

#[derive(Debug, Clone, Default)]
pub struct Baselines {
    pub all: Vec<Baseline>,
    /// Counts the changes that are worth saving.
    pub revision: u64,
    revised: Timestamp,
}

impl Baselines {
    /// What was saved knows more of the past than this agent has learnt meanwhile.
    pub fn recall(&mut self, mut saved: Vec<Baseline>, now: Timestamp) {
        saved.retain(|baseline| now.duration_since(baseline.seen) < ACCEPTED_AFTER);
        self.all.retain(|new| saved.iter().all(|old| old.way != new.way));
        self.all.splice(..0, saved);
        self.all.truncate(MOST);
    }

    pub fn of(&self, way: &Way) -> Option<&Baseline> {
        self.all.iter().find(|baseline| baseline.way == *way)
    }

    /// A node that is new or in another zone, at either end, makes it another way. True if there was such a past.
    pub fn forget_if_moved(&mut self, way: &Way, ends: &Ends) -> bool {
        let before = self.all.len();
        self.all.retain(|baseline| baseline.way != *way || ends.are_still(&baseline.ends));
        self.all.len() < before
    }

    /// The median of the other ways that should be about as long.
    pub fn like(&self, way: &Way, ends: &Ends) -> Option<u64> {
        let others = self.all.iter().filter(|other| other.way.node != way.node && is_like(other, way, ends));
        let mut times: Vec<u64> = others.filter(|other| !other.accepted).map(|other| other.micros).collect();
        times.sort_unstable();
        times.get(times.len().checked_sub(1)? / 2).copied()
    }

    pub fn set(&mut self, way: &Way, ends: &Ends, micros: u64, yardstick: Yardstick, now: Timestamp) {
        self.all.retain(|baseline| baseline.way != *way && now.duration_since(baseline.seen) < ACCEPTED_AFTER);
        if self.all.len() >= MOST {
            self.make_room();
        }
        let (way, ends) = (way.clone(), ends.clone());
        self.all.push(Baseline { way, ends, micros, yardstick, seen: now, slow_since: None, accepted: false });
        self.changed(self.all.len() <= SAVED_AT_ONCE, now);
    }

    /// The fullest zone gives up its oldest, so that no zone is left without a like.
    fn make_room(&mut self) {
        let in_zone = |baseline: &Baseline| self.all.iter().filter(|it| it.ends.zone == baseline.ends.zone).count();
        let spared = |baseline: &Baseline| (std::cmp::Reverse(in_zone(baseline)), baseline.seen);
        if let Some(index) = (0..self.all.len()).min_by_key(|index| spared(&self.all[*index])) {
            self.all.remove(index);
        }
    }

    /// The way is as quick as usual.
    pub fn note_usual(&mut self, way: &Way, micros: u64, now: Timestamp) {
        let Some(own) = self.all.iter_mut().find(|baseline| baseline.way == *way) else { return };
        let (was_slow, is_due) = (own.slow_since.take().is_some(), now.duration_since(own.seen).abs() >= DRIFT_EVERY);
        if is_due {
            own.micros = micros.clamp(own.micros.saturating_sub(DRIFT_MICROS), own.micros.saturating_add(DRIFT_MICROS));
            (own.seen, own.yardstick) = (now, Yardstick::OwnPast);
        }
        if was_slow || is_due {
            self.changed(was_slow, now);
        }
    }

    /// The way is slow, and takes this long. True if that is its usual time from now on.
    pub fn note_slow(&mut self, way: &Way, micros: u64, now: Timestamp) -> bool {
        let Some(own) = self.all.iter_mut().find(|baseline| baseline.way == *way) else { return false };
        let is_new = own.slow_since.is_none();
        let is_accepted = now.duration_since(*own.slow_since.get_or_insert(now)) >= ACCEPTED_AFTER;
        own.seen = now;
        if is_accepted {
            *own = Baseline { micros, yardstick: Yardstick::OwnPast, slow_since: None, accepted: true, ..own.clone() };
            // Those that became slow with it would hold each later peer to the old time.
            let ends = own.ends.clone();
            self.all.retain(|other| other.slow_since.is_none() || !is_like(other, way, &ends));
        }
        self.changed(is_new || is_accepted, now);
        is_accepted
    }

    fn changed(&mut self, is_urgent: bool, now: Timestamp) {
        if is_urgent || now.duration_since(self.revised).abs() >= DRIFT_EVERY {
            (self.revision, self.revised) = (self.revision + 1, now);
        }
    }
}

fn is_like(other: &Baseline, way: &Way, ends: &Ends) -> bool {
    (other.way.vantage, other.way.family) == (way.vantage, way.family) && ends.are_like(&other.ends)
}
