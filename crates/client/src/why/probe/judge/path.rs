//! From one origin to one address, and what troubles it.

use super::{Origin, Place, words};
use crate::why::flow::{Flow, FlowEnd};
use crate::why::probe::order::fronts_of;
use crate::why::probe::wire::{Connection, Fault, Held, Micros};
use crate::why::report::Record;

/// A round trip that no network inside one cluster needs, and one that none on Earth does.
const SLOW_INSIDE: Micros = 100_000;
const SLOW_OUTSIDE: Micros = 500_000;
/// A cold cache or a pause for garbage stalls one try. So one alone counts only if it is this long.
pub const LONG_STALL: Micros = 2_500_000;

pub struct Path<'a> {
    pub origin: &'a Origin,
    pub from: &'a FlowEnd,
    /// The leg's index in the flow and its end. `None` for a Service's address.
    pub leg: Option<(usize, &'a FlowEnd)>,
    pub connection: &'a Connection,
    pub troubles: Vec<Trouble>,
}

/// In the order that a connection meets them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::EnumIter)]
pub enum Trouble {
    NoLocalPort,
    /// No try opens.
    Dead,
    /// Some tries are turned away.
    Flaky,
    Lossy,
    LargePackets,
    Tls,
    Reset,
    Hung,
    Status,
    Slow,
    IdleReset,
    IdleDropped,
    Undecided,
}

impl Trouble {
    pub fn keeps_from_opening(self) -> bool {
        matches!(self, Self::NoLocalPort | Self::Dead | Self::Flaky | Self::Lossy)
    }

    /// Only the program at the other end can cause it.
    pub fn is_the_servers(self) -> bool {
        matches!(self, Self::Tls | Self::Status)
    }

    pub fn of(fault: &Fault) -> Self {
        match fault {
            Fault::Timeout => Self::Lossy,
            Fault::Unreachable | Fault::Refused | Fault::NoSource => Self::Flaky,
            Fault::Reset(_) => Self::Reset,
            Fault::Hung(_) => Self::Hung,
            Fault::Status(_) => Self::Status,
            Fault::Certificate { .. } | Fault::Handshake(_) => Self::Tls,
            Fault::Undecided(_) => Self::Undecided,
        }
    }
}

/// The paths of one origin that count. `legs` are those that it was told to try.
pub fn of<'a>(flow: &'a Flow, origin: &'a Origin, legs: &[usize], record: &mut Record) -> Vec<Path<'a>> {
    let (from, results) = (&flow.clients[origin.client], &origin.results);
    let path = |leg: Option<(usize, &'a FlowEnd)>, connection| {
        let stays_inside = flow.service.is_some() && flow.legs.iter().all(|leg| !leg.to.is_outside());
        let is_inside = origin.place != Place::Here && leg.map_or(stays_inside, |(_, to)| !to.is_outside());
        let mut troubles = troubles(origin, connection, if is_inside { SLOW_INSIDE } else { SLOW_OUTSIDE });
        if troubles.is_empty() && is_answered_by_sidecar(flow, origin) {
            troubles.push(Trouble::Undecided);
        }
        Path { origin, from, leg, connection, troubles }
    };
    let mut paths: Vec<Path> =
        fronts_of(flow).filter_map(|front| Some(path(None, results.connection(front)?))).collect();
    let mut backends = Vec::new();
    for (index, leg) in legs.iter().map(|index| (*index, &flow.legs[*index])) {
        let Some(first) = leg.socket().and_then(|socket| results.connection(socket)) else { continue };
        backends.push(path(Some((index, &leg.to)), first));
        // A client of an outside name gets any of its addresses, and passes over a family that does not open.
        let is_by_name = leg.to.is_outside() && leg.to.addresses.is_empty();
        for other in results.connections.iter().filter(|other| is_by_name && other.address != first.address) {
            if other.opened > 0 || other.address.is_ipv4() == first.address.is_ipv4() {
                backends.push(path(Some((index, &leg.to)), other));
            } else if first.opened > 0 && from.address_towards(Some(other.address.ip())).is_some() {
                let how = words::fate(other);
                record.note(format!(
                    "from {}, {} {how}, so a client must fall back on another address",
                    from.name, other.address
                ));
            }
        }
    }
    if paths.is_empty() && backends.is_empty() {
        // The objects led nowhere, and the name has an address all the same.
        let best = results.connections.iter().min_by_key(|connection| connection.opened == 0);
        let is_alike = |it: &&Connection| best.is_some_and(|best| best.address.is_ipv4() == it.address.is_ipv4());
        paths.extend(results.connections.iter().filter(is_alike).map(|it| path(None, it)));
    }
    // A policy or a mesh may admit a flow only by its Service's address, and the client dials nothing else.
    let always_fails = |path: &Path| path.connection.failed() == path.connection.tries;
    let is_front_sound = !paths.is_empty() && paths.iter().all(|front| front.connection.failed() == 0);
    if is_front_sound && !backends.is_empty() && backends.iter().all(always_fails) {
        record.note(format!("the Service answers {}, though its backends cannot be dialled directly", from.name));
        backends.clear();
    }
    paths.extend(backends);
    paths
}

