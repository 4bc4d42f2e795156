//! Tomography for a share of the packets. It weighs the hops and flows that an outage's does, but one pass clears
//! nothing and one loss proves nothing, so each is ranked by how likely it makes the counts.

use std::collections::{BTreeMap, BTreeSet};

use super::tomography::widenings;
use super::{Candidate, Crossing, Path};
use crate::model::{Flows, Hop, LossCount, Machine};

/// The share of packets that a sound network may lose.
const NOISE: f64 = 0.001;
/// A lead of this much in `LossyPlace::score` is odds of 400 to 1.
pub const CLEAR_LEAD: f64 = 6.0;
/// A hop is ruled out if the machines behind it that lose next to nothing count this much against it.
const RULES_OUT: f64 = 8.0;

/// What one probe has lost on its paths.
#[derive(Debug)]
pub struct LossObservation<'a> {
    pub paths: &'a [Path],
    pub count: LossCount,
}

/// Hops that the probes cannot tell apart.
#[derive(Debug, Clone)]
pub struct LossyPlace {
    /// Those with the fewest conditions, each hop once. There is at least one.
    pub candidates: Vec<Candidate>,
    /// The observations that cross it, by their index.
    pub crossed_by: Vec<usize>,
    /// The logarithm of how much likelier the counts are with loss here than with noise alone.
    pub score: f64,
}

/// Every place that could have lost these packets, the likeliest first. The observations may be of both families.
pub fn rank_lossy_places(observations: &[LossObservation]) -> Vec<LossyPlace> {
    let mut places: BTreeMap<Vec<usize>, Vec<Candidate>> = BTreeMap::new();
    for (hop, flows) in hypotheses(observations) {
        let crossing = observations.iter().map(|observation| {
            // A probe that may go another way does not clear a hop by losing nothing.
            let counts =
                |way: Crossing| way == Crossing::Sure || (way == Crossing::Maybe && observation.count.lost > 0);
            observation.paths.iter().filter(|path| path.crossings(hop, flows).any(counts)).count()
        });
        places.entry(crossing.collect()).or_default().push(Candidate { hop: hop.clone(), flows });
    }
    let place = |(crossing, mut candidates): (Vec<usize>, Vec<Candidate>)| {
        let fewest = candidates.iter().map(|candidate| candidate.flows.conditions()).min()?;
        candidates.retain(|candidate| candidate.flows.conditions() == fewest);
        candidates.dedup_by(|one, other| one.hop == other.hop);
        let score = score(observations, &crossing)? - fewest as f64;
        let crossed_by = (0..crossing.len()).filter(|index| crossing[*index] > 0).collect();
        Some(LossyPlace { candidates, crossed_by, score })
    };
    let mut ranked: Vec<LossyPlace> = places.into_iter().filter_map(place).collect();
    ranked.sort_by(|one, other| other.score.total_cmp(&one.score));
    ranked
}

fn hypotheses<'a>(observations: &[LossObservation<'a>]) -> BTreeSet<(&'a Hop, Flows)> {
    let mut all = BTreeSet::new();
    for path in observations.iter().filter(|observation| observation.count.lost > 0).flat_map(|lossy| lossy.paths) {
        for step in path.steps.iter().filter(|step| !matches!(step.hop, Hop::Route(_))) {
            // The probes that are counted are all datagrams, so they say nothing of transports.
            for flows in widenings(path.class_at(step)).filter(|flows| flows.transport.is_none()) {
                all.extend([(&step.hop, Flows { family: None, ..flows }), (&step.hop, flows)]);
            }
        }
    }
    all
}

/// For a place that this many of each observation's paths cross. `None` if it is ruled out.
fn score(observations: &[LossObservation], crossing: &[usize]) -> Option<f64> {
    let crossers = || {
        let pairs = observations.iter().zip(crossing).filter(|(_, paths)| **paths > 0);
        pairs.map(|(observation, paths)| (observation, *paths as f64 / observation.paths.len() as f64))
    };
    let lost: f64 = crossers().map(|(observation, _)| f64::from(observation.count.lost)).sum();
    let met: f64 = crossers().map(|(observation, share)| share * f64::from(observation.count.sent)).sum();
    let mut by_machine: BTreeMap<Option<&Machine>, f64> = BTreeMap::new();
    for (observation, share) in crossers() {
        let rate = (share * lost / met.max(1.0)).clamp(NOISE, 1.0 - NOISE);
        let LossCount { sent, lost } = observation.count;
        let machine = observation.paths[0].steps.iter().find_map(|step| step.hop.machine());
        *by_machine.entry(machine).or_default() +=
            f64::from(lost) * (rate / NOISE).ln() + f64::from(sent - lost) * ((1.0 - rate) / (1.0 - NOISE)).ln();
    }
    let against: f64 = by_machine.values().map(|score| score.min(0.0)).sum();
    (against > -RULES_OUT).then(|| by_machine.values().sum())
}
