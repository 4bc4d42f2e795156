//! One pass over conntrack's entries, in bounded time and memory. No entry is kept, changed or deleted.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use netlink_packet_core::ParseableParametrized;
use netlink_packet_netfilter::conntrack::{ConntrackAttribute, ConntrackMessage, IPTuple, ProtoTuple, Tuple};
use netlink_packet_netfilter::{NetfilterMessage, NetfilterMessageInner};
use nodenet_core::model::{Census, CensusRequest, Mapping, SourceCount, StaleEntry, UDP};

use super::events::Header;
use super::netlink::{Netfilter, explained};

const IPCTNL_MSG_CT_NEW: u16 = 1 << 8;
const MOST_ENTRIES: u64 = 2_000_000;
const LONGEST: Duration = Duration::from_secs(5);
/// Past this many sources or mappings, the lighter half is forgotten.
const MOST_KEYS: usize = 8192;
const SOURCES_SHOWN: usize = 5;
const MOST_STALE: usize = 64;

pub fn take(request: &CensusRequest) -> io::Result<Census> {
    let (mut counter, began, mut is_partial) = (Counter::new(request), Instant::now(), false);
    let dumped = Netfilter::dump(0, ConntrackMessage::Get(Vec::new()), |message| {
        counter.count(message.payload);
        is_partial = counter.entries >= MOST_ENTRIES || began.elapsed() >= LONGEST;
        if is_partial { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    dumped.map_err(|error| explained(error, "conntrack's netlink interface"))?;
    Ok(Census { is_partial, ..counter.finish() })
}

pub struct Counter<'a> {
    request: &'a CensusRequest,
    entries: u64,
    sources: BTreeMap<IpAddr, u64>,
    /// Each with its client's lead in a running majority vote.
    mappings: BTreeMap<(u8, IpAddr, SocketAddr), (Mapping, u64)>,
    stale: BTreeSet<StaleEntry>,
}

impl<'a> Counter<'a> {
    pub fn new(request: &'a CensusRequest) -> Self {
        Self { request, entries: 0, sources: BTreeMap::new(), mappings: BTreeMap::new(), stale: BTreeSet::new() }
    }

    pub fn count(&mut self, payload: &[u8]) {
        if let Some((original, reply, seconds_left)) = parse(payload) {
            self.note(original, reply, seconds_left);
        }
    }

    pub fn note(&mut self, original: Header, reply: Header, seconds_left: u32) {
        self.entries += 1;
        *self.sources.entry(original.source.ip()).or_default() += 1;
        thin_out(&mut self.sources, |entries| *entries);
        if reply.destination.ip() != original.source.ip() && reply.destination.port() != 0 {
            self.note_mapping(original.source.ip(), reply);
        }
        let mut services = self.request.services.iter().filter(|_| original.protocol == UDP);
        if let Some(service) = services.find(|service| service.address == original.destination)
            && service.endpoints.binary_search(&reply.source.ip()).is_err()
        {
            let (client, service, endpoint) = (original.source, service.address, reply.source.ip());
            self.stale.insert(StaleEntry { client, service, endpoint, seconds_left });
            // The lowest are kept, so that the next census shows the same ones.
            if self.stale.len() > MOST_STALE {
                self.stale.pop_last();
            }
        }
    }

    fn note_mapping(&mut self, client: IpAddr, reply: Header) {
        let (protocol, source, destination) = (reply.protocol, reply.destination.ip(), reply.source);
        let port = reply.destination.port();
        let new = Mapping { protocol, source, destination, entries: 0, lowest_port: port, highest_port: port, client };
        let (mapping, lead) = self.mappings.entry((protocol, source, destination)).or_insert((new, 0));
        mapping.entries += 1;
        (mapping.lowest_port, mapping.highest_port) = (mapping.lowest_port.min(port), mapping.highest_port.max(port));
        if *lead == 0 {
            mapping.client = client;
        }
        *lead = if mapping.client == client { *lead + 1 } else { *lead - 1 };
        thin_out(&mut self.mappings, |(mapping, _)| mapping.entries);
    }

    pub fn finish(self) -> Census {
        let sources = self.sources.into_iter().map(|(address, entries)| SourceCount { address, entries });
        let mut heaviest_sources: Vec<SourceCount> = sources.collect();
        heaviest_sources.sort_by_key(|source| std::cmp::Reverse(source.entries));
        heaviest_sources.truncate(SOURCES_SHOWN);
        let mappings = self.mappings.into_values().map(|(mapping, _)| mapping);
        Census {
            entries: self.entries,
            is_partial: false,
            heaviest_sources,
            fullest_mapping: mappings.max_by_key(|mapping| (mapping.is_exhausted(), mapping.entries)),
            stale: self.stale.into_iter().collect(),
        }
    }
}

fn thin_out<K: Ord, V>(counts: &mut BTreeMap<K, V>, weight: fn(&V) -> u64) {
    if counts.len() > MOST_KEYS {
        let mut weights: Vec<u64> = counts.values().map(weight).collect();
        let median = *weights.select_nth_unstable(MOST_KEYS / 2).1;
        counts.retain(|_, value| weight(value) > median);
    }
}

fn parse(payload: &[u8]) -> Option<(Header, Header, u32)> {
    let message = NetfilterMessage::parse_with_param(payload, IPCTNL_MSG_CT_NEW).ok()?;
    let NetfilterMessageInner::Conntrack(ConntrackMessage::New(attributes)) = message.inner else { return None };
    let (mut original, mut reply, mut seconds_left) = (None, None, 0);
    for attribute in attributes {
        match attribute {
            ConntrackAttribute::CtaTupleOrig(tuple) => original = header(&tuple),
            ConntrackAttribute::CtaTupleReply(tuple) => reply = header(&tuple),
            ConntrackAttribute::CtaTimeout(seconds) => seconds_left = seconds,
            _ => {}
        }
    }
    Some((original?, reply?, seconds_left))
}

fn header(tuple: &[Tuple]) -> Option<Header> {
    let (mut protocol, mut addresses, mut ports) = (0, [None, None], [0, 0]);
    for part in tuple {
        match part {
            Tuple::Ip(fields) => fields.iter().for_each(|field| match field {
                IPTuple::SourceAddress(ip) => addresses[0] = Some(*ip),
                IPTuple::DestinationAddress(ip) => addresses[1] = Some(*ip),
                _ => {}
            }),
            Tuple::Proto(fields) => fields.iter().for_each(|field| match field {
                ProtoTuple::Protocol(number) => protocol = (*number).into(),
                ProtoTuple::SourcePort(port) => ports[0] = *port,
                ProtoTuple::DestinationPort(port) => ports[1] = *port,
                _ => {}
            }),
            _ => {}
        }
    }
    Some(Header { protocol, source: (addresses[0]?, ports[0]).into(), destination: (addresses[1]?, ports[1]).into() })
}
