//! A VXLAN link's entry for another node is missing, or differs from what that node publishes.

use super::prelude::*;
use super::shared::peers::{groups, node_named, on_nodes, sole, to_remote_pods};
use crate::analysis::tunnels;
use crate::analysis::tunnels::WrongEntry;

pub static FINDING: Definition = Definition {
    rank: Rank::BetweenNodes,
    peers: PeerRole::Causes(Reachability::PodsLost),
    checks: &[Check::Peers],
    explains: &[&forward_blocked::FINDING, &peer_pods_unreachable::FINDING],
    explained_by: &[&node_isolated::FINDING],
    reads: &[Source::Links, Source::Routes, Source::TunnelEntries],
    raise,
    ..Definition::named("tunnel-entry-wrong")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let in_one_family = |family| {
        let pods = to_remote_pods(view, family);
        let lost = pods.of(&[Peer, DnsReplica]).silent().filter(|probe| view.may_blame(probe));
        match lost.addresses().into_iter().find_map(|address| tunnels::own_end_differs(view, address)) {
            Some(wrong) => vec![of_own_end(view, family, &wrong, lost)],
            None => of_entries(view, family, &pods, &lost),
        }
    };
    Family::ALL.into_iter().flat_map(in_one_family).collect()
}

fn of_own_end<'a>(view: &View<'a>, family: Family, wrong: &WrongEntry, lost: Probes<'a>) -> Suspicion<'a> {
    let summary = in_family(family, |ip| {
        format!(
            "Other nodes' pods cannot answer this node over {ip}: they send to a MAC that its tunnel does not have."
        )
    });
    described(view, Suspicion::critical(summary), &[wrong], lost).family(family).breaks([Hop::PodNetwork.drops(family)])
}

fn of_entries<'a>(view: &View<'a>, family: Family, pods: &Probes<'a>, lost: &Probes<'a>) -> Vec<Suspicion<'a>> {
    let entry_for = |node| {
        let owner = node_named(view, node)?;
        let mut addresses = lost.on_node(node).addresses().into_iter();
        Some((node, addresses.find_map(|address| tunnels::wrong_entry(view, address, owner))?))
    };
    let wrong: BTreeMap<&str, WrongEntry> = lost.nodes().into_iter().filter_map(entry_for).collect();
    let suspicion = |nodes: Vec<&str>| {
        let summary = in_family(family, |ip| {
            format!("This node cannot reach the pods on {} over {ip}: a tunnel entry is wrong.", list(&nodes, 3))
        });
        let entries: Vec<&WrongEntry> = wrong.values().take(3).collect();
        described(view, Suspicion::critical(summary), &entries, on_nodes(lost, &nodes))
            .family(family)
            .subject(sole(&nodes))
            .breaks(on_nodes(pods, &nodes).addresses().into_iter().map(|ip| Hop::Route(ip).drops(family)))
    };
    groups(wrong.keys().copied().collect(), true).into_iter().map(suspicion).collect()
}

fn described<'a>(view: &View<'a>, suspicion: Suspicion<'a>, wrong: &[&WrongEntry], lost: Probes<'a>) -> Suspicion<'a> {
    let command =
        wrong.first().map_or("ip link".into(), |entry| format!("{} {}", entry.shown_by, shell_word(&entry.link)));
    suspicion
        .facts(wrong.iter().map(|entry| entry.evidence.as_str()))
        .facts(view.quote(&lost))
        .next_steps([
            step("Read what the tunnel has now.").command(command),
            steps::read_cni_log(view),
            step("Mend the entry as the runbook shows.").runbook(FINDING.id),
        ])
        .shown_by(lost)
        .hurts_peers()
}
