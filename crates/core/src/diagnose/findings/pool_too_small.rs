//! The node accepts more pods than it has addresses for.

use super::prelude::*;
use super::shared::ipams;
use super::shared::supplies::{Supply, supplies};
use crate::analysis::ipam::Basis;

pub static FINDING: Definition = Definition {
    rank: Rank::Risk,
    checks: &[Check::Pool],
    reads: &[Source::CniConfig, Source::Leases, Source::IpamRecords, Source::Links, Source::Node],
    raise,
    affects: Affects::Nothing,
    ..Definition::named("pool-too-small")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let Some(most_pods) = view.own_node().and_then(|node| node.max_pods) else { return Vec::new() };
    let suspicion = |supply: &Supply| {
        let holder = match supply.pool.map(|pool| &pool.basis) {
            Some(Basis::Calico(_) | Basis::Aws(_)) => "it can get".to_owned(),
            _ => format!("{} has", supply.subject),
        };
        let summary =
            format!("This node accepts {most_pods} pods, but {holder} only {} {}.", supply.capacity, supply.unit);
        let steps = supply.pool.and_then(|pool| ipams::next_steps(view, pool)).unwrap_or_else(|| {
            vec![
                step("Read the node's PodCIDRs and its capacity of pods.")
                    .command(format!("kubectl describe node {}", shell_word(&view.node))),
                step(format!(
                    "Set kubelet's maxPods to {} or less, or give the node a larger pod CIDR.",
                    supply.capacity
                )),
            ]
        });
        supply
            .describe(view, Suspicion::warning(summary))
            .fact(format!("the Node allows {most_pods} pods, so the scheduler will place more than can start"))
            .next_steps(steps)
    };
    let is_too_small = |supply: &&Supply| {
        supply.serves_pods
            && supply.capacity < most_pods
            && supply.pool.is_none_or(|pool| ipams::is_ceiling(view, pool))
    };
    supplies(view).iter().filter(is_too_small).map(suspicion).collect()
}
