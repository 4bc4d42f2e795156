//! This node's pods reach other nodes' pods, and a rule here drops the connections that come the other way.

use super::prelude::*;
use crate::diagnose::firewall;
use crate::diagnose::firewall::Culprit;

pub static FINDING: Definition = Definition {
    rank: Rank::SomeWorkloads,
    peers: PeerRole::Causes(Reachability::PodsLost),
    checks: &[Check::Peers],
    // The silence has lasted more than a round before anything is traced.
    hold: Duration::ZERO,
    reads: &[Source::Canary],
    raise,
    affects: Affects::Ingress,
    extent: Extent::Total,
    ..Definition::named("inbound-blocked")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let unvisited = view.inspection.iter().flat_map(|seen| &seen.unvisited);
    let suspicion = |unvisited: &crate::model::Unvisited| {
        // Where packets are lost at random, a trace may catch one of those, and visitors may stay away by chance.
        let echoes = view.probes.of(&[Peer]).from(Vantage::Pod).family(unvisited.family);
        if echoes.iter().any(|echo| echo.last_lost_at_random().is_some()) && !view.is_open(&FINDING) {
            return None;
        }
        let culprits: Vec<Culprit> = view.turned_away(unvisited).filter_map(Culprit::stopping).collect();
        let named = firewall::distinct(&culprits);
        // A finding about this node's own probes may name the same rule.
        let mut others = view.history.onsets.iter().filter(|onset| onset.id != FINDING.id && onset.stage.is_ongoing());
        let first = named.first()?.rule;
        if others.any(|onset| onset.claim.as_ref().is_some_and(|claim| claim.firewall.contains(first))) {
            return None;
        }
        let (steps, caveats) = firewall::advise(view, &culprits);
        let by = firewall::by_owner(&culprits);
        let mut suspicion = Suspicion::warning(format!(
            "Other nodes' new connections to this node's pods are dropped on arrival, {by}."
        ))
        .family(unvisited.family)
        .facts(named.iter().map(Culprit::sentence))
        .fact("this node's canary reaches other nodes' canaries, and their probes no longer reach it")
        .facts(caveats)
        .next_steps(steps)
        .hurts_peers();
        suspicion.firewall = named.iter().map(|culprit| culprit.rule.clone()).collect();
        Some(suspicion)
    };
    unvisited.filter(|unvisited| unvisited.vantage == Vantage::Pod).filter_map(suspicion).collect()
}
