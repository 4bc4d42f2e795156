//! What traces show where no rule is to blame.

use super::Traced;
use super::culprit::{describe, is_cluster_ip, is_meant_for, is_turned_down};
use crate::diagnose::view::View;
use crate::model::{Journey, JourneyEnd, Link, Name, ProbeKind, ProbeResult, RuleOwner, Vantage};
use crate::prose::list;

pub fn without_a_rule(view: &View, traced: &[Traced], legacy_tables: &[Name]) -> Vec<String> {
    let all = || traced.iter().flat_map(|(probe, journeys)| journeys.iter().map(move |journey| (*probe, journey)));
    let outgoing = || all().filter(|(_, journey)| !journey.is_reply);
    let vanished = all().find_map(|(_, journey)| match journey.end {
        JourneyEnd::Vanished(hook) => Some((describe(journey, journey.packet), hook)),
        _ => None,
    });
    let translation = outgoing().find_map(|(probe, journey)| wrong_translation(view, probe, journey));
    let has_passed = |journey: &Journey| matches!(journey.end, JourneyEnd::Sent(_) | JourneyEnd::Delivered);
    let is_clear = translation.is_none() && all().all(|(_, journey)| has_passed(journey));
    let is_unexplained = vanished.is_some() || translation.is_some();

    let mut facts: Vec<String> = translation.into_iter().collect();
    facts.extend(outgoing().find_map(|(probe, journey)| unmasqueraded(view, probe, journey)));
    facts.extend(outgoing().filter(|_| is_clear).find_map(|(probe, journey)| departure(view, probe, journey)));
    facts.extend(vanished.map(|(packet, hook)| {
        format!("traced: {packet} got as far as {hook} on this node, and no nftables rule dropped it")
    }));
    if is_unexplained && !legacy_tables.is_empty() {
        facts.push(format!(
            "legacy iptables tables are loaded ({}), and their rules cannot be seen; a split between the legacy and nft \
             backends is a suspect, so compare iptables-legacy-save with iptables-nft-save",
            list(legacy_tables, 6)
        ));
    }
    facts
}

/// The link by which it left the node.
fn way_out<'a>(view: &'a View, journey: &Journey) -> Option<&'a Link> {
    let JourneyEnd::Sent(index) = journey.end else { return None };
    view.uplinks().find(|link| link.index == index)
}

fn wrong_translation(view: &View, probe: &ProbeResult, journey: &Journey) -> Option<String> {
    if journey.is_tunnelled || !is_cluster_ip(view, journey.packet.destination) {
        return None;
    }
    let packet = describe(journey, journey.packet);
    match journey.sent_to {
        None if is_turned_down(journey) => {
            Some(format!("traced: no NAT rule matched {packet}, so kube-proxy rejected it"))
        }
        // IPVS and eBPF translate where no trace shows it, but then the packet does not leave as it came.
        None => way_out(view, journey).map(|link| {
            format!(
                "traced: no NAT rule matched {packet}, so it left by {} still addressed to the ClusterIP",
                link.name
            )
        }),
        Some(to) if !is_meant_for(view, probe, to) => {
            let is_kube_proxy = journey.sent_by.as_ref().is_some_and(|rule| rule.owner == RuleOwner::KubeProxy);
            let who = if is_kube_proxy { "kube-proxy's rules send" } else { "something that cannot be traced sends" };
            Some(format!("traced: {who} {packet} to {to}, which is no endpoint of that Service"))
        }
        Some(_) => None,
    }
}

fn unmasqueraded(view: &View, probe: &ProbeResult, journey: &Journey) -> Option<String> {
    let leaves_the_cluster = (probe.id.kind, probe.id.vantage) == (ProbeKind::NodeResolver, Vantage::Pod);
    let link =
        way_out(view, journey).filter(|_| leaves_the_cluster && !journey.is_masqueraded && !journey.is_tunnelled)?;
    let packet = describe(journey, journey.packet);
    Some(format!("traced: no rule masquerades {packet}, so it left by {} with the pod's own address", link.name))
}

/// Replies are traced only between the addresses that the probe began with, so a translated one clears nothing.
fn departure(view: &View, probe: &ProbeResult, journey: &Journey) -> Option<String> {
    let link =
        way_out(view, journey).filter(|_| probe.silent() && journey.sent_to.is_none() && !journey.is_masqueraded)?;
    Some(format!(
        "traced: {} left this node by {}, and no rule here dropped a reply, which clears this node's firewall",
        describe(journey, journey.packet),
        link.name
    ))
}
