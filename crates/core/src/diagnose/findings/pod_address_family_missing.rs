//! The node is dual-stack, and its pods are not.

use super::prelude::*;
use super::shared::addressing::{cidr_families, families, stranded};
use crate::analysis::tenants;
use crate::model::RangeSet;

pub static FINDING: Definition = Definition {
    rank: Rank::Addressing,
    checks: &[Check::Dualstack],
    explains: &[&forward_blocked::FINDING],
    reads: &[Source::Node, Source::CniConfig, Source::Pods],
    raise,
    ..Definition::named("pod-address-family-missing")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let wanted = if view.ipam_ignores_pod_cidr() { view.service_families() } else { cidr_families(view) };
    let configured: BTreeSet<Family> = view.range_sets().iter().filter_map(RangeSet::family).collect();
    let suspicion = |family: &Family| {
        let lacks =
            |addresses: &[IpAddr]| !addresses.is_empty() && !families(addresses.iter().copied()).contains(family);
        let pods: Vec<&str> = view
            .live_pods()
            .filter(|pod| !pod.terminating && lacks(&pod.addresses))
            .map(|pod| pod.name.as_str())
            .collect();
        let config = view.network().filter(|_| !configured.is_empty() && !configured.contains(family));
        let canary = view.canary.pod().filter(|canary| lacks(&canary.addresses));
        // Some CNIs let a pod's annotations choose its families.
        let is_the_nodes = config.is_some() || canary.is_some() || tenants::is_beyond_one_tenant(view, &pods);
        let facts: Vec<String> = [
            config.map(|network| format!("{} has no {family} range", network.file)),
            (!pods.is_empty()).then(|| format!("pods with no {family} address: {}", list(&pods, 5))),
            canary.map(|canary| format!("the canary has only {}", list(&canary.addresses, 2))),
        ]
        .into_iter()
        .flatten()
        .collect();
        let steps = match config {
            Some(network) => [
                step("Read the CNI config.").command(format!("cat {}", shell_word(&network.file))),
                step(format!("If it has no {family} range, add the Node's, and recreate the pods on this node.")),
            ],
            None => [step(format!("Check that the CNI hands out {family} addresses.")), step("Recreate those pods.")],
        };
        is_the_nodes.then(|| {
            Suspicion::warning(format!("This node is dual-stack, but pods here get no {family} address."))
                .critical_when(Escalation::Felt)
                .breaks(stranded(view, *family))
                .family(*family)
                .facts(facts)
                .next_steps(steps)
        })
    };
    wanted.iter().filter(|_| wanted.len() == 2).filter_map(suspicion).collect()
}
