//! What must hold for any input to the inspector's parsers.

use std::collections::BTreeMap;

use nodenet_core::model::{CensusRequest, Family};

use super::census::Counter;
use super::events::{self, Event};
use super::journeys::Trails;
use super::rule_text::{self, Element};
use super::table::{TABLE, TAPS};
use super::taps::{Condition, Tap, taps};
use super::wire::InspectorRequest;
use crate::canary::wire::decode;

pub fn trace_events(input: &[u8]) {
    let taps = [Tap { flow: 0, is_reply: false, is_tunnelled: false, conditions: Vec::new() }];
    let mut events: Vec<Event> = events::parse(input).collect();
    // The first is made the tap's, so that the others have a trail to join.
    let mut handles = BTreeMap::new();
    if let Some(Event { place, .. }) = events.first_mut() {
        (place.table, place.chain, place.handle) = (TABLE.into(), TAPS.into(), Some(1));
        handles.insert((place.family, 1), 0);
    }
    let (mut trails, count) = (Trails::new(&taps, &handles), events.len());
    events.into_iter().for_each(|event| trails.note(event));
    assert!(trails.all.len() <= count);
    assert!(trails.all.iter().flat_map(|trail| &trail.chains).all(|chain| !chain.contains(char::is_control)));
}

pub fn firewall_rule(input: &[u8]) {
    for family in Family::ALL {
        let members = |_: &str| Some(input.chunks(16).take(8).map(Element::parse).collect());
        assert!(!rule_text::render(input, family, &members).text.contains(char::is_control));
    }
}

pub fn conntrack_entry(input: &[u8]) {
    let request = CensusRequest::default();
    let mut counter = Counter::new(&request);
    counter.count(input);
    let census = counter.finish();
    assert_eq!(census.entries, census.heaviest_sources.len() as u64);
}

/// Whatever is asked, a tap tests a port, and an address or a second port.
pub fn inspector_link(input: &[u8]) {
    let Ok(InspectorRequest::Trace(request)) = decode(&String::from_utf8_lossy(input)) else { return };
    for tap in taps(&request, 9978).unwrap_or_default() {
        let narrows = |condition: &&Condition| match condition {
            Condition::Within(_, ports) => ports.len() <= 8,
            Condition::Equals(_, bytes) => bytes.len() >= 4,
            _ => false,
        };
        assert!(tap.conditions.iter().filter(narrows).count() >= 2);
    }
}
