//! The node accepts more pods than it has addresses for.

use super::prelude::*;
use super::shared::supplies::{Supply, supplies};

pub static FINDING: Definition = Definition {
    checks: &[Check::Pool],
    reads: &[Source::CniConfig, Source::Leases, Source::Links, Source::Node],
    raise,
    ..named!("pool-too-small")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let Some(most_pods) = view.own_node().and_then(|node| node.max_pods) else { return Vec::new() };
    let suspicion = |supply: &Supply| {
        let summary = format!(
            "This node accepts {most_pods} pods, but {} has only {} {}.",
            supply.subject, supply.capacity, supply.unit
        );
        supply
            .describe(view, Suspicion::warning(summary))
            .fact(format!("the Node allows {most_pods} pods, so the scheduler will place more than can start"))
            .next_step(format!(
                "kubectl describe node {}, for its PodCIDRs and its capacity of pods; then set kubelet's maxPods to {} or less, or give the node a larger pod CIDR",
                view.node, supply.capacity
            ))
    };
    supplies(view).iter().filter(|supply| supply.serves_pods && supply.capacity < most_pods).map(suspicion).collect()
}
