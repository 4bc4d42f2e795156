//! The CNI needs a pod CIDR, and the Node has none.

use super::prelude::*;
use super::shared::addressing::REWRITE;
use crate::model::RangeSource;

pub static FINDING: Definition = Definition {
    rank: Rank::Addressing,
    checks: &[Check::Pool],
    hold: REWRITE,
    causes: &[&cni_not_ready::FINDING, &canary_missing::FINDING],
    reads: &[Source::Node, Source::CniConfig],
    raise,
    affects: Affects::Nothing,
    ..Definition::named("pod-cidr-missing")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let lacks_cidr = view.own_node().is_some_and(|node| node.pod_cidrs.is_empty());
    let needs_cidr = view.host_local().is_some_and(|host_local| host_local.source == RangeSource::PodCidr);
    let file = match view.cni.config.get() {
        Some(CniConfig::Active(network)) if needs_cidr => &network.file,
        // flannel writes its subnet file only once the Node has a pod CIDR.
        Some(CniConfig::Invalid { file, reason }) if reason.contains("subnet.env") => file,
        _ => return Vec::new(),
    };
    let suspicion = Suspicion::critical("This node has no pod CIDR, so its CNI has no addresses to give.")
        .fact("the Node's spec.podCIDRs is empty")
        .fact(format!("{file} takes its ranges from it"))
        .next_steps([
            step("See whether the cluster has run out of pod CIDRs.")
                .command("kubectl get events -A --field-selector reason=CIDRNotAvailable"),
            step("Check that kube-controller-manager has --allocate-node-cidrs, and a --cluster-cidr with room left."),
        ]);
    if lacks_cidr { vec![suspicion] } else { Vec::new() }
}
