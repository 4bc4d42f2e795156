//! The probes that are under way.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::Action;
use super::plan::Planned;
use crate::model::{Aim, Attempt, ProbeId, ProbeKind, Uptime, Vantage};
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
    /// The vantages whose simplest probes were late too, in the run that is under way.
    lagging: BTreeSet<Vantage>,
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
    pub fn land(&mut self, id: &ProbeId, attempts: &[Attempt], timeout: Duration) -> Option<Uptime> {
        let began = self.began.remove(id)?;
        self.quick -= usize::from(!id.is_slow());
        let is_late =
            |attempt: &Attempt| attempt.failure.is_none() && Duration::from_micros(attempt.micros) > timeout / 4;
        if matches!(id.kind, ProbeKind::ApiService | ProbeKind::CanaryService)
            && !id.is_slow()
            && attempts.iter().any(is_late)
        {
            self.lagging.insert(id.vantage);
        }
        Some(began)
    }

    pub fn take_lagging(&mut self) -> BTreeSet<Vantage> {
        std::mem::take(&mut self.lagging)
    }
}
