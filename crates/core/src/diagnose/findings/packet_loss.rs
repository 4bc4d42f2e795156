//! A lasting share of round trips to peers is lost.

use super::prelude::*;
use super::shared::peers::{groups, on_nodes, sole, way_to};
use crate::diagnose::loss::{Loss, seconds_with};

pub static FINDING: Definition = Definition {
    rank: Rank::Loss,
    peers: PeerRole::Sees(Reachability::Lossy),
    checks: &[Check::Peers],
    explains: &[&dns_lossy::FINDING],
    is_rate: true,
    traced: Some(SummaryEdit::Added),
    raise,
    extent: Extent::Partial,
    ..Definition::named("packet-loss")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let peers = view.probes.of(&[Peer]).over(Protocol::Udp);
    let lossy = peers.filter(|probe| !probe.all_failed() && probe.recent.iter().any(|run| run.failed > 0));
    // A stray loss to a second peer does not make one peer's fault this node's own.
    let how_often = |node: &str| seconds_with(&lossy.on_node(node), view.uptime, |run| run.failed).len();
    let worst = lossy.nodes().into_iter().map(how_often).max().unwrap_or_default();
    // Once it is known to be, a peer's lucky spell does not undo that.
    let is_known_as_ours = view
        .history
        .onsets
        .iter()
        .any(|onset| onset.id == FINDING.id && onset.stage.is_open() && onset.subject.is_empty());
    let least = if is_known_as_ours { 0 } else { worst / 2 };
    let alike = lossy.nodes().into_iter().filter(|node| how_often(node) > least).count();
    let is_everyone = alike * 2 > peers.nodes().len();
    let suspicion = |nodes: Vec<&str>| {
        let probes = on_nodes(&lossy, &nodes);
        let loss = Loss::lasting(&probes, view.uptime)?;
        let suspicion = Suspicion::warning(format!(
            "About {}% of round trips between this node and {} are lost.",
            loss.percent(),
            list(&nodes, 3)
        ))
        .family(probes.sole_family())
        .subject(sole(&nodes))
        .fact(Fact::Probe(format!("of {} probes in the last {}, {} were lost", loss.sent, span(loss.over), loss.lost)))
        .next_steps([
            step("On both nodes, look for errors and drops.").command("ip -s link"),
            step("Check the switch ports between them."),
        ])
        .shown_by(probes)
        .suspects(way_to(&nodes, is_everyone, Effect::DropsSome, Flows::ALL));
        Some(suspicion)
    };
    groups(lossy.nodes(), is_everyone).into_iter().filter_map(suspicion).collect()
}