/// A sidecar accepts every connection itself, so only a reply to a request comes from further away.
pub fn is_answered_by_sidecar(flow: &Flow, origin: &Origin) -> bool {
    let pod = flow.clients[origin.client].pod.as_ref().filter(|_| origin.place == Place::Pod);
    flow.url.is_none() && pod.is_some_and(|pod| pod.sidecar().is_some())
}

fn troubles(origin: &Origin, connection: &Connection, slow_round_trip: Micros) -> Vec<Trouble> {
    let are_ports_scarce = origin.results.counters.is_some_and(|counters| counters.ports_in_use * 2 >= counters.ports);
    if are_ports_scarce && connection.count(|fault| *fault == Fault::NoSource) > 0 {
        return vec![Trouble::NoLocalPort];
    }
    if connection.opened == 0 && connection.count(Fault::is_before_opening) > 0 {
        return vec![Trouble::Dead];
    }
    if connection.passing_packet.is_some() {
        return vec![Trouble::LargePackets];
    }
    let mut troubles: Vec<Trouble> = connection.faults.iter().map(|(fault, _)| Trouble::of(fault)).collect();
    troubles.extend((connection.resent > 0).then_some(Trouble::Lossy));
    if troubles.contains(&Trouble::Flaky) {
        troubles.retain(|trouble| *trouble != Trouble::Lossy);
    }
    let stalls = connection.slow >= 2 || (connection.slow == 1 && connection.worst.total >= LONG_STALL);
    if troubles.is_empty() && (stalls || connection.round_trip >= slow_round_trip) {
        troubles.push(Trouble::Slow);
    }
    troubles.extend(connection.held.contains(&Held::Reset).then_some(Trouble::IdleReset));
    troubles.extend(connection.held.contains(&Held::Dropped).then_some(Trouble::IdleDropped));
    troubles
}

impl Path<'_> {
    pub fn has(&self, trouble: Trouble) -> bool {
        self.troubles.contains(&trouble)
    }

    pub fn to(&self) -> Option<&FlowEnd> {
        self.leg.map(|(_, to)| to)
    }

    pub fn shares_origin_with(&self, other: &Self) -> bool {
        self.origin.client == other.origin.client
    }

    pub fn is_untrusted(&self) -> bool {
        self.connection.count(|fault| matches!(fault, Fault::Certificate { is_untrusted: true, .. })) > 0
    }

    /// How many tries show this trouble, and of how many.
    pub fn share(&self, trouble: Trouble) -> (usize, usize) {
        let connection = self.connection;
        let held = |fate| (connection.held.iter().filter(|held| **held == fate).count(), connection.held.len());
        let faults = connection.count(|fault| Trouble::of(fault) == trouble);
        let count = match trouble {
            Trouble::IdleReset => return held(Held::Reset),
            Trouble::IdleDropped => return held(Held::Dropped),
            Trouble::NoLocalPort | Trouble::Dead | Trouble::Flaky => connection.count(Fault::is_before_opening),
            Trouble::LargePackets => connection.tries,
            Trouble::Lossy => faults + connection.resent,
            Trouble::Slow => connection.slow,
            _ => faults,
        };
        (count, connection.tries)
    }
}
