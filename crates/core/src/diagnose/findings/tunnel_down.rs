//! The tunnel that carries pods' traffic to other nodes is down, or gone.

use super::prelude::*;
use super::shared::peers::to_remote_pods;
use crate::analysis::tunnels;

pub static FINDING: Definition = Definition {
    rank: Rank::BetweenNodes,
    peers: PeerRole::Causes(Reachability::PodsLost),
    ownership: Ownership::ThisNodes,
    checks: &[Check::Peers],
    explains: &[&forward_blocked::FINDING, &pod_route_missing::FINDING],
    explained_by: &[&node_isolated::FINDING],
    reads: &[Source::Links, Source::Routes],
    raise,
    ..Definition::named("tunnel-down")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let suspicion = |family: Family| {
        let name = tunnels::for_pods(view, family)?;
        let (state, described) = match view.link(name) {
            Some(link) if !link.up => ("down", tunnels::describe(link)),
            None if view.host.links.get().is_some() => ("gone", name.to_owned()),
            _ => return None,
        };
        // Its routes went with it. Where there are others, the tunnel is no longer the way.
        let is_unrouted = |probe: &ProbeResult| match view.route_of(probe) {
            Some(RouteLookup::Found(route)) => route.destination.prefix() == 0,
            lookup => lookup.is_some(),
        };
        let unrouted = to_remote_pods(view, family).filter(is_unrouted);
        let lost = unrouted.of(&[Peer, DnsReplica]).silent();
        let summary = in_family(family, |ip| {
            format!("This node cannot reach other nodes' pods over {ip}: its tunnel to them is {state}.")
        });
        let suspicion = Suspicion::critical(summary)
            .family(family)
            .fact(Fact::about(Setting::Link(name.into()), format!("{described} is {state}")))
            .fact(format!("{} has lost its route with it", lost.first()?.ip()?))
            .facts(view.quote(&lost))
            .next_steps([
                step("Look at the node's links.").command("ip -brief link"),
                steps::read_cni_log(view),
                step("Restart what makes the tunnel and its routes: that pod, or a service of the node."),
            ])
            .breaks([Hop::PodNetwork.drops(family)])
            .extends_to(unrouted.addresses().into_iter().map(|ip| Hop::Route(ip).drops(family)))
            .shown_by(lost);
        Some(suspicion.hurts_peers())
    };
    Family::ALL.into_iter().filter_map(suspicion).collect()
}
