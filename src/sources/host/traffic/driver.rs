//! The drops that only a card's driver counts.

use std::collections::BTreeMap;

use nodenet_core::model::{Counter, Counters, Link};

const KNOWN: [(&str, Counter); 6] = [
    ("bw_in_allowance_exceeded", Counter::InboundAllowance),
    ("bw_out_allowance_exceeded", Counter::OutboundAllowance),
    ("pps_allowance_exceeded", Counter::PacketAllowance),
    ("conntrack_allowance_exceeded", Counter::ConntrackAllowance),
    ("linklocal_allowance_exceeded", Counter::LinkLocalAllowance),
    // VMware's vmxnet3, once for each queue.
    ("pkts rx OOB", Counter::ReceiveOverruns),
];

/// By the link's index. Some drivers ask their firmware for thousands of values, so one with none of use is left alone.
#[derive(Default)]
pub struct Drivers(BTreeMap<u32, Layout>);

/// Where the known counters are among a driver's values.
#[derive(Default)]
pub struct Layout {
    length: usize,
    places: Vec<(usize, Counter)>,
}

impl Drivers {
    pub fn keep_only(&mut self, links: &[&Link]) {
        self.0.retain(|index, _| links.iter().any(|link| link.index == *index));
    }

    pub fn counters(&mut self, link: &Link) -> Counters {
        // Many drivers have no statistics, and say so by an error.
        let learn = || Layout::of(&nodenet_sys::ethtool::names(&link.name).unwrap_or_default());
        let layout = self.0.entry(link.index).or_insert_with(learn);
        if layout.places.is_empty() {
            return Counters::new();
        }
        let Ok(values) = nodenet_sys::ethtool::values(&link.name) else { return Counters::new() };
        layout.pick(&values).unwrap_or_else(|| {
            self.0.remove(&link.index);
            Counters::new()
        })
    }
}

impl Layout {
    pub fn of(names: &[String]) -> Self {
        let known = |name: &String| KNOWN.iter().find(|(known, _)| known == name).map(|(_, counter)| *counter);
        let places = names.iter().enumerate().filter_map(|(place, name)| Some((place, known(name)?)));
        Self { length: names.len(), places: places.collect() }
    }

    /// `None` if the values have moved, as when the card has been given more queues.
    pub fn pick(&self, values: &[u64]) -> Option<Counters> {
        (values.len() == self.length).then_some(())?;
        let mut counters = Counters::new();
        for (place, counter) in &self.places {
            let total = counters.entry(*counter).or_default();
            *total = total.saturating_add(*values.get(*place)?);
        }
        Some(counters)
    }
}
