//! What the engine ought to say of the model's faults, worked out from the model alone.

use std::time::Duration;

use nodenet_core::model::{DNS_PORT, Protocol, Vantage};

use super::blame::Blame;
use super::network::{API_PORT, Destination, Fault, HERE, Journey, Packet, Packets, Part, ServiceName, Shape};

const MESH_PORT: u16 = 9978;

/// A set of the flows that an [`Oracle`] knows, one bit each.
type FlowSet = u128;

/// Every flow that an agent in such a cluster can test.
pub struct Oracle {
    shape: Shape,
    journeys: Vec<Journey>,
    /// The flows that pods and the kubelet use. A fault that loses none of them need not be named.
    felt: FlowSet,
    /// A node is out of service when all the flows of one of these sets are lost.
    essential: [FlowSet; 2],
    upstream: FlowSet,
    /// The flows that prove little: an agent does not see what is masqueraded, and nodes may filter the mesh's port.
    uncertain: FlowSet,
    /// Every fault that there can be, with the flows that it loses.
    possible: Vec<(Fault, FlowSet)>,
}

impl Oracle {
    pub fn new(shape: Shape) -> Self {
        let mut oracle = Self {
            shape,
            journeys: Vec::new(),
            felt: 0,
            essential: [0; 2],
            upstream: 0,
            uncertain: 0,
            possible: Vec::new(),
        };
        for (family, from) in
            shape.families.iter().flat_map(|family| [(*family, Vantage::Pod), (*family, Vantage::Host)])
        {
            let is_first = family == shape.families[0];
            let mut add = |through, to, transport, port, is_large| {
                let bit = oracle.add(shape.journey(from, through, to, Packet { family, transport, port, is_large }));
                let is_used = from == Vantage::Pod && !matches!(to, Destination::Agent(_));
                oracle.felt |= if is_used || (to == Destination::ApiServer && !is_large) { bit } else { 0 };
                let is_uncertain = match to {
                    Destination::ApiServer | Destination::Canary(HERE) => from == Vantage::Pod,
                    Destination::Agent(_) => !is_large,
                    _ => false,
                };
                oracle.uncertain |= if is_uncertain { bit } else { 0 };
                let is_essential = is_used && is_first && !is_large;
                match (through, transport) {
                    (Some(ServiceName::Dns), Protocol::Udp) if is_essential => oracle.essential[0] |= bit,
                    (Some(ServiceName::Api), _) if is_essential => oracle.essential[1] |= bit,
                    _ => {}
                }
            };
            for (node, transport) in
                shape.replicas.iter().flat_map(|node| [(*node, Protocol::Udp), (*node, Protocol::Tcp)])
            {
                add(None, Destination::Replica(node), transport, DNS_PORT, false);
                add(Some(ServiceName::Dns), Destination::Replica(node), transport, DNS_PORT, false);
            }
            if is_first {
                add(None, Destination::ApiServer, Protocol::Tcp, API_PORT, false);
                add(Some(ServiceName::Api), Destination::ApiServer, Protocol::Tcp, API_PORT, false);
            }
            if is_first && from == Vantage::Host {
                add(None, Destination::ApiServer, Protocol::Tcp, API_PORT, true);
            }
            add(Some(ServiceName::Canary), Destination::Canary(HERE), Protocol::Udp, MESH_PORT, false);
            for node in shape.peers() {
                let peer = if from == Vantage::Pod { Destination::Canary(node) } else { Destination::Agent(node) };
                for (transport, is_large) in [(Protocol::Udp, false), (Protocol::Tcp, false), (Protocol::Udp, true)] {
                    add(None, peer, transport, MESH_PORT, is_large);
                }
            }
        }
        for node in shape.replicas {
            oracle.upstream |= oracle.add(shape.journey_upstream(*node));
        }
        let lost_by = |fault: Fault| {
            let cut = oracle.journeys.iter().enumerate().filter(|(_, journey)| journey.is_cut_by(&[fault]));
            (fault, cut.map(|(bit, _)| 1 << bit).sum())
        };
        oracle.possible = shape.faults().into_iter().map(lost_by).collect();
        oracle
    }

    fn add(&mut self, journey: Journey) -> FlowSet {
        self.journeys.push(journey);
        1 << (self.journeys.len() - 1)
    }

    fn lost(&self, faults: &[Fault]) -> FlowSet {
        self.possible.iter().filter(|(fault, _)| faults.contains(fault)).fold(0, |all, (_, lost)| all | lost)
    }

