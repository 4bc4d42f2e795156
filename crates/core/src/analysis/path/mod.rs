//! Which pieces of the network a probe or a connection crosses, and where the failing probes are lost.

mod connection;
mod lossy_places;
mod naming;
mod probes;
mod tomography;
mod trace;

use std::net::IpAddr;

pub use connection::{Connection, End, Way, query_ways};
pub use lossy_places::{CLEAR_LEAD, LossObservation, LossyPlace, rank_lossy_places};
pub use naming::describe;
pub use probes::{full_topology, paths, topology};
pub use tomography::{Candidate, PathObservation, Suspect, locate};
pub use trace::{OUTSIDE, trace};

use crate::model::{Family, Flows, Hop, Protocol, Vantage};

/// What a firewall or a link can tell one probe's packets from another's by.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Class {
    pub family: Family,
    pub vantage: Vantage,
    pub transport: Protocol,
    /// The port on the backend, where it is known.
    pub port: Option<u16>,
    /// It needs full-size packets.
    pub large: bool,
}

/// One way that a probe can take. Through a Service there is one for each backend.
#[derive(Debug, Clone, PartialEq)]
pub struct Path {
    pub class: Class,
    pub steps: Vec<Step>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Step {
    pub hop: Hop,
    pub crossing: Crossing,
    /// The packet is inside a tunnel's UDP packet here, so this hop cannot see its transport or port.
    pub wrapped: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Crossing {
    /// A pass clears the hop.
    Sure,
    /// A fault here could fail the probe, but a pass proves nothing: the packet may go another way, or belong to a
    /// connection that was let through earlier.
    Maybe,
    /// A DNS server crosses it on the probe's behalf, unless it has the answer cached. A fault here can show as any
    /// kind of failure.
    BehindCache,
}

impl Class {
    pub fn is_in(self, flows: Flows) -> bool {
        flows.family.is_none_or(|family| family == self.family)
            && flows.vantage.is_none_or(|vantage| vantage == self.vantage)
            && flows.transport.is_none_or(|transport| transport == self.transport)
            && flows.port.is_none_or(|port| Some(port) == self.port)
            && (self.large || !flows.only_large)
    }
}

impl Path {
    /// How the path crosses this hop with packets that are among these flows, if it does.
    pub fn crossing(&self, hop: &Hop, flows: Flows) -> Option<Crossing> {
        self.crossings(hop, flows).next()
    }

    /// Every such crossing: a replica on this node crosses some hops again on its way upstream.
    pub fn crossings(&self, hop: &Hop, flows: Flows) -> impl Iterator<Item = Crossing> {
        let concerns = move |step: &&Step| step.hop == *hop && self.is_among(step, flows);
        self.steps.iter().filter(concerns).map(|step| step.crossing)
    }

    /// Whether the packets at this step are among these flows.
    pub fn is_among(&self, step: &Step, flows: Flows) -> bool {
        match step.crossing {
            // The server's own query comes from another sender, and may use either transport.
            Crossing::BehindCache => self.class.is_in(Flows { vantage: None, transport: None, ..flows }),
            _ => self.class_at(step).is_in(flows),
        }
    }

    pub fn class_at(&self, step: &Step) -> Class {
        if step.wrapped { Class { transport: Protocol::Udp, port: None, ..self.class } } else { self.class }
    }

    pub fn last_backend(&self) -> Option<IpAddr> {
        self.steps.iter().rev().find_map(|step| match step.hop {
            Hop::Backend(address) => Some(address),
            _ => None,
        })
    }
}

/// Whether losing this many tries in a row can be chance, when only this share of them meets a fault.
pub fn could_be_chance(share: f64, lost_in_a_row: u32) -> bool {
    // A cluster makes millions of tries a day, and a suspicion has to be seen twice.
    const LEAST_LIKELY: f64 = 1e-5;
    share.powi(i32::try_from(lost_in_a_row).unwrap_or(i32::MAX)) >= LEAST_LIKELY
}
