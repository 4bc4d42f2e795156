//! One trace, from making the tables to saying what became of each packet.

use std::collections::BTreeSet;
use std::io;
use std::time::{Duration, Instant};

use nodenet_core::model::{Blockage, Family, Journey, JourneyEnd, Packet, TraceRequest};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketType, netdevice};

use super::events::{self, Header};
use super::journeys::{Fate, Trail, Trails};
use super::netlink::{Netfilter, explained};
use super::owner;
use super::ruleset::Ruleset;
use super::table::Tables;
use super::taps::{Tap, taps};

/// Past this many, the trace ends early.
const MOST_EVENTS: usize = 100_000;
/// These keep the answer within one line of the socket.
const JOURNEYS_A_FLOW: usize = 6;
const MOST_JOURNEYS: usize = 96;
const NEEDS: &str = "nftables with tracing and owned tables, which came with Linux 5.12";

pub struct Trace {
    events: Netfilter,
    tables: Tables,
    taps: Vec<Tap>,
    ends: Instant,
}

impl Trace {
    pub fn start(request: &TraceRequest, mesh_port: u16) -> io::Result<Self> {
        let taps = taps(request, mesh_port)?;
        let arm = || {
            let events = Netfilter::open()?;
            events.subscribe_to_traces()?;
            Ok((events, Tables::create(&taps, &link_names(&request.links))?))
        };
        let (events, tables) = arm().map_err(|error| explained(error, NEEDS))?;
        Ok(Self { events, tables, taps, ends: Instant::now() + Duration::from_millis(request.millis) })
    }

    pub fn finish(mut self) -> io::Result<Vec<(usize, Journey)>> {
        let mut trails = Trails::new(&self.taps, &self.tables.taps);
        let (mut left, mut is_whole) = (MOST_EVENTS, true);
        while left > 0 {
            left -= 1;
            match self.events.receive(self.ends) {
                Ok(Some(datagram)) => events::parse(datagram).for_each(|event| trails.note(event)),
                Ok(None) => break,
                Err(error) if Errno::from_io_error(&error) == Some(Errno::NOBUFS) => is_whole = false,
                Err(error) => return Err(error),
            }
        }
        let trails = trails.all;
        drop(self.tables);

        let mut ruleset = Ruleset::open()?;
        let mut journeys = BTreeSet::new();
        for trail in &trails {
            let tap = &self.taps[trail.tap];
            let journey = journey(trail, tap, &mut ruleset);
            // Where events were lost, a drop that was seen is still true, and nothing else is sure.
            if (is_whole && left > 0) || journey.blockage().is_some() {
                journeys.insert((journey.blockage().is_none(), tap.flow, journey));
            }
        }
        let mut kept: Vec<(usize, Journey)> = Vec::new();
        for (_, flow, journey) in journeys {
            if kept.len() < MOST_JOURNEYS && kept.iter().filter(|(other, _)| *other == flow).count() < JOURNEYS_A_FLOW {
                kept.push((flow, journey));
            }
        }
        Ok(kept)
    }
}

/// Without those that have gone.
fn link_names(indexes: &[u32]) -> Vec<String> {
    let Ok(socket) = rustix::net::socket(AddressFamily::UNIX, SocketType::DGRAM, None) else { return Vec::new() };
    indexes.iter().filter_map(|index| netdevice::index_to_name(&socket, *index).ok()).collect()
}

fn journey(trail: &Trail, tap: &Tap, ruleset: &mut Ruleset) -> Journey {
    let family = Family::of(trail.first.source.ip());
    // A tunnel's packets go to its port in both directions.
    let from_server = tap.is_reply && !tap.is_tunnelled;
    let packet = |header: Header| Packet {
        protocol: header.protocol,
        source: header.source.ip(),
        destination: header.destination.ip(),
        port: if from_server { header.source.port() } else { header.destination.port() },
    };
    let end = match &trail.fate {
        Fate::Dropped(place) | Fate::Taken(place) => JourneyEnd::Stopped(Blockage {
            rule: ruleset.rule(place, &trail.chains, family).0,
            hook: trail.hook,
            packet: packet(trail.latest),
            is_iptables: owner::is_iptables(place, &trail.chains),
        }),
        Fate::Sent(link) => JourneyEnd::Sent(*link),
        Fate::Delivered => JourneyEnd::Delivered,
        Fate::UnderWay => JourneyEnd::Vanished(trail.hook),
    };
    // A reply's addresses change only as conntrack undoes what a rule did to the probe.
    let is_translated = !tap.is_reply && trail.latest.destination != trail.first.destination;
    let may_be_diverted = is_translated || (!tap.is_reply && trail.fate == Fate::Delivered);
    let mut accepting = trail.accepted_by.iter().filter(|_| may_be_diverted);
    let sent_by = accepting.find_map(|place| {
        let (rule, diverts) = ruleset.rule(place, &[], family);
        diverts.then_some(rule)
    });
    Journey {
        packet: packet(trail.first),
        is_reply: tap.is_reply,
        is_tunnelled: tap.is_tunnelled,
        sent_to: (is_translated || sent_by.is_some()).then_some(trail.latest.destination),
        sent_by,
        is_masqueraded: !tap.is_reply && trail.latest.source.ip() != trail.first.source.ip(),
        end,
    }
}
