//! Boolean network tomography: the smallest set of hops that explains every lost probe and contradicts no pass.

use std::collections::BTreeMap;

use super::{Class, Crossing, Path, could_be_chance};
use crate::model::{Flows, Hop, Uptime};

/// A set of observations, one bit each. Any more lost probes than this would tell nothing new.
type Set = u128;
/// A fault costs this, and one more for each condition on its flows, so one narrow fault is likelier than two.
const FAULT_COST: usize = 4;
/// How many first picks are followed through.
const MOST_STARTS: usize = 12;

/// What one probe says of its paths.
#[derive(Debug)]
pub struct PathObservation<'a> {
    pub paths: &'a [Path],
    /// When packets last got as far as the backend, if they do.
    pub arrived_at: Option<Uptime>,
    /// Since when no answer has come, if none does. With `arrived_at`, the backend itself is stalled.
    pub lost_since: Option<Uptime>,
    pub lost_in_a_row: u32,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Candidate {
    pub hop: Hop,
    pub flows: Flows,
}

/// One fault, and where it may be.
#[derive(Debug, Clone)]
pub struct Suspect {
    /// Each explains all of these probes. Those with the fewest conditions come first; there is at least one.
    pub candidates: Vec<Candidate>,
    /// The observations that it explains, by their index.
    pub lost: Vec<usize>,
}

/// The observations must all be of one family.
pub fn locate(observations: &[PathObservation]) -> Vec<Suspect> {
    let lost = || observations.iter().enumerate().filter(|(_, observation)| observation.lost_since.is_some());
    if lost().next().is_none() {
        return Vec::new();
    }
    let passes = Passes::of(observations);
    // A Service with several backends may fail by any of them, so it speaks only for what the others leave open.
    let direct: Vec<usize> =
        lost().filter(|(_, observation)| observation.paths.len() == 1).map(|(index, _)| index).collect();
    let mut suspects = cover(observations, &direct, &passes);
    let left: Vec<usize> = lost()
        .filter(|(index, observation)| {
            !suspects.iter().any(|suspect| suspect.lost.contains(index)) && !follows(observation, &suspects)
        })
        .map(|(index, _)| index)
        .collect();
    suspects.extend(cover(observations, &left, &passes));
    suspects
}

/// Whether these faults break enough of a Service's paths to have lost this probe.
fn follows(observation: &PathObservation, suspects: &[Suspect]) -> bool {
    let candidates = || suspects.iter().flat_map(|suspect| &suspect.candidates);
    let is_broken = |path: &&Path| candidates().any(|fault| path.crossing(&fault.hop, fault.flows).is_some());
    let broken = observation.paths.iter().filter(is_broken).count();
    broken > 0 && could_be_chance(broken as f64 / observation.paths.len() as f64, observation.lost_in_a_row)
}

/// The hops that every one of the paths crosses in one of these ways, each with the packets that it sees.
fn shared<'a>(paths: &'a [Path], ways: &'a [Crossing]) -> impl Iterator<Item = (&'a Hop, Class)> {
    let hops = move |path: &'a Path| {
        path.steps.iter().filter(move |step| ways.contains(&step.crossing)).map(|step| (&step.hop, path.class_at(step)))
    };
    let on_all =
        move |(hop, _): &(&Hop, Class)| paths.iter().skip(1).all(|path| hops(path).any(|(other, _)| other == *hop));
    paths.iter().take(1).flat_map(hops).filter(on_all)
}

/// For each hop, the packets that have got past it, and when.
struct Passes<'a>(BTreeMap<&'a Hop, Vec<(Class, Uptime)>>);

