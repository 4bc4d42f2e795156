//! Probes that never left their prober, as when it has no descriptor left. What they would have tested goes unseen.

use super::selection::Probes;
use super::view::View;
use crate::model::ProbeKind::*;
use crate::model::{Check, ProbeResult, Protocol, Reason, Vantage};

impl<'a> View<'a> {
    /// Those on which some check depends.
    pub fn unsent(&self) -> Probes<'a> {
        // A command may run where the cluster's CA is not at hand, and still sees whether the API connects.
        let needs_the_ca = |probe: &ProbeResult| probe.id.kind.is_to_the_api() && probe.id.protocol == Protocol::Https;
        let matters = |probe: &ProbeResult| {
            !(probe.id.kind.is_informational() || (self.mode().runs_as_user() && needs_the_ca(probe)))
        };
        self.excused.because(&[Reason::Local]).filter(matters)
    }

    pub fn unsent_for(&self, check: Check) -> Probes<'a> {
        self.unsent().filter(|probe| match (check, probe.id.kind) {
            (_, DnsUpstream) => check == Check::Dns,
            // These show whether each family carries traffic.
            (Check::Dualstack, Peer | DnsReplica) => {
                probe.id.vantage == Vantage::Pod && self.expected_families().len() > 1
            }
            (_, kind) => kind.traits().check == Some(check),
        })
    }
}
