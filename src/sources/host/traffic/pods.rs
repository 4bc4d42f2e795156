//! Which pods send and receive the most. This grows with the pods, so it is only read on request.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io;

use nodenet_core::model::{PodTraffic, Volume};

use super::TrafficQuery;
use crate::sources::netlink::{Client, links, neighbours, statistics};

/// In each direction. The busiest may only be talking to each other.
const MOST_KEPT: usize = 6;
/// A pod that moves less in a sample fills no link.
const LEAST_BYTES: u64 = 50_000;

#[derive(Default)]
pub struct PodLinks {
    /// What each pod had sent and received at the last reading, by its link's index.
    totals: Option<BTreeMap<u32, [Volume; 2]>>,
    /// The names and addresses of the links that were busiest. Finding them takes whole tables.
    known: BTreeMap<u32, PodTraffic>,
}

impl PodLinks {
    /// Since the last call. `None` unless both were asked for, and could be read.
    pub fn busiest(&mut self, client: &mut Client, query: &TrafficQuery) -> Option<Vec<PodTraffic>> {
        let before = std::mem::take(self);
        if !query.wants_pods {
            return None;
        }
        let totals = self.totals.insert(totals(client, query).ok()?);
        let earlier = before.totals?;
        let rise = |(index, [sent, received]): (&u32, &[Volume; 2])| {
            let [sent_before, received_before] = *earlier.get(index)?;
            Some((*index, [sent.since(sent_before)?, received.since(received_before)?]))
        };
        let mut rises: Vec<(u32, [Volume; 2])> = totals.iter().filter_map(rise).collect();
        let mut busiest = BTreeMap::new();
        for way in 0..2 {
            rises.sort_by_key(|(_, rise)| Reverse(rise[way].bytes));
            busiest.extend(rises.iter().take(MOST_KEPT).filter(|(_, rise)| rise[way].bytes >= LEAST_BYTES).copied());
        }
        self.known = before.known;
        self.known.retain(|index, _| totals.contains_key(index));
        let new: BTreeSet<u32> = busiest.keys().copied().filter(|index| !self.known.contains_key(index)).collect();
        if !new.is_empty() {
            let mut behind = neighbours::behind(client, &new).ok()?;
            for index in new {
                let Ok(link) = links::name(client, index) else { continue };
                let addresses = behind.remove(&index).unwrap_or_default();
                self.known.insert(index, PodTraffic { link, addresses, ..PodTraffic::default() });
            }
        }
        let named = |(index, [sent, received]): (u32, [Volume; 2])| {
            Some(PodTraffic { sent, received, ..self.known.get(&index)?.clone() })
        };
        Some(busiest.into_iter().filter_map(named).collect())
    }
}

fn totals(client: &mut Client, query: &TrafficQuery) -> io::Result<BTreeMap<u32, [Volume; 2]>> {
    let others: BTreeSet<u32> = query.links.iter().map(|link| link.index).collect();
    let mut totals = BTreeMap::new();
    statistics::of_every_link(client, |index, link| {
        if !others.contains(&index) && totals.len() < links::MOST_LINKS {
            let nodes_end = super::links::decode(index, &link);
            totals.insert(index, [nodes_end.received, nodes_end.sent]);
        }
    })?;
    Ok(totals)
}
