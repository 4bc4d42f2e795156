//! The probes that are under way.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Action;
use super::plan::Planned;
use crate::model::{Aim, ProbeId, Uptime};
use crate::request::Request;

/// Outside names come from afar, and cluster DNS takes 2 s to give up on an upstream.
const UPSTREAM_TIMEOUTS: u32 = 3;

pub fn timeout_of(id: &ProbeId, usual: Duration) -> Duration {
    if id.kind.traits().aim == Aim::OutsideName { usual * UPSTREAM_TIMEOUTS } else { usual }
}

#[derive(Default, Clone)]
pub struct InFlight {
    began: BTreeMap<ProbeId, Uptime>,
    /// How many of them are not slow ones.
    quick: usize,
}

impl InFlight {
    pub fn contains(&self, id: &ProbeId) -> bool {
        self.began.contains_key(id)
    }

    pub fn awaits_quick_probes(&self) -> bool {
        self.quick > 0
    }

    pub fn awaits_probes_from(&self, run_began: Uptime) -> bool {
        self.began.values().any(|began| *began == run_began)
    }

    pub fn launch(&mut self, planned: &Planned, tries: u32, timeout: Duration, now: Uptime) -> Action {
        let timeout_ms = u64::try_from(timeout_of(&planned.id, timeout).as_millis()).unwrap_or(u64::MAX);
        self.began.insert(planned.id.clone(), now);
        self.quick += usize::from(!planned.id.is_slow());
        Action::Probe(planned.id.clone(), Request { action: planned.action.clone(), tries, timeout_ms })
    }

    /// When this probe began, if it was under way.
    pub fn land(&mut self, id: &ProbeId) -> Option<Uptime> {
        let began = self.began.remove(id)?;
        self.quick -= usize::from(!id.is_slow());
        Some(began)
    }
}
