//! Cluster names resolve, and outside names do not.

use super::prelude::*;
use super::shared::dns::{dns_pods, same_way};

pub static FINDING: Definition = Definition {
    rank: Rank::Outside,
    scope: Scope::Cluster,
    checks: &[Check::Dns],
    explains: &[&target_failing::FINDING],
    shows_in_a_pod: true,
    raise,
    affects: Affects::OutsideNames,
    extent: Extent::Total,
    ..Definition::named("dns-upstream-failing")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let configured = !view.settings.external_names.is_empty();
    let cluster_names_resolve =
        |probe: &ProbeResult| same_way(view, probe).of(&[DnsService, DnsNameserver]).over(Protocol::Udp).any_passed();
    // In an air-gapped cluster outside names never resolved, and nobody misses them.
    let failing = view
        .probes
        .of(&[DnsUpstream])
        .dead()
        .filter(|probe| (configured || probe.ever_passed) && cluster_names_resolve(probe));
    if failing.none() {
        return Vec::new();
    }
    let summary = if configured {
        format!("Cluster names resolve, but {} does not.", list(failing.iter().map(|probe| &probe.id.name), 3))
    } else {
        "Cluster names resolve, but outside names have stopped resolving.".to_owned()
    };
    let suspicion = Suspicion::critical_if(configured, summary)
        .facts(view.quote(&failing))
        .next_steps([
            step("Read the DNS pods' log.").command(format!("kubectl logs {} --tail 20", dns_pods(view))),
            step("Check the servers that the forward plugin uses, normally those in the nodes' /etc/resolv.conf."),
        ])
        .shown_by(failing)
        .suspects([Hop::Upstream.spoils(Flows::ALL)]);
    vec![suspicion]
}
