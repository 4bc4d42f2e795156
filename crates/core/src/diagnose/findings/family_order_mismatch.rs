//! The node, its pods and Services disagree on which family comes first.

use super::prelude::*;
use super::shared::addressing::families;

pub static FINDING: Definition = Definition {
    rank: Rank::Risk,
    checks: &[Check::Dualstack],
    reads: &[Source::Node, Source::Pods],
    raise,
    affects: Affects::Nothing,
    ..Definition::named("family-order-mismatch")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let (Some(api), Some(node)) = (view.cluster.api.service, view.own_node()) else { return Vec::new() };
    let first = Family::of(api.ip());
    let disagrees = |addresses: &[IpAddr]| {
        families(addresses.iter().copied()).len() == 2 && addresses.first().is_some_and(|ip| Family::of(*ip) != first)
    };
    let mut dual_pods = view.live_pods().filter(|pod| pod.addresses.len() > 1).peekable();
    let example = dual_pods.peek().copied();
    // Kubelet reorders pods' addresses one by one, so a few in the old order mean nothing.
    let pod = example.filter(|_| dual_pods.all(|pod| disagrees(&pod.addresses)));
    if view.expected_families().len() < 2 || (!disagrees(&node.addresses) && pod.is_none()) {
        return Vec::new();
    }
    let suspicion = Suspicion::warning(format!("Services put {first} first, but this node or its pods do not."))
        .fact(format!("the kubernetes Service is {}", api.ip()))
        .fact(format!("the Node's addresses are {}", list(&node.addresses, 4)))
        .facts(pod.map(|pod| format!("pod {} has {}", pod.name, list(&pod.addresses, 2))))
        .next_steps([
            step("See which address the node puts first.")
                .command(format!("kubectl get node {} -o wide", shell_word(&view.node))),
            step(format!("Put the {first} address first in kubelet's --node-ip, and restart kubelet.")),
        ]);
    vec![suspicion]
}
