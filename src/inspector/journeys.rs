//! Sorting trace events by packet.
//!
//! The kernel's id for a packet changes when a bridge hands it up, so its header links the two halves.

use std::collections::BTreeMap;

use nodenet_core::model::Hook;

use super::events::{Event, Header, Place, RuleVerdict};
use super::netlink::{BRIDGE, NETDEV};
use super::table::{CHECKPOINTS, TABLE, TAPS};
use super::taps::Tap;

const MOST_TRAILS: usize = 2048;
/// Of each sort, for one packet.
const MOST_NOTED: usize = 48;

/// One packet's way so far.
#[derive(Debug, Clone)]
pub struct Trail {
    pub tap: usize,
    pub first: Header,
    pub latest: Header,
    pub hook: Hook,
    out_link: u32,
    /// The chains that it has been through since its base chain began, that one first.
    pub chains: Vec<String>,
    /// The rules that accepted it. One that translates is among them.
    pub accepted_by: Vec<Place>,
    pub fate: Fate,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Fate {
    UnderWay,
    Dropped(Place),
    /// Unless it is seen again.
    Taken(Place),
    Sent(u32),
    Delivered,
}

pub struct Trails<'a> {
    taps: &'a [Tap],
    tap_of_rule: &'a BTreeMap<(u8, u64), usize>,
    pub all: Vec<Trail>,
    by_id: BTreeMap<u32, usize>,
    /// A header comes with a base chain's first event, which may be the one before the tap's.
    headers: BTreeMap<u32, Header>,
}

impl<'a> Trails<'a> {
    pub fn new(taps: &'a [Tap], tap_of_rule: &'a BTreeMap<(u8, u64), usize>) -> Self {
        Self { taps, tap_of_rule, all: Vec::new(), by_id: BTreeMap::new(), headers: BTreeMap::new() }
    }

    /// Passes over the packets that someone else traces.
    pub fn note(&mut self, event: Event) {
        let is_ours = event.place.table == TABLE;
        if is_ours {
            self.headers.extend(event.header.map(|header| (event.id, header)));
        }
        let header = event.header.or_else(|| self.headers.get(&event.id).copied().filter(|_| is_ours));
        let rule = event.place.handle.filter(|_| is_ours && event.place.chain == TAPS);
        let tap = rule.and_then(|handle| self.tap_of_rule.get(&(event.place.family, handle))).copied();
        let Some(index) = self.known(event.id, header, tap).or_else(|| self.begin(tap?, header?)) else {
            self.by_id.remove(&event.id);
            return;
        };
        self.by_id.insert(event.id, index);
        self.all[index].follow(event, header, is_ours);
    }

    fn known(&self, id: u32, header: Option<Header>, tap: Option<usize>) -> Option<usize> {
        let is_tunnelled = |tap: usize| self.taps.get(tap).is_some_and(|tap| tap.is_tunnelled);
        let goes_on = |trail: &Trail| {
            !matches!(trail.fate, Fate::Dropped(_))
                && tap.is_none_or(|tap| is_tunnelled(tap) == is_tunnelled(trail.tap))
        };
        // All of a tunnel's packets may have one header.
        let has_header = |trail: &Trail| Some(trail.latest) == header && !is_tunnelled(trail.tap);
        // A packet that has been sent comes round again, with its id, inside a tunnel's.
        let is_wrapped =
            |trail: &Trail| matches!(trail.fate, Fate::Sent(_)) && header.is_some_and(|new| new != trail.latest);
        let by_id =
            self.by_id.get(&id).copied().filter(|index| goes_on(&self.all[*index]) && !is_wrapped(&self.all[*index]));
        by_id.or_else(|| self.all.iter().rposition(|trail| has_header(trail) && goes_on(trail)))
    }

    fn begin(&mut self, tap: usize, header: Header) -> Option<usize> {
        (self.all.len() < MOST_TRAILS).then(|| {
            self.all.push(Trail {
                tap,
                first: header,
                latest: header,
                hook: Hook::Link,
                out_link: 0,
                chains: Vec::new(),
                accepted_by: Vec::new(),
                fate: Fate::UnderWay,
            });
            self.all.len() - 1
        })
    }
}

impl Trail {
    fn follow(&mut self, event: Event, header: Option<Header>, is_ours: bool) {
        let Event { place, verdict, .. } = event;
        self.latest = header.unwrap_or(self.latest);
        self.out_link = event.out_link.unwrap_or(self.out_link);
        if event.header.is_some() {
            self.chains = vec![place.chain.clone()];
        }
        if matches!(self.fate, Fate::Taken(_)) {
            self.fate = Fate::UnderWay;
        }
        if is_ours {
            let Some(point) = CHECKPOINTS.iter().find(|point| point.chain == place.chain) else { return };
            self.hook = point.hook;
            self.fate = match (point.hook, point.is_last) {
                (Hook::Postrouting, true) => Fate::Sent(self.out_link),
                (Hook::Input, true) => Fate::Delivered,
                _ => Fate::UnderWay,
            };
            return;
        }
        if matches!(verdict, RuleVerdict::Drop | RuleVerdict::Taken) && [BRIDGE, NETDEV].contains(&place.family) {
            self.hook = Hook::Link;
        }
        match verdict {
            RuleVerdict::Drop => self.fate = Fate::Dropped(place),
            RuleVerdict::Taken => self.fate = Fate::Taken(place),
            RuleVerdict::Jump(chain) if self.chains.len() < MOST_NOTED => self.chains.push(chain),
            RuleVerdict::Accept if place.handle.is_some() && self.accepted_by.len() < MOST_NOTED => {
                self.accepted_by.push(place);
            }
            _ => {}
        }
    }
}
