//! The cluster has a family for which this node has no pod CIDR.

use super::prelude::*;
use super::shared::addressing::{cidr_families, stranded};

pub static FINDING: Definition = Definition {
    rank: Rank::Addressing,
    checks: &[Check::Dualstack],
    explains: &[&forward_blocked::FINDING],
    causes: &[&pod_address_family_missing::FINDING],
    reads: &[Source::Node, Source::ServiceRanges],
    raise,
    ..Definition::named("pod-cidr-family-missing")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let present = cidr_families(view);
    if present.is_empty() || view.ipam_ignores_pod_cidr() {
        return Vec::new();
    }
    let suspicion = |family: &Family| {
        Suspicion::warning(format!("The cluster has {family} Services, but this node has no {family} pod CIDR."))
            .family(*family)
            .critical_when(Escalation::Felt)
            .breaks(stranded(view, *family))
            .fact(format!("the Node's pod CIDRs are {}", list(view.pod_cidrs(), 2)))
            .fact(format!("the cluster's Services use {}", list(view.service_families(), 2)))
            .next_steps([
                step("Check that kube-controller-manager's --cluster-cidr has both families."),
                step("Once it has, drain the node, since a Node's pod CIDRs cannot change.")
                    .command(format!("kubectl drain {} --ignore-daemonsets", shell_word(&view.node))),
                step("Delete the Node, and let it register again.")
                    .command(format!("kubectl delete node {}", shell_word(&view.node))),
            ])
    };
    view.service_families().difference(&present).map(suspicion).collect()
}