    pub fn is_outage(&self, faults: &[Fault]) -> bool {
        let lost = self.lost(faults);
        self.essential.iter().any(|flows| lost & flows == *flows)
    }

    /// Whether mending this fault alone would give pods back something that they use.
    pub fn is_felt(&self, fault: Fault, faults: &[Fault]) -> bool {
        let others = self.lost(&without(faults, fault));
        match fault.part {
            // An outside name can only be asked for where cluster DNS is whole.
            Part::Upstream => self.lost(&[fault]) == self.upstream && others & (self.essential[0] | self.upstream) == 0,
            _ => self.lost(&[fault]) & self.felt & !others != 0,
        }
    }

    /// How soon the fault must be named. Some probes run in every round, and the others in turn.
    pub fn promised_time(&self, fault: Fault, faults: &[Fault]) -> Duration {
        let is_silent = |node| {
            let packets = self.shape.families.iter().flat_map(|family| {
                [Protocol::Udp, Protocol::Tcp].map(|transport| Packet {
                    family: *family,
                    transport,
                    port: MESH_PORT,
                    is_large: false,
                })
            });
            let mut journeys =
                packets.map(|packet| self.shape.journey(Vantage::Host, None, Destination::Agent(node), packet));
            journeys.all(|journey| journey.is_cut_by(faults))
        };
        Duration::from_secs(match (fault.part, fault.drops) {
            // It may have been switched off, which the API takes a minute to see.
            _ if self.shape.peers().any(is_silent) => 90,
            (_, Packets::Tcp | Packets::Large) => 45,
            (Part::Replica(_) | Part::Upstream, _) | (_, Packets::Dns) => 30,
            _ => 20,
        })
    }

    /// Whether outside names really fail, if only as a symptom.
    pub fn loses_upstream(&self, faults: &[Fault]) -> bool {
        self.lost(faults) & self.upstream != 0
    }

    /// The flows that are sure to be seen working.
    fn working(&self, faults: &[Fault]) -> FlowSet {
        !(self.lost(faults) | self.upstream | self.uncertain)
    }

    /// The flows that would be lost by faults at these hops, counting only faults that fit all that can be seen:
    /// the model's own, and those that the report describes.
    fn could_lose(&self, faults: &[Fault], blames: &[Blame]) -> FlowSet {
        let working = self.working(faults);
        let there = self.possible.iter().filter(|(fault, _)| is_among(blames, *fault)).map(|(_, lost)| *lost);
        let described = blames.iter().map(|blame| self.stopped_by(blame));
        there.chain(described).filter(|lost| lost & working == 0).fold(0, |all, lost| all | lost)
    }

    fn stopped_by(&self, blame: &Blame) -> FlowSet {
        let Some(part) = blame.parts.first() else { return 0 };
        let crossing = self.journeys.iter().enumerate().filter(|(_, journey)| journey.crosses(*part, blame.flows));
        crossing.map(|(bit, _)| 1 << bit).sum()
    }

    /// Whether these hops locate the fault. Two faults together can look exactly like other ones, which then count.
    pub fn locates(&self, faults: &[Fault], blames: &[Blame], fault: Fault) -> bool {
        let own = || self.lost(&[fault]) & self.felt & !(self.uncertain | self.lost(&without(faults, fault)));
        is_among(blames, fault) || (faults.len() > 1 && own() & !self.could_lose(faults, blames) == 0)
    }

    /// Whether one of these hops is at a fault, or at a look-alike of two.
    pub fn is_fair(&self, faults: &[Fault], blames: &[Blame]) -> bool {
        faults.iter().any(|fault| is_among(blames, *fault))
            || (faults.len() > 1 && self.could_lose(faults, blames) & self.lost(faults) != 0)
    }

    /// Whether packets of the very kind that the hop is said to stop get past it, and arrive.
    pub fn clears(&self, faults: &[Fault], blame: &Blame) -> bool {
        blame.parts.is_empty() || self.stopped_by(blame) & self.working(faults) != 0
    }
}

fn is_among(blames: &[Blame], fault: Fault) -> bool {
    blames.iter().any(|blame| blame.parts.contains(&fault.part))
}

fn without(faults: &[Fault], fault: Fault) -> Vec<Fault> {
    faults.iter().copied().filter(|other| *other != fault).collect()
}
