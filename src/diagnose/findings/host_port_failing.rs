//! A pod's host port fails on the node's address, while the pod answers on its own.

use super::prelude::*;

pub static FINDING: Definition = Definition {
    checks: &[Check::Service],
    // A pod that is being stopped loses its mapping before the API says so.
    hold: Duration::from_secs(3),
    reads: &[Source::Pods, Source::Node, Source::Links, Source::RecentPast],
    raise,
    ..named!("host-port-failing")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let suspicion = |family: Family| {
        let probes = view.probes.family(family);
        let behind = |front: &ProbeResult| {
            let backs = probes.of(&[ContainerPort]).filter(|back| back.id.name == front.id.name);
            backs.filter(|back| back.passed() && Some(back.at) >= front.failing_since)
        };
        let failing = probes.of(&[HostPort]).dead().filter(|front| behind(front).any());
        let first = failing.first()?;
        let port = first.id.address?.port();
        let summary = in_family(family, |ip| {
            format!("A host port of this node does not lead to its pod over {ip}, though the pod answers.")
        });
        // One pod's port is its owner's trouble, and must not page whoever runs the node.
        let suspicion = Suspicion::warning(summary)
            .family(family)
            .fact(format!("failing: {}", list(failing.iter().map(|front| &front.id.name), 4)))
            .facts(view.quote(&failing).into_iter().take(2))
            .facts(view.quote(&behind(first)))
            .fact(if failing.iter().any(|front| front.last_passed.is_some()) {
                "it worked before; portmap writes its rules once, and a firewall reload takes them away"
            } else {
                "it has not been seen to work; a firewall reload fits, and so does a CNI config without portmap"
            })
            .next_step(format!(
                "on the node, {{ iptables-save; ip6tables-save; nft list ruleset; }} | grep -w {port}; there should be a DNAT rule"
            ))
            .shown_by(failing);
        Some(suspicion)
    };
    Family::ALL.into_iter().filter_map(suspicion).collect()
}
