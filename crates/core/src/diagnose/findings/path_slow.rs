//! Round trips to other nodes take much longer than usual.

use super::prelude::*;
use crate::analysis::path::{self, Candidate, PathObservation};
use crate::diagnose::phrases::round_trip;
use crate::model::{DELAY_FLOOR, Delay, Yardstick};

pub static FINDING: Definition = Definition {
    rank: Rank::Loss,
    peers: PeerRole::Sees(Reachability::Slow),
    checks: &[Check::Peers],
    explains: &[&dns_lossy::FINDING],
    is_rate: true,
    // Two rounds, in which the paths that were a little behind the first can catch up.
    hold: Duration::from_secs(8),
    raise,
    extent: Extent::Delay,
    ..Definition::named("path-slow")
};

/// More lines than this bury the point.
const MOST_QUOTED: usize = 2;

/// The slow probes that one place accounts for.
#[derive(Default)]
struct Place<'a> {
    probes: Probes<'a>,
    candidates: Vec<Candidate>,
}

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let mut suspicions = Vec::new();
    for family in Family::ALL.into_iter().filter(|family| view.probes.slow().family(*family).any()) {
        for (subject, place) in locate(view, family) {
            // In either family, since the report makes one finding of both.
            let is_open = view
                .history
                .onsets
                .iter()
                .any(|onset| onset.id == FINDING.id && onset.subject == subject && onset.stage.is_open());
            // Paths recover one by one, and those that are left must not open a finding of their own.
            let goes_on = |probe: &ProbeResult| {
                probe.slowness().is_some_and(|delay| is_open || delay.last == probe.at || is_overdue(probe))
            };
            if place.probes.iter().any(goes_on) {
                suspicions.extend(suspicion(view, family, subject, place));
            }
        }
    }
    suspicions
}

/// For the farthest peer, where nothing says whether it is meant to be that far.
pub fn note(view: &View) -> Option<String> {
    let mesh = view.probes.of(&[Peer]);
    let usual = |probe: &ProbeResult| Some((probe.usual_micros?, probe.id.node.clone()?));
    let has_zone = view.own_node().is_some_and(|node| node.zone.is_some());
    let unplaced = mesh.iter().filter_map(usual).filter(|(_, node)| !has_zone || zone_of(view, node).is_none());
    let (micros, node) = unplaced.max().filter(|(micros, _)| Duration::from_micros(*micros) >= DELAY_FLOOR)?;
    Some(format!(
        "round trips to {node} have always taken about {}; without zone labels on both nodes, that counts as distance",
        round_trip(micros)
    ))
}

/// By the node at the far end. The name is empty for this node's own side, and for whole zones.
fn locate<'a>(view: &View<'a>, family: Family) -> BTreeMap<&'a str, Place<'a>> {
    let mesh: Vec<&ProbeResult> = view.probes.of(&[Peer]).family(family).iter().collect();
    let observe = |probe: &&ProbeResult| PathObservation {
        paths: view.paths(probe),
        arrived_at: is_quick(probe).then_some(probe.at),
        lost_since: probe.delay.filter(|delay| delay.lasting || delay.slow * 3 >= delay.answered).map(|it| it.since),
        lost_in_a_row: 0,
    };
    let observations: Vec<PathObservation> = mesh.iter().map(observe).collect();
    let suspects = path::locate(&observations);
    let slow: Probes = suspects.iter().flat_map(|suspect| &suspect.lost).map(|index| mesh[*index]).collect();
    let whole_zones = slow_zones(view, &slow, family);
    let mut places: BTreeMap<&str, Place> = BTreeMap::new();
    for suspect in suspects {
        let probes: Probes = suspect.lost.iter().map(|index| mesh[*index]).collect();
        let subject = match Vec::from_iter(probes.nodes())[..] {
            [node] if zone_of(view, node).is_none_or(|zone| !whole_zones.contains(zone)) => node,
            _ => "",
        };
        let fewest = suspect.candidates.iter().map(|candidate| candidate.flows.conditions()).min();
        // The process that answers is not timed.
        let is_likely = |it: &Candidate| Some(it.flows.conditions()) == fewest && !matches!(it.hop, Hop::Backend(_));
        let place = places.entry(subject).or_default();
        place.probes = place.probes.and(&probes);
        place.candidates.extend(suspect.candidates.into_iter().filter(is_likely));
    }
    places
}

/// The answers to its latest run are most likely still on their way.
fn is_overdue(probe: &ProbeResult) -> bool {
    !probe.passed() && probe.answered_late().is_some()
}

fn is_quick(probe: &ProbeResult) -> bool {
    probe.passed()
        && probe.usual_micros.is_some()
        && probe.delay.is_none_or(|it| !it.lasting && it.slow * 8 < it.answered)
}

fn zone_of<'a>(view: &View<'a>, node: &str) -> Option<&'a str> {
    view.snapshot.cluster.peers.items().iter().find(|peer| peer.node.name == node)?.node.zone.as_deref()
}

/// The other zones in which several nodes are slow, and none is known to be quick.
fn slow_zones<'a>(view: &View<'a>, slow: &Probes<'a>, family: Family) -> BTreeSet<&'a str> {
    let Some(own) = view.own_node().and_then(|node| node.zone.as_deref()) else { return BTreeSet::new() };
    let slow = slow.nodes();
    let quick = view.probes.of(&[Peer]).family(family).filter(is_quick).nodes();
    let is_whole = |zone: &&str| {
        let is_in_it = |node: &&&str| zone_of(view, node) == Some(zone);
        *zone != own && slow.iter().filter(is_in_it).count() > 1 && !quick.difference(&slow).any(|it| is_in_it(&it))
    };
    slow.iter().filter_map(|node| zone_of(view, node)).filter(is_whole).collect()
}

