//! Something on this node drops pods' traffic, while the host's own gets through.

use super::prelude::*;
use crate::diagnose::firewall::{ShutOut, pods_shut_out};
use crate::model::{Finding, Snapshot};

pub static FINDING: Definition = Definition {
    rank: Rank::Routing,
    peers: PeerRole::Causes(Reachability::PodsLost),
    ownership: Ownership::ThisNodesIf(fails_within_the_node),
    checks: &[Check::Service],
    explains: &[&peer_pods_unreachable::FINDING, &hairpin_off::FINDING],
    traced: Some(SummaryEdit::ReplacedForPods),
    blames_the_firewall: true,
    takes: Takes::ByHop(takes),
    raise,
    ..Definition::named("forward-blocked")
};

/// Where the fault may be another node's, its agent gets this long to say so.
const FAR_SIDE_PATIENCE: Duration = Duration::from_secs(4);

fn takes(_: &View, stop: &Stop) -> bool {
    stop.is_on_this_node() && !stop.is_of_the_mesh_port() && stop.probes.all(|probe| probe.id.vantage == Vantage::Pod)
}

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let suspicion = |family: Family| {
        let stops: Vec<&Stop> = view.stops(&FINDING, family).filter(|stop| host_gets_through(view, stop)).collect();
        let widest = stops.first()?;
        let blocked = stops.iter().fold(Probes::default(), |all, stop| all.and(&stop.probes));

        let only_input = stops.iter().all(|stop| stop.hop == Hop::Input);
        let (chain, whom) = if only_input { ("INPUT", "the node's own addresses") } else { ("FORWARD", "the cluster") };
        let far_side = widest.could_be_far_node().filter(|_| stops.len() == 1);
        let over = if stops.len() == 1 { widest.over() } else { String::new() };
        let summary = in_family(family, |ip| {
            let culprit =
                if only_input { "something on the way in, most likely the INPUT chain," } else { "something" };
            format!(
                "Pods on this node cannot reach {whom} over {ip}, though the host can: {culprit} drops their traffic{over}."
            )
        });
        // One chain sees all that is forwarded, though its rules may let some of it through.
        let same_chain = [Hop::Firewall, Hop::Forwarding].into_iter().filter(|_| !only_input);
        let suspicion = Suspicion::critical(summary)
            .family(family)
            .facts(view.quote(&blocked))
            .fact(format!("a rule in the node's {chain} chain fits, and so does a NetworkPolicy on the canary"))
            .facts(far_side.map(|node| format!("so does {node} having no route back to this node's pods")))
            .next_steps([
                step(format!("Read the node's {chain} chain."))
                    .command(format!("{} -S {chain}", steps::iptables(family))),
                find_drops(),
                steps::list_policies(),
            ])
            .hold(far_side.map(|_| FAR_SIDE_PATIENCE))
            .shown_by(blocked)
            .lost_at(stops.iter().copied())
            .suspects(
                far_side
                    .map(|node| Hop::FarPods(Machine::node(node)).has(Effect::DropsAtTimes, Flows::from_pods(family))),
            )
            .extends_to(same_chain.map(|hop| hop.has(Effect::DropsAtTimes, widest.flows)));
        Some(suspicion.hurts_peers_if(far_side.is_none()))
    };
    let with_traces = |family| match pods_shut_out(view, family) {
        Some(shut_out) => Some(traced(view, family, suspicion(family), shut_out)),
        None => suspicion(family),
    };
    Family::ALL.into_iter().filter_map(with_traces).collect()
}

/// The inspector has seen the rule, wherever the probes alone would place the fault.
fn traced<'a>(view: &View<'a>, family: Family, located: Option<Suspicion<'a>>, shut_out: ShutOut<'a>) -> Suspicion<'a> {
    let suspicion = located.unwrap_or_else(|| {
        Suspicion::critical("A firewall rule on this node drops pods' new connections.")
            .family(family)
            .facts(view.quote(&shut_out.probes))
            .next_steps([find_drops()])
            .suspects(shut_out.breaks.iter().filter(|broken| broken.hop == Hop::Firewall).cloned())
    });
    let probes = suspicion.shown_by.and(&shut_out.probes);
    suspicion.shown_by(probes).extends_to(shut_out.breaks).hurts_peers()
}

/// A network that drops this node's pod range looks the same, but cannot stop the canary from calling itself.
fn fails_within_the_node(snapshot: &Snapshot, finding: &Finding) -> bool {
    /// A call that has failed for longer has another cause, such as hairpin mode.
    const SAME_ONSET: Duration = Duration::from_secs(30);
    let onsets = snapshot.history.onsets.iter().filter(|onset| onset.id == finding.id);
    onsets.filter(|onset| onset.claim.as_ref().is_some_and(|claim| claim.hurts_peers)).any(|onset| {
        snapshot.probes.iter().any(|probe| {
            (probe.id.kind, probe.id.vantage, probe.id.family) == (CanaryService, Vantage::Pod, onset.family)
                && probe.ever_passed
                && probe.all_failed()
                && probe.failing_since.is_some_and(|since| since + SAME_ONSET >= onset.uptime)
        })
    })
}

/// Whether the host has reached one of the same addresses since the pod began to fail there.
fn host_gets_through(view: &View, stop: &Stop) -> bool {
    let from_host = view.probes.from(Vantage::Host).reached();
    stop.probes
        .iter()
        .any(|lost| from_host.iter().any(|probe| probe.ip() == lost.ip() && Some(probe.at) >= lost.failing_since))
}

fn find_drops() -> NextStep {
    step("Look for a rule that drops or rejects.").command("nft list ruleset | grep -E 'drop|reject'")
}
