//! Progress on standard error, summed over the places that send.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io::IsTerminal;

use super::wire::Progress;
use crate::output;

const SECONDS_BETWEEN_LINES: u64 = 2;
/// A probe of hours should not scroll everything else away.
const LINES_BEFORE_SLOWING: u64 = 10;

pub struct Meter {
    is_shown: bool,
    by_client: RefCell<BTreeMap<usize, Progress>>,
    /// Of the last line.
    second: Cell<u64>,
}

impl Meter {
    pub fn new(is_long: bool) -> Self {
        Self {
            is_shown: is_long || std::io::stderr().is_terminal(),
            by_client: RefCell::default(),
            second: Cell::new(0),
        }
    }

    pub fn note(&self, client: usize, progress: Progress) {
        let mut by_client = self.by_client.borrow_mut();
        by_client.insert(client, progress);
        let last = self.second.get();
        if self.is_shown && progress.seconds >= last + SECONDS_BETWEEN_LINES.max(last / LINES_BEFORE_SLOWING) {
            self.second.set(progress.seconds);
            let mut all = progress;
            all.tries = by_client.values().fold(0, |sum, one| one.tries.saturating_add(sum));
            all.failed = by_client.values().fold(0, |sum, one| one.failed.saturating_add(sum));
            output::remark(&all.to_string());
        }
    }
}
