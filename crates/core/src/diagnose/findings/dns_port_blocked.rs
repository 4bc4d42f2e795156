//! DNS's port is blocked on a way that otherwise works.

use super::prelude::*;
use super::shared::cluster_ips::is_at_the_translation;
use super::shared::dns::{may_be_overloaded, same_way};

pub static FINDING: Definition = Definition {
    rank: Rank::ClusterDns,
    peers: PeerRole::SuffersFrom(Reachability::PodsLost),
    checks: &[Check::Dns],
    explains: &[&dns_replica_failing::FINDING],
    traced: Some(SummaryEdit::Added),
    blames_the_firewall: true,
    takes: Takes::ByProbes(takes),
    raise,
    ..Definition::named("dns-port-blocked")
};

fn takes(view: &View, stop: &Stop) -> bool {
    let probes = &stop.probes;
    let only_dns = probes.all(|probe| matches!(probe.id.kind, DnsService | DnsReplica | DnsNameserver));
    let is_narrowed = stop.flows.port.is_some() || stop.flows.transport.is_some();
    let only_from_pods = probes.all(|probe| probe.id.vantage == Vantage::Pod) && probes.of(&[DnsReplica]).none();
    // A port that accepts connections is not blocked, though the server behind it may be stalled.
    let is_stalled = matches!(stop.hop, Hop::Backend(_)) && probes.all(|probe| !probe.silent());
    let is_anothers = || dns_host_unreachable::takes(view, stop) || is_at_the_translation(view, stop);
    only_dns && (is_narrowed || only_from_pods) && !is_stalled && !is_anothers()
}

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let suspicion = |family: Family| {
        // A replica that is leaving, or a server that is not there at all, is silent on port 53 too.
        let is_sure = |stop: &&Stop| {
            stop.probes.iter().all(|probe| probe.id.kind != DnsReplica || view.may_blame(probe))
                && !stop.probes.iter().any(|probe| may_be_overloaded(view, probe))
                && stop
                    .probes
                    .iter()
                    .any(|probe| view.probes.filter(|other| other.ip() == probe.ip()).without(&stop.probes).any())
        };
        // So is one that is stalled, which still accepts connections there.
        let stalled = view.probes.of(&[DnsReplica]).dead().because(&[Reason::NoReply]).addresses();
        let is_not_stalled = |stop: &&Stop| stop.probes.addresses().is_disjoint(&stalled);
        let stops: Vec<&Stop> = view.stops(&FINDING, family).filter(is_sure).filter(is_not_stalled).collect();
        let blocked = stops.iter().fold(Probes::default(), |all, stop| all.and(&stop.probes));
        let otherwise = same_way(view, blocked.first()?).without(&blocked);
        let protocols: BTreeSet<Protocol> = blocked.iter().map(|probe| probe.id.protocol).collect();
        let over =
            protocols.iter().map(|protocol| protocol.to_string().to_uppercase()).collect::<Vec<_>>().join(" and ");
        let nodes = blocked.nodes();
        let is_elsewhere = |probe: &ProbeResult| blocked.iter().all(|other| other.ip() != probe.ip());
        let others_answer = view.remote().family(family).of(&[DnsReplica]).filter(is_elsewhere).any_passed();
        let node = nodes.first().filter(|node| nodes.len() == 1 && **node != view.node && others_answer);
        let critical = protocols.contains(&Protocol::Udp);
        let effect = if critical { "lookups fail" } else { "large answers are lost" };
        let summary = in_family(family, |ip| {
            format!("Port 53 over {over} is blocked on the way to cluster DNS ({ip}), so {effect}.")
        });
        let suspicion = Suspicion::critical_if(critical, summary)
            .family(family)
            .subject(node.copied().unwrap_or_default())
            .facts(view.quote(&blocked))
            .facts(view.quote(&otherwise))
            .next_steps([
                step("Look for a rule about port 53 in the node's firewall.").command("nft list ruleset"),
                steps::list_policies(),
                step("Check the security groups."),
                step(format!("If one of them drops it, allow port 53 over {over} between nodes and pods.")),
            ])
            .shown_by(blocked)
            .lost_at(stops);
        Some(suspicion)
    };
    Family::ALL.into_iter().filter_map(suspicion).collect()
}
