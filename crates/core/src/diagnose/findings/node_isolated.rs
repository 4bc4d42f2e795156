//! No other machine answers.

use super::prelude::*;

pub static FINDING: Definition = Definition {
    rank: Rank::Routing,
    peers: PeerRole::Sees(Reachability::Lost),
    checks: &[Check::Service],
    explains: &[
        &service_route_missing::FINDING,
        &forward_blocked::FINDING,
        &mtu_blackhole::FINDING,
        &apiserver_unreachable::FINDING,
        &pod_route_missing::FINDING,
    ],
    causes: &[&ipv6_default_route_lost::FINDING],
    traced: Some(SummaryEdit::Added),
    takes: Takes::ByHop(takes),
    raise,
    ..Definition::named("node-isolated")
};

/// The way to several machines, on every port.
fn takes(view: &View, stop: &Stop) -> bool {
    let api_servers = stop.probes.of(&[ApiEndpoint]).from(Vantage::Host).over(Protocol::Tcp);
    let steps = stop.probes.iter().flat_map(|probe| view.paths(probe)).flat_map(|path| &path.steps);
    matches!(stop.hop, Hop::Uplink | Hop::Host)
        && stop.flows.port.is_none()
        && (stop.loses_peers_from(Vantage::Host) || api_servers.any())
        && steps.filter_map(|step| step.hop.machine()).collect::<BTreeSet<_>>().len() > 1
}

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let dead_uplink = view.uplinks().find(|link| !link.up || !link.carrier);
    let suspicion = |family: Family| {
        // One silent machine may be the one that is down, unless this node's own link shows otherwise.
        let is_ours = |stop: &&Stop| {
            stop.family == family
                && (stop.is_taken_by(&FINDING) || (dead_uplink.is_some() && stop.could_be(&Hop::Uplink)))
        };
        let stop = view.all_stops().iter().find(is_ours)?;
        let over = stop.over();
        let summary = in_family(family, |ip| match stop.flows.vantage {
            Some(Vantage::Host) => {
                format!("This node's own {ip} traffic{over} reaches no other machine, though its pods' does.")
            }
            _ if over.is_empty() => format!("This node is cut off: no other machine answers over {ip}."),
            _ => format!("This node is cut off{over}: no other machine answers such {ip} packets."),
        });
        let link = dead_uplink.or(view.uplinks().next()).map(|link| format!(" {}", shell_word(&link.name)));
        let state = |link: &Link| {
            let text = format!("{} {}", link.name, if link.up { "has no carrier" } else { "is down" });
            Fact::about(Setting::Link(link.name.clone()), text)
        };
        let suspicion = Suspicion::critical(summary)
            .family(family)
            .facts(dead_uplink.map(state))
            .facts(view.quote(&stop.probes))
            .facts(view.ipvs_link().filter(|_| dead_uplink.is_none()).map(|_| {
                "under IPVS, a Service with this node's address as its external IP fits too; the other nodes would say so"
            }))
            .next_steps([
                step("Look at the uplink and its neighbours.")
                    .command(format!("ip addr show{}; ip neigh", link.unwrap_or_default())),
                step("No carrier points to the cable or the switch port, and FAILED neighbours to the switch or the VLAN."),
                step("If the neighbours answer, check the node's firewall and its security group."),
            ])
            .shown_by(stop.probes.clone())
            .extends_to(view.missing_routes(family))
            .hurts_peers();
        Some(if dead_uplink.is_some() {
            suspicion.breaks([Hop::Uplink.drops(family)])
        } else {
            suspicion.lost_at([stop])
        })
    };
    Family::ALL.into_iter().filter_map(suspicion).collect()
}
