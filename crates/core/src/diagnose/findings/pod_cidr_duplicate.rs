//! Two Nodes have the same pod CIDR, or one's lies inside the other's.

use super::prelude::*;
use super::shared::peers::known_nodes;
use crate::analysis::claims;
use crate::analysis::claims::Collision;

pub static FINDING: Definition = Definition {
    rank: Rank::Addressing,
    scope: Scope::Cluster,
    checks: &[Check::Pool],
    // A Node's deletion may be heard of a moment after its successor's range.
    hold: Duration::from_secs(3),
    explains: &[&node_isolated::FINDING, &rp_filter_drops::FINDING],
    reads: &[Source::Node, Source::Peers],
    raise,
    ..Definition::named("pod-cidr-duplicate")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    if view.ipam_ignores_pod_cidr() {
        return Vec::new();
    }
    let suspicion = |collision: &Collision| {
        let family = collision.family;
        let others = collision.nodes.iter().filter(|node| node.name != view.node);
        // Whichever of the two the cluster routes the range to, the other's pods get no reply.
        let own = [Hop::Forwarding, Hop::Input].into_iter().filter(|_| collision.involves(&view.node));
        Suspicion::critical_if(collision.nodes.iter().all(|node| node.ready), collision.summary.as_str())
            .critical_when(Escalation::Felt)
            .family(family)
            .subject(collision.subject())
            .facts(collision.evidence.iter().map(String::as_str))
            .next_steps(collision.next_steps(FINDING.id))
            .breaks(others.map(|node| Hop::FarPods(Machine::node(&node.name)).spoils(family)))
            .extends_to(own.map(|hop| hop.has(Effect::DropsAtTimes, family)))
    };
    let mut collisions = claims::of_pod_cidrs(&known_nodes(view));
    collisions.dedup_by_key(|collision| (collision.subject(), collision.family));
    collisions.iter().map(suspicion).collect()
}
