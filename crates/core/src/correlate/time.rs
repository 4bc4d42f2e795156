//! Which findings were open at once.

use jiff::{SignedDuration, Timestamp};

use super::entry::Entry;
use crate::diagnose::definition;
use crate::model::Finding;

/// Nodes notice one fault at different times, and their clocks differ.
pub const SLACK: SignedDuration = SignedDuration::from_secs(30);
/// What is not judged by a rate begins and ends within a round and its timeouts of the fault.
pub const PROMPT: SignedDuration = SignedDuration::from_secs(10);
/// A symptom that goes on for longer than this without its cause has another.
pub const LONGEST_LAG: SignedDuration = SignedDuration::from_secs(60);
/// A peak is passed over unless one in this many of its findings is new, which bounds the work.
const LEAST_NEW: usize = 100;

pub fn is_rate(finding: &Finding) -> bool {
    definition(&finding.id).is_some_and(|definition| definition.is_rate)
}

/// Whether `time` is no later than `until`. `None` is never.
pub fn lasts(until: Option<Timestamp>, time: Timestamp) -> bool {
    until.is_none_or(|until| time <= until)
}

pub fn distance(one: Timestamp, other: Timestamp) -> SignedDuration {
    one.duration_since(other).abs()
}

impl Entry<'_> {
    /// The last moment at which another node may first notice the same fault.
    pub fn until(&self) -> Option<Timestamp> {
        self.end?.checked_add(if self.is_rate { SLACK } else { PROMPT }).ok()
    }

    /// Give or take what nodes need to notice.
    pub fn overlaps(&self, other: &Entry) -> bool {
        lasts(self.until(), other.start) && lasts(other.until(), self.start)
    }

    /// For how long both were open. `None` while they both are.
    pub fn time_with(&self, other: &Entry) -> Option<SignedDuration> {
        Some(self.end.into_iter().chain(other.end).min()?.duration_since(self.start.max(other.start)))
    }

    /// For how long it was open while the other was not. `None` while it is open.
    pub fn time_without(&self, other: &Entry) -> Option<SignedDuration> {
        Some(self.end?.duration_since(self.start) - self.time_with(other)?.max(SignedDuration::ZERO))
    }
}

/// Visits the findings about other nodes that nothing accounts for, at each moment when the most of them were open.
/// Findings that are all still open have one such peak.
pub fn each_peak<'a>(entries: &[Entry<'a>], mut visit: impl FnMut(&[Entry<'a>])) {
    let mut by_start: Vec<&Entry> = entries.iter().filter(|entry| entry.open_class().is_some()).collect();
    by_start.sort_by_key(|entry| entry.start);
    let (mut open, mut first_end, mut new) = (Vec::<Entry>::new(), None, 0);
    for entry in by_start {
        if !lasts(first_end, entry.start) {
            if new * LEAST_NEW >= open.len() {
                visit(&open);
                new = 0;
            }
            open.retain(|other| lasts(other.until(), entry.start));
            first_end = open.iter().filter_map(Entry::until).min();
        }
        open.push(*entry);
        (first_end, new) = (first_end.into_iter().chain(entry.until()).min(), new + 1);
    }
    visit(&open);
}
