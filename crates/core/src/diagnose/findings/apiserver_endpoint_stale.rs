//! The `kubernetes` Service lists an address that no machine of the cluster has.

use super::prelude::*;
use super::shared::api_servers::{RESTART, compare_with_nodes, node_of, servers};

pub static FINDING: Definition = Definition {
    rank: Rank::BetweenNodes,
    scope: Scope::Cluster,
    checks: &[Check::Service],
    hold: RESTART,
    explains: &[&apiserver_unreachable::FINDING],
    raise,
    ..Definition::named("apiserver-endpoint-stale")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    Vec::from_iter(suspicion(view))
}

fn suspicion<'a>(view: &View<'a>) -> Option<Suspicion<'a>> {
    let answering = servers(view).over(Protocol::Https).filter(ProbeResult::passed).addresses();
    // Where the servers that work are no Nodes, as in a managed cluster, being none says nothing of the others.
    let nodes: BTreeSet<&str> = answering.iter().map(|ip| node_of(view, *ip)).collect::<Option<_>>()?;
    let is_stale = |ip: &IpAddr| {
        let probes = view.probes.of(&[ApiEndpoint]).to(*ip).over(Protocol::Tcp);
        // A machine that is there and keeps silent may be a server whose firewall stops this node alone.
        let is_there = view.host.routing.neighbours.contains_key(ip)
            && (probes.iter().any(|probe| probe.last_passed.is_some()) || probes.because(&[Reason::Refused]).none());
        let is_nobodys = view.cluster.owners.nodes.get(ip) == Some(&None) && node_of(view, *ip).is_none();
        probes.all_silent() && is_nobodys && !is_there && !view.routes_to_itself(*ip)
    };
    let stale: BTreeSet<IpAddr> = servers(view).addresses().into_iter().filter(is_stale).collect();
    let first = *stale.first().filter(|_| !nodes.is_empty())?;
    let lost = view.probes.of(&[ApiEndpoint]).failing().filter(|it| it.ip().is_some_and(|ip| stale.contains(&ip)));
    let summary = format!(
        "The kubernetes Service lists {}, which no Node has and where no API server answers, so {} in {} new connections to the API fail.",
        list(&stale, 3),
        stale.len(),
        view.cluster.api.servers.len()
    );
    let suspicion = Suspicion::warning(summary)
        .facts(view.quote(&lost))
        .fact(format!("the API servers that answer are Nodes: {}", list(nodes, 3)))
        .fact("a removed server's lease fits, as does a running server with a wrong --advertise-address")
        .next_steps([
            compare_with_nodes(),
            step(format!("See whether a running API server advertises {first}.")).command(
                "kubectl -n kube-system get pods -l component=kube-apiserver -o yaml | grep advertise-address",
            ),
            step("If none does, and no machine has the address, remove its lease as the runbook shows.")
                .runbook(FINDING.id),
        ])
        .breaks(stale.iter().map(|ip| Hop::Backend(*ip).drops(Flows::ALL)))
        .shown_by(lost);
    Some(suspicion)
}
