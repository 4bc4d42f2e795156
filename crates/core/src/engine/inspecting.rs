//! When to ask the inspector for a trace or a census, and keeping its answers in the snapshot.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Duration;

use super::plan::Planned;
use super::{census, trace_plan};
use crate::diagnose::TraceNeeds;
use crate::model::{
    CensusRequest, Family, Inspected, Inspection, Journey, ProbeId, ProbeKind, Protocol, Snapshot, TraceRequest,
    TracedProbe, Unvisited, Uptime, Vantage,
};
use crate::request::Request;

/// The seconds between the traces of one fault. The last goes on for as long as the fault does.
const GAPS: [u64; 6] = [0, 2, 4, 8, 16, 30];
/// After this many traces without a healthy moment, a change in what fails no longer brings the next one forward.
const EAGER_TRACES: usize = 12;
/// Silence from other nodes, with no failing probe here, is given up on after this many.
const LISTENS: usize = 3;
/// How long a trace counts once a later one has left its probe out, or a rule that drops at random has spared it.
const TRACE_KEPT: Duration = Duration::from_secs(60);
/// An inspector that does not answer is greeted again: soon while its container may still be starting, then seldom.
const GREETING_GAPS: [Duration; 2] = [Duration::from_secs(4), Duration::from_secs(120)];

#[derive(Debug, Clone)]
pub enum InspectorJob {
    Greet,
    /// The probes are sent once the trace has begun. They belong to the request's first flows, in order.
    Trace(TraceRequest, Vec<Request>),
    Census(CensusRequest),
}

#[derive(Clone)]
enum UnderWay {
    Greeting,
    Trace { probes: Vec<ProbeId>, listens: bool },
    Census,
}

type Door = (Vantage, Family);

#[derive(Clone, Default)]
pub struct Inspecting {
    interval: Duration,
    under_way: Option<(UnderWay, Uptime)>,
    /// When the last greeting or trace ended.
    last_answer: Option<Uptime>,
    needs: TraceNeeds,
    /// What the present run of traces is about.
    subject: (BTreeSet<ProbeId>, Vec<Door>),
    traces_of_subject: usize,
    traces_in_a_row: usize,
    /// Since when a visit has been owed: the last one, or when this node began to reach its peers.
    owed_since: BTreeMap<Door, Uptime>,
    census: census::Pace,
}

impl Inspecting {
    pub fn new(interval: Duration) -> Self {
        Self { interval, ..Self::default() }
    }

    pub fn visited(&mut self, snapshot: &Snapshot, vantage: Vantage, visitors: BTreeMap<IpAddr, Uptime>) {
        // A host may reach the canary where no pod does.
        let counts =
            |ip: IpAddr| !snapshot.is_own_address(ip) && (vantage == Vantage::Host || snapshot.node_with(ip).is_none());
        for (ip, at) in visitors.into_iter().filter(|(ip, _)| counts(*ip)) {
            self.owed_since.entry((vantage, Family::of(ip))).and_modify(|since| *since = at.max(*since));
        }
    }

    /// Before a diagnosis: forgets what is out of date, and notes who is no longer visited.
    pub fn tidy(&mut self, snapshot: &mut Snapshot) {
        let Some(mut seen) = snapshot.inspection.take() else { return };
        let now = snapshot.uptime;
        let passing = snapshot.probes.iter().filter(|probe| {
            (probe.id.kind, probe.id.protocol) == (ProbeKind::Peer, Protocol::Udp) && !probe.all_failed()
        });
        let reaching: BTreeSet<Door> = passing.filter_map(|probe| Some((probe.id.vantage, probe.id.family?))).collect();
        let owed = |door: Door| (door, self.owed_since.get(&door).copied().unwrap_or(now));
        self.owed_since = reaching.into_iter().map(owed).collect();
        let overdue = self.owed_since.iter().filter(|(_, since)| now.since(**since) > self.interval.mul_f32(1.4));
        seen.unvisited = overdue.map(|(&(vantage, family), &since)| Unvisited { vantage, family, since }).collect();

        seen.probes.retain(|traced| self.needs.kept.contains(&traced.id));
        if seen.probes.is_empty() && seen.unvisited.is_empty() {
            seen.arrivals.clear();
        }
        self.census.tidy(snapshot, &mut seen);
        snapshot.inspection = Some(seen);
    }

