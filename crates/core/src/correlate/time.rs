//! Which findings were open at once.

use jiff::{SignedDuration, Timestamp};

use super::entry::Entry;

/// Nodes notice one fault at different times, and their clocks differ.
pub const SLACK: SignedDuration = SignedDuration::from_secs(30);
/// A peak is passed over unless one in this many of its findings is new, which bounds the work.
const LEAST_NEW: usize = 100;

pub fn lasts_until(end: Option<Timestamp>, time: Timestamp) -> bool {
    end.is_none_or(|end| time.duration_since(end) <= SLACK)
}

pub fn distance(one: Timestamp, other: Timestamp) -> SignedDuration {
    one.duration_since(other).abs()
}

impl Entry<'_> {
    pub fn overlaps(&self, other: &Entry) -> bool {
        lasts_until(self.end, other.start) && lasts_until(other.end, self.start)
    }
}

/// Visits the findings about other nodes that nothing accounts for, at each moment when the most of them were open.
/// Findings that are all still open have one such peak.
pub fn each_peak<'a>(entries: &[Entry<'a>], mut visit: impl FnMut(&[Entry<'a>])) {
    let mut by_start: Vec<&Entry> = entries.iter().filter(|entry| entry.open_class().is_some()).collect();
    by_start.sort_by_key(|entry| entry.start);
    let (mut open, mut first_end, mut new) = (Vec::<Entry>::new(), None, 0);
    for entry in by_start {
        if !lasts_until(first_end, entry.start) {
            if new * LEAST_NEW >= open.len() {
                visit(&open);
                new = 0;
            }
            open.retain(|other| lasts_until(other.end, entry.start));
            first_end = open.iter().filter_map(|other| other.end).min();
        }
        open.push(*entry);
        (first_end, new) = (first_end.into_iter().chain(entry.end).min(), new + 1);
    }
    visit(&open);
}
