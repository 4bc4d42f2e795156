//! DNS is asked sparingly, so its results can be half a minute old. Beside an outage that began or ended since, they
//! would clear or blame the wrong hop.

use crate::model::{Group, ProbeKind, ProbeResult, Uptime};

/// Fewer tries may be lost by chance.
const LOST_IN_AN_OUTAGE: u32 = 2;

/// When the way to some peer last broke, and when one last came back.
#[derive(Debug, Clone, Copy, Default)]
pub struct Outages {
    began: Option<Uptime>,
    ended: Option<Uptime>,
}

pub fn is_out(result: &ProbeResult) -> bool {
    result.id.kind == ProbeKind::Peer && result.silent() && result.lost_in_a_row >= LOST_IN_AN_OUTAGE
}

impl Outages {
    pub fn note(&mut self, was_out: bool, new: &ProbeResult) {
        match (was_out, is_out(new)) {
            (false, true) => self.began = self.began.max(Some(new.at)),
            (true, false) => self.ended = self.ended.max(Some(new.at)),
            _ => {}
        }
    }

    /// Whether this DNS probe must be sent once more, however much DNS is spared.
    pub fn outdate(&self, result: &ProbeResult) -> bool {
        let changed = if result.silent() { self.ended } else { self.began };
        result.id.kind.traits().group == Group::Dns && !result.id.is_slow() && Some(result.at) < changed
    }
}
