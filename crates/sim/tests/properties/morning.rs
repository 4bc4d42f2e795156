//! Holds what the history says of a night against what happened in it.

use std::ops::Range;

use jiff::{SignedDuration, Timestamp};
use nodenet_core::incidents::{ClusterIncident, Place, join};
use nodenet_core::model::{Incident, Spell};
use nodenet_sim::driver::EPOCH;

use super::layout::node_name;
use super::night::{Night, Outage, Trouble};

/// One seed in this many tells of a night, which takes as long to play as thirty other scenarios.
const NIGHT_EVERY: u64 = 199;
/// A round, and the timeouts of its probes.
const OFF_BY_AT_MOST: SignedDuration = SignedDuration::from_secs(8);
/// Outside names are not asked for in every round.
const UPSTREAM_OFF_BY_AT_MOST: SignedDuration = SignedDuration::from_secs(13);

/// Changes the records before they are joined, to show that the property can fail.
pub type Spoil = fn(&mut Vec<Incident>);

pub fn violations(seeds: Range<u64>, spoil: Spoil) -> impl Iterator<Item = String> {
    seeds.filter(|seed| seed.is_multiple_of(NIGHT_EVERY)).filter_map(move |seed| {
        let night = Night::of(seed);
        let mut records = night.play();
        spoil(&mut records);
        let incidents = join(&records, &[], time(night.end()));
        let why = judge(&night, &incidents).err()?;
        Some(format!("SIMULATOR_SEEDS={seed}..{}: {why}\n{night:?}\n{}", seed + 1, told(&incidents)))
    })
}

/// As if a record were open from its first opening to its last closing.
pub fn forget_the_pauses(records: &mut Vec<Incident>) {
    for record in records {
        (record.spells, record.openings) = (vec![Spell::new(record.start, record.end)], 1);
    }
}

fn time(millis: u64) -> Timestamp {
    EPOCH + SignedDuration::from_secs((millis / 1000) as i64)
}

fn judge(night: &Night, incidents: &[ClusterIncident]) -> Result<(), String> {
    let mut spells: Vec<(usize, &Spell)> = incidents
        .iter()
        .enumerate()
        .flat_map(|(index, it)| it.spells.iter().map(move |spell| (index, spell)))
        .collect();
    spells.sort_by_key(|(_, spell)| spell.start);
    if spells.len() != night.outages.len() {
        return Err(format!("{} outages come back as {}", night.outages.len(), spells.len()));
    }
    let mut troubles = vec![None; incidents.len()];
    for ((index, spell), outage @ Outage { trouble, start, end }) in spells.into_iter().zip(&night.outages) {
        let most = if *trouble == Trouble::UpstreamDown { UPSTREAM_OFF_BY_AT_MOST } else { OFF_BY_AT_MOST };
        let is_near = |told: Timestamp, real: u64| told.duration_since(time(real)).abs() <= most;
        if !is_near(spell.start, *start) || !spell.end.is_some_and(|told| is_near(told, *end)) {
            return Err(format!("the time of {outage:?} is wrong"));
        }
        if !is_placed(*trouble, night, &incidents[index]) {
            return Err(format!("the cause or the place of {outage:?} is wrong"));
        }
        if troubles[index].get_or_insert(trouble) != &trouble {
            return Err(format!("{outage:?} is one incident with another fault"));
        }
    }
    let adds_up = |it: &ClusterIncident| {
        it.open_seconds == it.spells.iter().map(|spell| spell.length(EPOCH).as_secs()).sum::<u64>()
    };
    incidents.iter().all(adds_up).then_some(()).ok_or("open_seconds is not the sum of the spells".into())
}

fn is_placed(trouble: Trouble, night: &Night, incident: &ClusterIncident) -> bool {
    let mut at = incident.at.clone();
    at.sort();
    let is_on = |node: u8| incident.place == Place::Nodes && at == [node_name(node)];
    let is_shared = incident.place == Place::Shared;
    match (trouble, &*incident.finding.id) {
        (Trouble::ForwardingOff(node), "ip-forwarding-off")
        | (Trouble::Firewall(node), "forward-blocked")
        | (Trouble::Unplugged(node), "node-isolated")
        | (Trouble::DnsRulesLost(node), "service-rules-stale")
        | (Trouble::RouteLost { on: node, .. }, "pod-route-missing")
        | (Trouble::ReplicaHangs(node), "dns-replica-failing") => is_on(node),
        // A node with no other pod to try cannot tell that the fault is its own too.
        (Trouble::FirewallEverywhere, "forward-blocked") => {
            at.len() > 1 && incident.nodes.len() == usize::from(night.shape.nodes)
        }
        (Trouble::UpstreamDown, "dns-upstream-failing") => is_shared,
        (Trouble::ApiServerDown, "apiserver-unreachable") => is_shared || is_on(night.shape.api_node),
        _ => false,
    }
}

fn told(incidents: &[ClusterIncident]) -> String {
    let seconds = |time: Timestamp| time.duration_since(EPOCH).as_secs();
    let spells = |spells: &[Spell]| Vec::from_iter(spells.iter().map(|it| (seconds(it.start), it.end.map(seconds))));
    let mut text = String::new();
    for ClusterIncident { finding, place, at, spells: own, records, .. } in incidents {
        text += &format!("  {} {place:?} {at:?} {:?}\n", finding.id, spells(own));
        for Incident { node, finding, spells: own, .. } in records {
            text += &format!("    {node}: {} {} {:?}\n", finding.id, finding.subject, spells(own));
        }
    }
    text
}
