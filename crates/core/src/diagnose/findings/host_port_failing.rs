//! A pod's host port fails on the node's address, while the pod answers on its own.

use super::prelude::*;
use crate::analysis::tenants;

pub static FINDING: Definition = Definition {
    rank: Rank::SomeWorkloads,
    checks: &[Check::Service],
    // A pod that is being stopped loses its mapping before the API says so.
    hold: Duration::from_secs(3),
    reads: &[Source::Pods, Source::Node, Source::Links, Source::RecentPast],
    traced: Some(SummaryEdit::Added),
    raise,
    affects: Affects::Nothing,
    ..Definition::named("host-port-failing")
};

/// The probes that show the pod answering on its own address since its host port failed.
fn behind<'a>(view: &View<'a>, front: &ProbeResult) -> Probes<'a> {
    let is_its = |back: &ProbeResult| (&back.id.name, back.id.family) == (&front.id.name, front.id.family);
    view.probes
        .of(&[ContainerPort])
        .filter(|back| is_its(back) && back.passed() && Some(back.at) >= front.failing_since)
}

fn failing_ports<'a>(view: &View<'a>) -> Probes<'a> {
    view.probes.of(&[HostPort]).dead().filter(|front| behind(view, front).any())
}

pub(crate) fn unreached_pods<'a>(view: &View<'a>) -> Vec<&'a str> {
    let failing = failing_ports(view);
    let is_its = |pod: &Pod, front: &ProbeResult| {
        front.id.address.is_some_and(|address| front.id.name == pod.host_port_name(address.port()))
    };
    let unreached = view.snapshot.live_pods().filter(|pod| failing.iter().any(|front| is_its(pod, front)));
    unreached.map(|pod| &*pod.name).collect()
}

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    // A pod chooses which connections it takes, and may ask for a host port where the platform offers none.
    if !tenants::is_beyond_one_tenant(view, &unreached_pods(view)) {
        return Vec::new();
    }
    let suspicion = |family: Family| {
        let failing = failing_ports(view).family(family);
        let first = failing.first()?;
        let port = first.id.address?.port();
        let summary = in_family(family, |ip| {
            format!("A host port of this node does not lead to its pod over {ip}, though the pod answers.")
        });
        let suspicion = Suspicion::warning(summary)
            .family(family)
            .fact(format!("failing: {}", list(failing.iter().map(|front| &front.id.name), 4)))
            .facts(view.quote(&failing).into_iter().take(2))
            .facts(view.quote(&behind(view, first)))
            .fact(if failing.iter().any(|front| front.last_passed.is_some()) {
                "it worked before; portmap writes its rules once, and a firewall reload takes them away"
            } else {
                "it has not been seen to work; a firewall reload fits, and so does a CNI config without portmap"
            })
            .next_steps([step("On the node, look for the port's DNAT rule.")
                .command(format!("{{ iptables-save; ip6tables-save; nft list ruleset; }} | grep -w {port}"))])
            .shown_by(failing);
        Some(suspicion)
    };
    Family::ALL.into_iter().filter_map(suspicion).collect()
}