impl<'a> Passes<'a> {
    fn of(observations: &[PathObservation<'a>]) -> Self {
        let mut passes: BTreeMap<&Hop, Vec<(Class, Uptime)>> = BTreeMap::new();
        for observation in observations {
            let Some(at) = observation.arrived_at else { continue };
            let is_stalled = |hop: &Hop| observation.lost_since.is_some() && matches!(hop, Hop::Backend(_));
            for (hop, class) in shared(observation.paths, &[Crossing::Sure]).filter(|(hop, _)| !is_stalled(hop)) {
                passes.entry(hop).or_default().push((class, at));
            }
        }
        Self(passes)
    }

    fn latest(&self, hop: &Hop, flows: Flows) -> Option<Uptime> {
        self.0.get(hop)?.iter().filter(|(class, _)| class.is_in(flows)).map(|(_, at)| *at).max()
    }
}

/// The sets of flows that hold this class, from the widest to the narrowest.
pub(super) fn widenings(class: Class) -> impl Iterator<Item = Flows> {
    let conditions = [0, 1, 2, 4, 3, 5, 6, 7].into_iter().filter(move |bits| bits & 4 == 0 || class.port.is_some());
    conditions.map(move |bits| Flows {
        vantage: (bits & 1 != 0).then_some(class.vantage),
        transport: (bits & 2 != 0).then_some(class.transport),
        port: class.port.filter(|_| bits & 4 != 0),
        ..class.family.into()
    })
}

/// The candidates that explain exactly the same probes.
struct Group {
    explains: Set,
    candidates: Vec<Candidate>,
}

impl Group {
    fn cost(&self) -> usize {
        FAULT_COST + self.candidates.first().map_or(0, |candidate| candidate.flows.conditions())
    }
}

fn groups(observations: &[PathObservation], lost: &[usize], passes: &Passes) -> Vec<Group> {
    let mut explains: BTreeMap<(&Hop, Flows), Set> = BTreeMap::new();
    for (bit, observation) in lost.iter().map(|index| &observations[*index]).enumerate() {
        // A route is read from the kernel, and needs no guessing.
        let may_be_at = |(hop, _): &(&Hop, Class)| match hop {
            Hop::Route(_) => false,
            Hop::Backend(_) => true,
            _ => observation.arrived_at.is_none(),
        };
        for (hop, class) in shared(observation.paths, &[Crossing::Sure, Crossing::Maybe]).filter(may_be_at) {
            // A pass from before the loss began says nothing of it.
            for flows in widenings(class).filter(|flows| passes.latest(hop, *flows) < observation.lost_since) {
                *explains.entry((hop, flows)).or_default() |= 1 << bit;
            }
        }
    }
    let mut groups: BTreeMap<Set, Vec<Candidate>> = BTreeMap::new();
    for ((hop, flows), set) in explains {
        groups.entry(set).or_default().push(Candidate { hop: hop.clone(), flows });
    }
    let group = |(explains, mut candidates): (Set, Vec<Candidate>)| {
        candidates.sort_by_key(|candidate| candidate.flows.conditions());
        Group { explains, candidates }
    };
    groups.into_iter().map(group).collect()
}

/// The cheapest set of groups that greedy searches from several starts find.
fn cover(observations: &[PathObservation], lost: &[usize], passes: &Passes) -> Vec<Suspect> {
    let lost = &lost[..lost.len().min(Set::BITS as usize)];
    let mut groups = groups(observations, lost, passes);
    let worth = |group: &Group, left: Set| (group.explains & left).count_ones() as usize * 1000 / group.cost();
    groups.sort_by_key(|group| std::cmp::Reverse(worth(group, Set::MAX)));
    let from = |first: usize| {
        let (mut picked, mut left) = (vec![first], !groups[first].explains);
        let best = |left: Set| (0..groups.len()).rev().max_by_key(|index| worth(&groups[*index], left));
        while let Some(next) = best(left).filter(|next| groups[*next].explains & left != 0) {
            picked.push(next);
            left &= !groups[next].explains;
        }
        picked
    };
    let cost = |picked: &Vec<usize>| picked.iter().map(|index| groups[*index].cost()).sum::<usize>();
    let cheapest = (0..groups.len().min(MOST_STARTS)).map(from).min_by_key(cost).unwrap_or_default();
    let mut shares: Vec<Set> = cheapest.iter().map(|index| groups[*index].explains).collect();
    let mut suspects = Vec::new();
    // The later picks explain least, so they give way first.
    for (turn, pick) in cheapest.iter().enumerate().rev() {
        let own = std::mem::take(&mut shares[turn]) & !shares.iter().fold(0, |others, share| others | share);
        if own == 0 {
            continue;
        }
        // Beside the other faults, any of these would do as well.
        let equals =
            || groups.iter().filter(|other| other.explains & own == own && other.cost() <= groups[*pick].cost());
        shares[turn] = equals().fold(Set::MAX, |shared, group| shared & group.explains);
        let mut candidates: Vec<Candidate> = equals().flat_map(|group| group.candidates.clone()).collect();
        candidates.sort_by_key(|candidate| candidate.flows.conditions());
        let lost = (0..lost.len()).filter(|bit| shares[turn] >> bit & 1 == 1).map(|bit| lost[bit]).collect();
        suspects.insert(0, Suspect { candidates, lost });
    }
    suspects
}
