//! One pass over conntrack's entries, in bounded time and memory. No entry is kept, changed or deleted.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use netlink_packet_core::{DefaultNla, Emitable, NLA_F_NESTED, ParseableParametrized};
use netlink_packet_netfilter::conntrack::{ConntrackAttribute, ConntrackMessage, IPTuple, ProtoTuple, Status, Tuple};
use netlink_packet_netfilter::{NetfilterMessage, NetfilterMessageInner};
use nodenet_core::model::{Census, CensusRequest, Mapping, SourceCount, StaleEntry, UDP};

use super::events::Header;
use super::netlink::{IPV4, IPV6, Netfilter, explained};

const IPCTNL_MSG_CT_NEW: u16 = 1 << 8;
const MOST_ENTRIES: u64 = 2_000_000;
const LONGEST: Duration = Duration::from_secs(5);
/// Past this many sources or mappings, the lighter half is forgotten.
const MOST_KEYS: usize = 8192;
const SOURCES_SHOWN: usize = 5;
const MOST_STALE: usize = 64;
const MOST_FRONTS: usize = 64;

pub fn take(request: &CensusRequest) -> io::Result<Census> {
    let (mut counter, began, mut is_partial) = (Counter::new(request), Instant::now(), false);
    // The kernel filters only within one family.
    let dumps = match request.only_udp {
        true => vec![(IPV4, only_udp()), (IPV6, only_udp())],
        false => vec![(0, ConntrackMessage::Get(Vec::new()))],
    };
    for (family, question) in dumps {
        let dumped = Netfilter::dump(family, question, |message| {
            counter.count(message.payload);
            is_partial = counter.entries >= MOST_ENTRIES || began.elapsed() >= LONGEST;
            if is_partial { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        dumped.map_err(|error| explained(error, "conntrack's netlink interface"))?;
    }
    Ok(Census { is_partial, ..counter.finish() })
}

/// A tuple to compare with, and which of its fields count. The crate's own `Get` cannot mark a filter as nested.
fn only_udp() -> ConntrackMessage {
    const IPCTNL_MSG_CT_GET: u8 = 1;
    const CTA_TUPLE_ORIG: u16 = 1;
    const CTA_FILTER: u16 = 25;
    const CTA_FILTER_ORIG_FLAGS: u16 = 1;
    const CTA_FILTER_FLAG_PROTO_NUM: u32 = 1 << 3;
    let nest = |kind: u16, inner: &dyn Emitable| {
        let mut bytes = vec![0; inner.buffer_len()];
        inner.emit(&mut bytes);
        DefaultNla::new(kind | NLA_F_NESTED, bytes)
    };
    let tuple = Tuple::Proto(vec![ProtoTuple::Protocol(UDP.into())]);
    let flags = DefaultNla::new(CTA_FILTER_ORIG_FLAGS, CTA_FILTER_FLAG_PROTO_NUM.to_ne_bytes().into());
    let attributes = vec![nest(CTA_TUPLE_ORIG, &tuple), nest(CTA_FILTER, &flags)];
    ConntrackMessage::Other { message_type: IPCTNL_MSG_CT_GET, attributes }
}

pub struct Entry {
    pub original: Header,
    pub reply: Header,
    pub seconds_left: u32,
    pub is_answered: bool,
}

pub struct Counter<'a> {
    request: &'a CensusRequest,
    entries: u64,
    sources: BTreeMap<IpAddr, u64>,
    /// Each with its client's lead in a running majority vote.
    mappings: BTreeMap<(u8, IpAddr, SocketAddr), (Mapping, u64)>,
    stale: BTreeSet<StaleEntry>,
    fronts: BTreeMap<SocketAddr, u64>,
    /// A Service has answered a flow that its entry does not translate, as behind Open vSwitch. So none needs to be.
    is_translated_later: bool,
}

impl<'a> Counter<'a> {
    pub fn new(request: &'a CensusRequest) -> Self {
        let (sources, mappings, stale, fronts) = Default::default();
        Self { request, entries: 0, sources, mappings, stale, fronts, is_translated_later: false }
    }

    pub fn count(&mut self, payload: &[u8]) {
        if let Some(entry) = parse(payload) {
            self.note(entry);
        }
    }

    pub fn note(&mut self, Entry { original, reply, seconds_left, is_answered }: Entry) {
        self.entries += 1;
        if original.protocol == UDP {
            let (client, service, endpoint) = (original.source, original.destination, reply.source.ip());
            self.note_udp(StaleEntry { client, service, endpoint, seconds_left }, is_answered);
        }
        if self.request.only_udp {
            return;
        }
        *self.sources.entry(original.source.ip()).or_default() += 1;
        thin_out(&mut self.sources, |entries| *entries);
        if reply.destination.ip() != original.source.ip() && reply.destination.port() != 0 {
            self.note_mapping(original.source.ip(), reply);
        }
    }

    fn note_udp(&mut self, entry: StaleEntry, is_answered: bool) {
        let is_translated = |entry: &StaleEntry| entry.service.ip() != entry.endpoint;
        if is_translated(&entry) {
            *self.fronts.entry(entry.service).or_default() += 1;
            thin_out(&mut self.fronts, |entries| *entries);
        }
        if !self.request.is_stale(entry.service, entry.endpoint) {
            return;
        }
        if !is_translated(&entry) && is_answered && !self.is_translated_later {
            self.is_translated_later = true;
            self.stale.retain(is_translated);
        }
        if is_translated(&entry) || !self.is_translated_later {
            self.stale.insert(entry);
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
        let mut fronts = Vec::from_iter(self.fronts);
        fronts.sort_by_key(|(_, entries)| std::cmp::Reverse(*entries));
        Census {
            fronts: fronts.into_iter().map(|(front, _)| front).take(MOST_FRONTS).collect(),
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

fn parse(payload: &[u8]) -> Option<Entry> {
    let message = NetfilterMessage::parse_with_param(payload, IPCTNL_MSG_CT_NEW).ok()?;
    let NetfilterMessageInner::Conntrack(ConntrackMessage::New(attributes)) = message.inner else { return None };
    let (mut original, mut reply, mut seconds_left, mut is_answered) = (None, None, 0, false);
    for attribute in attributes {
        match attribute {
            ConntrackAttribute::CtaTupleOrig(tuple) => original = header(&tuple),
            ConntrackAttribute::CtaTupleReply(tuple) => reply = header(&tuple),
            ConntrackAttribute::CtaTimeout(seconds) => seconds_left = seconds,
            ConntrackAttribute::CtaStatus(status) => is_answered = status.contains(Status::SeenReply),
            _ => {}
        }
    }
    Some(Entry { original: original?, reply: reply?, seconds_left, is_answered })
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