fn suspicion<'a>(view: &View<'a>, family: Family, subject: &str, place: Place<'a>) -> Option<Suspicion<'a>> {
    let Place { probes, candidates } = place;
    let mut ranked: Vec<(&ProbeResult, &Delay)> = probes.iter().filter_map(|it| Some((it, it.slowness()?))).collect();
    ranked.sort_by_key(|(probe, _)| (probe.id.protocol, probe.id.vantage, &probe.id.node));
    let (example, delay) = *ranked.first()?;
    let nodes = probes.nodes();
    let zones = slow_zones(view, &probes, family);
    let is_zonal = nodes.iter().all(|node| zone_of(view, node).is_some_and(|zone| zones.contains(zone)));
    let is_here = candidates.iter().any(|candidate| candidate.hop.machine().is_none());
    let own_zone = view.own_node().and_then(|node| node.zone.as_deref()).unwrap_or_default();
    let (ends, verdict) = match subject {
        "" if !is_here => (format!("zone {own_zone} and zone {}", list(&zones, 3)), ""),
        "" if is_zonal => (format!("this node and zone {}", list(&zones, 3)), ""),
        "" => (
            format!("this node and {}", list(&nodes, 3)),
            " The delay is on this node's side, unless its peers are as slow to each other.",
        ),
        node => (format!("this node and {node}"), ""),
    };
    let usual = match delay.yardstick {
        Yardstick::Timeout => "longer than the probes wait".to_owned(),
        _ => format!("where {} is usual", round_trip(delay.usual_micros)),
    };
    let (time, only) = (round_trip(delay.micros), only(view, family, &probes));
    let summary = format!("Round trips between {ends} take {time}, {usual}{only}.{verdict}");
    // Past the timeout, probes that do not listen for late answers fail as if their packets were lost.
    let is_late = ranked.iter().any(|(_, delay)| delay.late * 2 >= delay.answered);
    let effect = if is_late { Effect::Degrades } else { Effect::Delays };
    let others = view.probes.of(&[Peer]).family(family).filter(is_quick).nodes();
    let others: Vec<&str> = others.difference(&nodes).copied().collect();
    let unaffected = (!others.is_empty()).then(|| format!("round trips to {} are as usual", list(others, 3)));
    let suspicion = Suspicion::critical_if(is_late && subject.is_empty(), summary)
        .family(family)
        .subject(subject)
        .facts(
            ranked
                .iter()
                .take(MOST_QUOTED)
                .map(|(probe, delay)| quote(probe, delay))
                .chain(unaffected)
                .map(Fact::Probe),
        )
        .next_steps(advice(example, is_here, is_zonal))
        .shown_by(probes.slow())
        .suspects(candidates.into_iter().map(|candidate| candidate.hop.has(effect, candidate.flows)));
    Some(suspicion)
}

/// Such as ", only between pods", where the same nodes answer other packets in time.
fn only(view: &View, family: Family, slow: &Probes) -> String {
    let nodes = slow.nodes();
    let is_to_them = |probe: &ProbeResult| probe.id.node.as_deref().is_some_and(|node| nodes.contains(node));
    let mesh = view.probes.of(&[Peer]).filter(is_to_them);
    let is_spared = |probes: Probes| probes.filter(is_quick).any() && probes.slow().none();
    let own = mesh.family(family);
    let limits = [
        (is_spared(own.from(Vantage::Host)), "between pods".to_owned()),
        (is_spared(own.from(Vantage::Pod)), "between the nodes' own addresses".to_owned()),
        (is_spared(own.over(Protocol::Tcp)), "over UDP".to_owned()),
        (is_spared(own.over(Protocol::Udp)), "over TCP".to_owned()),
        (is_spared(mesh.without(&own)), format!("in {family}")),
    ];
    let limits: Vec<String> = limits.into_iter().filter_map(|(applies, limit)| applies.then_some(limit)).collect();
    if limits.is_empty() { String::new() } else { format!(", but only {}", limits.join(" ")) }
}

fn quote(probe: &ProbeResult, delay: &Delay) -> String {
    let (from, to) = match probe.id.vantage {
        Vantage::Host => ("the host", "agent"),
        Vantage::Pod => ("a pod", "canary"),
    };
    let usual = match delay.yardstick {
        Yardstick::OwnPast => "it used to take",
        Yardstick::Like => "other nodes in its zone or subnet take",
        Yardstick::Timeout => "the timeout is",
    };
    format!(
        "{} ({to} on {}) answered {} of the last {} tries from {from} in about {}; {usual} {}",
        probe.ip().map(|ip| ip.to_string()).unwrap_or_default(),
        probe.id.node.as_deref().unwrap_or_default(),
        delay.slow,
        delay.answered,
        round_trip(delay.micros),
        round_trip(delay.usual_micros),
    )
}

fn advice(example: &ProbeResult, is_here: bool, is_zonal: bool) -> Vec<NextStep> {
    let (ip, node) = (example.ip(), example.id.node.as_deref().unwrap_or_default());
    let place = match is_here {
        true => "On this node".to_owned(),
        false => format!("On {node}"),
    };
    let queues = step(format!("{place}, look for a queue with a backlog.")).command("tc -s qdisc show");
    let beyond = match is_zonal {
        true => step("Ask whoever runs the link between the zones whether it is full, or has been rerouted."),
        false => step("If there is none, look for a full or rerouted link at the hop where the time jumps."),
    };
    let trace =
        ip.map(|ip| step("On this node, see at which hop the time jumps.").command(format!("tracepath -n {ip}")));
    trace.into_iter().chain((!is_zonal).then_some(queues)).chain([beyond]).collect()
}
