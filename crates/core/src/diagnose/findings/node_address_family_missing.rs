//! The Node has two pod CIDRs, and addresses of one family.

use super::prelude::*;
use super::shared::addressing::{cidr_families, families};

pub static FINDING: Definition = Definition {
    rank: Rank::Risk,
    checks: &[Check::Dualstack],
    reads: &[Source::Node],
    raise,
    affects: Affects::Nothing,
    ..Definition::named("node-address-family-missing")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let wanted = cidr_families(view);
    let Some(node) = view.own_node().filter(|node| !node.addresses.is_empty() && wanted.len() == 2) else {
        return Vec::new();
    };
    let suspicion = |family: &Family| {
        Suspicion::warning(format!("This node has an {family} pod CIDR, but no {family} address of its own."))
            .family(*family)
            .fact(format!("the Node's addresses are {}", list(&node.addresses, 4)))
            .fact(format!("its pod CIDRs are {}", list(&node.pod_cidrs, 2)))
            .next_steps([
                step("See which addresses the node has.").command("ip -brief address"),
                step("If it has both families, give kubelet both addresses in --node-ip, and restart kubelet."),
            ])
    };
    wanted.difference(&families(node.addresses.iter().chain(&node.outer_addresses).copied())).map(suspicion).collect()
}
