//! Picking probes out of a snapshot, and asking what became of them.

use std::collections::BTreeSet;
use std::net::IpAddr;

use crate::model::{Family, ProbeKind, ProbeResult, Protocol, Reason, Vantage};

#[derive(Debug, Clone, Default)]
pub struct Probes<'a>(Vec<&'a ProbeResult>);

impl<'a> FromIterator<&'a ProbeResult> for Probes<'a> {
    fn from_iter<I: IntoIterator<Item = &'a ProbeResult>>(probes: I) -> Self {
        Self(probes.into_iter().collect())
    }
}

impl<'a> Probes<'a> {
    pub fn iter(&self) -> impl Iterator<Item = &'a ProbeResult> + '_ {
        self.0.iter().copied()
    }

    pub fn filter(&self, keep: impl Fn(&'a ProbeResult) -> bool) -> Self {
        self.filter_by(&keep)
    }

    // One copy of the loop, rather than one for each closure, keeps the binary small.
    fn filter_by(&self, keep: &dyn Fn(&'a ProbeResult) -> bool) -> Self {
        self.iter().filter(|probe| keep(probe)).collect()
    }

    pub fn of(&self, kinds: &[ProbeKind]) -> Self {
        self.filter(|probe| kinds.contains(&probe.id.kind))
    }

    pub fn from(&self, vantage: Vantage) -> Self {
        self.filter(|probe| probe.id.vantage == vantage)
    }

    pub fn family(&self, family: Family) -> Self {
        self.filter(|probe| probe.id.family == Some(family))
    }

    pub fn over(&self, protocol: Protocol) -> Self {
        self.filter(|probe| probe.id.protocol == protocol)
    }

    pub fn to(&self, address: IpAddr) -> Self {
        self.filter(|probe| probe.ip() == Some(address))
    }

    pub fn on_node(&self, node: &str) -> Self {
        self.filter(|probe| probe.id.node.as_deref() == Some(node))
    }

    /// Those that lost at least one try.
    pub fn failing(&self) -> Self {
        self.filter(|probe| !probe.passed())
    }

    /// The mesh's echoes that have been much slower than usual for a while.
    pub fn slow(&self) -> Self {
        self.filter(|probe| probe.slowness().is_some())
    }

    /// Those that lost every try.
    pub fn dead(&self) -> Self {
        self.filter(ProbeResult::all_failed)
    }

    /// Those that lost every try with no sign that one arrived.
    pub fn silent(&self) -> Self {
        self.filter(ProbeResult::silent)
    }

    /// Those that lost at least one try on the way.
    pub fn losing(&self) -> Self {
        self.filter(|probe| probe.reason().is_some_and(Reason::is_silence))
    }

    /// Those of which some try arrived, whatever the answer.
    pub fn reached(&self) -> Self {
        self.filter(|probe| !probe.silent())
    }

    /// Without the answers that are older than every silence among these, and so say nothing against it.
    pub fn since_the_silence_began(&self) -> Self {
        let began = self.silent().iter().filter_map(|probe| probe.failing_since.max(probe.last_passed)).min();
        self.filter(|probe| probe.silent() || Some(probe.at) >= began)
    }

    pub fn because(&self, reasons: &[Reason]) -> Self {
        self.filter(|probe| probe.reason().is_some_and(|reason| reasons.contains(&reason)))
    }

    pub fn and(&self, others: &Self) -> Self {
        self.iter().chain(others.without(self).iter()).collect()
    }

    pub fn without(&self, others: &Self) -> Self {
        self.filter(|probe| !others.contains(probe))
    }

    pub fn contains(&self, probe: &ProbeResult) -> bool {
        self.iter().any(|own| std::ptr::eq(own, probe))
    }

    pub fn any(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn none(&self) -> bool {
        self.0.is_empty()
    }

    pub fn first(&self) -> Option<&'a ProbeResult> {
        self.0.first().copied()
    }

    /// False for no probes at all, as are the other `all_` questions.
    pub fn all(&self, holds: impl Fn(&'a ProbeResult) -> bool) -> bool {
        self.any() && self.iter().all(holds)
    }

    pub fn all_passed(&self) -> bool {
        self.all(ProbeResult::passed)
    }

    pub fn all_dead(&self) -> bool {
        self.all(ProbeResult::all_failed)
    }

    pub fn all_silent(&self) -> bool {
        self.all(ProbeResult::silent)
    }

    /// Whether some try of some probe passed.
    pub fn any_passed(&self) -> bool {
        self.iter().any(|probe| !probe.all_failed())
    }

    pub fn ever_passed(&self) -> bool {
        self.iter().any(|probe| probe.ever_passed)
    }

    pub fn addresses(&self) -> BTreeSet<IpAddr> {
        self.iter().filter_map(ProbeResult::ip).collect()
    }

    pub fn nodes(&self) -> BTreeSet<&'a str> {
        self.iter().filter_map(|probe| probe.id.node.as_deref()).collect()
    }

    /// The family, if they all share one.
    pub fn sole_family(&self) -> Option<Family> {
        let family = self.first()?.id.family;
        family.filter(|_| self.all(|probe| probe.id.family == family))
    }
}