    /// After a diagnosis.
    pub fn job(&mut self, snapshot: &Snapshot, plan: &[Planned], needs: TraceNeeds) -> Option<InspectorJob> {
        let (seen, now) = (snapshot.inspection.as_ref()?, snapshot.uptime);
        self.follow(seen, needs);
        if self.under_way.is_some() {
            return None;
        }
        let waited = |gap: Duration| self.last_answer.is_none_or(|last| now.since(last) >= gap);
        let greeting_gap = GREETING_GAPS[usize::from(now > Uptime(60_000))];
        let (under_way, job) = if self.wants_trace(snapshot, seen) && waited(self.gap()) {
            // The first trace is short, so that a rule is named as its finding opens.
            let has_drops = seen.probes.iter().flat_map(|traced| &traced.journeys).any(|one| one.blockage().is_some());
            let listens = self.needs.chosen.is_empty() || (has_drops && self.traces_of_subject > 0);
            let listening = listens.then(|| self.interval.mul_f32(1.2));
            let (probes, job) = trace_plan::job(snapshot, plan, &self.needs.chosen, listening);
            self.traces_of_subject += 1;
            self.traces_in_a_row += 1;
            (UnderWay::Trace { probes, listens }, job)
        } else if self.last_answer.is_none() || (seen.trace_trouble.is_some() && waited(greeting_gap)) {
            (UnderWay::Greeting, InspectorJob::Greet)
        } else {
            (UnderWay::Census, InspectorJob::Census(self.census.due(snapshot, seen)?))
        };
        self.under_way = Some((under_way, now));
        Some(job)
    }

    fn follow(&mut self, seen: &Inspection, needs: TraceNeeds) {
        let doors = seen.unvisited.iter().map(|unvisited| (unvisited.vantage, unvisited.family)).collect();
        let subject = (needs.lasting.clone(), doors);
        let begins_or_ends = needs.chosen.is_empty() != self.needs.chosen.is_empty();
        if begins_or_ends || (needs.chosen.is_empty() && seen.unvisited.is_empty()) {
            self.traces_in_a_row = 0;
        }
        if (begins_or_ends || subject != self.subject) && self.traces_in_a_row < EAGER_TRACES {
            self.traces_of_subject = 0;
        }
        (self.subject, self.needs) = (subject, needs);
    }

    fn wants_trace(&self, snapshot: &Snapshot, seen: &Inspection) -> bool {
        let is_shut_out = |unvisited: &Unvisited| {
            unvisited.vantage == Vantage::Pod && snapshot.turned_away(unvisited).next().is_some()
        };
        !self.needs.chosen.is_empty()
            || (!seen.unvisited.is_empty() && self.traces_of_subject < LISTENS)
            || seen.unvisited.iter().any(is_shut_out)
    }

    fn gap(&self) -> Duration {
        Duration::from_secs(GAPS[self.traces_of_subject.saturating_sub(1).min(GAPS.len() - 1)])
    }

    pub fn answered(&mut self, snapshot: &mut Snapshot, now: Uptime, answer: Inspected) {
        let Some((under_way, began)) = self.under_way.take() else { return };
        let Some(mut seen) = snapshot.inspection.take() else { return };
        match (under_way, answer) {
            (UnderWay::Census, answer) => self.census.answered(&mut seen, began, now, answer),
            (under_way, Inspected::Traced { journeys, legacy_tables }) => {
                (self.last_answer, seen.trace_trouble, seen.legacy_tables) = (Some(now), None, legacy_tables);
                if let UnderWay::Trace { probes, listens } = under_way {
                    if listens {
                        (seen.arrivals, seen.arrivals_at) = (arrivals(snapshot, &journeys, probes.len()), began);
                    }
                    self.keep(&mut seen, probes, &journeys, began);
                }
            }
            (_, other) => (self.last_answer, seen.trace_trouble) = (Some(now), Some(other.trouble().into())),
        }
        snapshot.inspection = Some(seen);
    }

    fn keep(&self, seen: &mut Inspection, probes: Vec<ProbeId>, journeys: &[(usize, Journey)], at: Uptime) {
        let has_drop = |traced: &TracedProbe| traced.journeys.iter().any(|journey| journey.blockage().is_some());
        for (index, id) in probes.into_iter().enumerate() {
            let own = journeys.iter().filter(|(flow, _)| *flow == index).map(|(_, journey)| journey.clone());
            let new = TracedProbe { id, at, journeys: own.collect() };
            let may_be_chance = !has_drop(&new) && self.needs.lossy.contains(&new.id);
            match seen.probes.iter_mut().find(|old| old.id == new.id) {
                Some(old) if may_be_chance && has_drop(old) && at.since(old.at) < TRACE_KEPT => {}
                Some(old) => *old = new,
                None => seen.probes.push(new),
            }
        }
        seen.probes.retain(|traced| at.since(traced.at) < TRACE_KEPT);
    }
}

/// The flows after this node's own are other nodes' probes. This node's own also come to the mesh's port.
fn arrivals(snapshot: &Snapshot, journeys: &[(usize, Journey)], own_flows: usize) -> Vec<Journey> {
    const MOST: usize = 24;
    let is_foreign = |journey: &Journey| {
        ![journey.packet.source, journey.packet.destination].iter().all(|ip| snapshot.is_own_address(*ip))
    };
    let theirs = journeys.iter().filter(|(flow, _)| *flow >= own_flows).map(|(_, journey)| journey);
    theirs.filter(|journey| journey.blockage().is_some() && is_foreign(journey)).take(MOST).cloned().collect()
}
