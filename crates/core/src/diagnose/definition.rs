//! What a finding is, whatever the snapshot: its id, its place in the graph of causes, and how it is raised.

use std::time::Duration;

use super::firewall::SummaryEdit;
use super::source::Source;
use super::stops::Takes;
use super::suspicion::Suspicion;
use super::view::View;
use crate::model::{Break, Check, Effect, Finding, Reachability, Scope, Snapshot};

pub struct Definition {
    pub id: &'static str,
    pub(super) rank: Rank,
    pub scope: Scope,
    pub ownership: Ownership,
    pub peers: PeerRole,
    /// The checks that it always affects; the probes that it explains add theirs.
    pub checks: &'static [Check],
    /// How long it must last before it opens.
    pub hold: Duration,
    /// It judges by a rate over recent rounds rather than by the latest one.
    pub is_rate: bool,
    pub(crate) affects: Affects,
    pub(crate) extent: Extent,
    /// It needs nothing of the node, so `nodenet check` raises it inside a pod too.
    pub(super) shows_in_a_pod: bool,
    /// The findings that can be its symptoms, where its breaks lie on their probes' paths. So can theirs.
    pub(super) explains: &'static [&'static Definition],
    /// The same kind of edge from the other end, so that a new symptom needs no change to its causes.
    pub(super) explained_by: &'static [&'static Definition],
    /// The findings that rest on no probe and follow directly from it.
    pub(super) causes: &'static [&'static Definition],
    /// While one of these cannot be read, it stays open as unverifiable. Its sysctls and probes need no mention.
    pub(super) reads: &'static [Source],
    /// The places of loss that `View::stops` gives it.
    pub(super) takes: Takes,
    /// For a finding that rests on probes alone: the inspector traces them, and a rule that it finds edits the summary.
    /// Where a finding has evidence of its own, a rule that then drops a probe is one more symptom.
    pub(super) traced: Option<SummaryEdit>,
    /// Its advice is to search the firewall, which the inspector could do.
    pub(super) blames_the_firewall: bool,
    pub(super) raise: for<'a> fn(&View<'a>) -> Vec<Suspicion<'a>>,
}

/// Which of two findings leads the report when they are as severe and neither can cause the other: the one nearer the
/// top of this list, and within a rank the one whose id sorts first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    /// The kernel's own switches and tables.
    Kernel,
    /// The addresses and ranges of the node and its pods.
    Addressing,
    /// How packets cross this node.
    Routing,
    BetweenNodes,
    /// The Service proxy, the node's DNS cache and the API.
    Services,
    /// Running pods are unharmed.
    NewPods,
    ClusterDns,
    /// A share of the packets.
    Loss,
    /// Names and addresses outside the cluster.
    Outside,
    /// A feature that few workloads use.
    SomeWorkloads,
    /// Nothing need fail yet.
    Risk,
    /// nodenet cannot see all that it should.
    Blindness,
    /// It says what fails, and not why.
    Symptom,
}

/// Whether its evidence lies on this node alone. Only then may it set the Node's condition.
#[derive(Clone, Copy)]
pub enum Ownership {
    /// It may be a peer's fault, the network's or the cluster's.
    Unsure,
    ThisNodes,
    ThisNodesIf(fn(&Snapshot, &Finding) -> bool),
}

/// What it has to do with traffic between nodes. `correlate` joins several nodes' findings by this.
#[derive(Clone, Copy)]
pub enum PeerRole {
    /// Nothing, beyond what its breaks surely drop and the symptoms that it hides.
    None,
    /// It tells how other nodes answer the mesh's probes, and not why.
    Sees(Reachability),
    /// It is also what this node would find if the node that is its subject answered so.
    SuffersFrom(Reachability),
    /// Other nodes find this node so. Its breaks, where it has any, tell more exactly.
    Causes(Reachability),
}

/// Which connections it harms while it marks no hop as broken or suspect. `why` goes by this.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Affects {
    /// Lookups, if DNS is its only check. Otherwise none while it is a warning, and possibly any once it is critical.
    Breaks,
    /// None, whatever its breaks and its severity.
    Nothing,
    OutsideNames,
    /// Those that this node's Service rules translate.
    Services,
    ApiServer,
    /// Those from elsewhere to this node's pods.
    Ingress,
    /// Those from this node's pods to the outside.
    Egress,
    Everything,
}

/// What it does to a connection that meets it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Extent {
    /// The connection fails if the finding is critical.
    BySeverity,
    /// The same, but one that opens may still suffer.
    Partial,
    /// The connection fails even where the finding is a warning for the node, as when one peer of many is lost.
    Total,
    /// The connection opens, and is slow, however severe the finding is.
    Delay,
}

impl Definition {
    /// A definition to start from. Its runbook is `docs/runbooks/ID.md`.
    pub(super) const fn named(id: &'static str) -> Self {
        Self {
            id,
            rank: Rank::SomeWorkloads,
            scope: Scope::Node,
            ownership: Ownership::Unsure,
            peers: PeerRole::None,
            checks: &[],
            // Long enough for a second look, which weeds out a fault that began or ended in mid-round.
            hold: Duration::from_secs(1),
            is_rate: false,
            affects: Affects::Breaks,
            extent: Extent::BySeverity,
            shows_in_a_pod: false,
            explains: &[],
            explained_by: &[],
            causes: &[],
            reads: &[],
            takes: Takes::Nothing,
            traced: None,
            blames_the_firewall: false,
            raise: |_| Vec::new(),
        }
    }

    /// Whether, with these breaks, it tells of packets that are late or partly lost, and not of an outage.
    pub(super) fn is_partial(&self, breaks: &[Break]) -> bool {
        self.is_rate || breaks.iter().any(|broken| broken.effect == Effect::DropsSome || broken.effect.delays())
    }
}

impl PartialEq for Definition {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}
