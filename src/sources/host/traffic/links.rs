//! The totals of the links that lead off the node.

use std::collections::BTreeMap;
use std::io;

use netlink_packet_route::link::Stats64;
use netlink_packet_route::tc::TcHandle;
use nodenet_core::model::{Counter, Link, LinkTraffic, Volume};

use super::driver::Drivers;
use super::{TrafficQuery, rises};
use crate::sources::netlink::{Client, queues, statistics};

/// The largest cloud machines have about as many cards.
const MOST_WATCHED: usize = 16;

pub struct LinkTotals {
    pub totals: LinkTraffic,
    pub qdisc: Option<TcHandle>,
}

pub fn read(client: &mut Client, drivers: &mut Drivers, query: &TrafficQuery) -> io::Result<BTreeMap<u32, LinkTotals>> {
    let watched = watched(query);
    drivers.keep_only(&watched);
    let mut found = BTreeMap::new();
    for link in watched {
        let Some(statistics) = statistics::of_link(client, link.index)? else { continue };
        let mut totals = decode(link.index, &statistics);
        // A tunnel's errors are packets for nodes that do not exist, which any pod can send.
        if link.is_tunnel() && !(query.is_uplink)(link) {
            totals.counters.clear();
        }
        let root = queues::root(client, link.index)?;
        totals.counters.extend(root.as_ref().map(|root| (Counter::QueueDrops, root.dropped.into())));
        let filtered = queues::ingress(client, link.index)?.map_or(0, |ingress| ingress.dropped);
        totals.counters.insert(Counter::FilterDrops, filtered.into());
        if link.kind.is_empty() {
            totals.counters.extend(drivers.counters(link));
        }
        let qdisc = root.as_ref().map(|root| root.handle);
        totals.queue = root.map(|root| root.queue);
        found.insert(link.index, LinkTotals { totals, qdisc });
    }
    Ok(found)
}

/// The uplinks, and what may lie above or below one. An `ifb` queues what another link receives.
fn watched<'a>(query: &TrafficQuery<'a>) -> Vec<&'a Link> {
    // The bandwidth plugin and Calico make an ifb for each pod that has a limit of its own.
    let is_one_pods = |link: &Link| ["bwp", "bwcali"].iter().any(|prefix| link.name.starts_with(prefix));
    let order = |link: &Link| match link.kind.as_str() {
        _ if (query.is_uplink)(link) => Some(0),
        "" | "bond" | "team" | "vlan" => Some(1),
        "ifb" if !is_one_pods(link) => Some(2),
        _ => link.is_tunnel().then_some(3),
    };
    let mut links: Vec<&Link> = query.links.iter().filter(|link| link.up && order(link).is_some()).collect();
    links.sort_by_key(|link| order(link));
    links.truncate(MOST_WATCHED);
    links
}

pub fn decode(index: u32, link: &Stats64) -> LinkTraffic {
    // Drivers differ in which of these they count, and some count one packet in several, or as an error too.
    let overruns = link.rx_missed_errors.max(link.rx_fifo_errors).max(link.rx_over_errors);
    let damaged = link.rx_crc_errors.max(link.rx_frame_errors).max(link.rx_errors.saturating_sub(overruns));
    LinkTraffic {
        index,
        sent: Volume { bytes: link.tx_bytes, packets: link.tx_packets },
        received: Volume { bytes: link.rx_bytes, packets: link.rx_packets },
        queue: None,
        counters: BTreeMap::from([
            (Counter::ReceiveErrors, damaged),
            (Counter::ReceiveOverruns, overruns),
            (Counter::ReceiveDrops, link.rx_dropped),
            (Counter::SendErrors, link.tx_errors),
            (Counter::SendDrops, link.tx_dropped),
        ]),
    }
}

impl LinkTotals {
    /// `None` if the link was idle, or its driver has started counting again.
    pub fn since(&self, before: &Self) -> Option<LinkTraffic> {
        let mut counters = rises(&self.totals.counters, &before.totals.counters);
        if self.qdisc != before.qdisc {
            counters.remove(&Counter::QueueDrops);
        }
        let sent = self.totals.sent.since(before.totals.sent)?;
        let received = self.totals.received.since(before.totals.received)?;
        let is_idle = sent.packets == 0 && received.packets == 0 && counters.is_empty();
        (!is_idle).then(|| LinkTraffic { sent, received, counters, ..self.totals.clone() })
    }
}
