//! The ways in which a part of the model network works badly without being broken.

use std::time::Duration;

use nodenet_core::model::{DNS_PORT, Family, Uptime};

use super::network::{HERE, Journey, Packet, Part, Shape};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Degradation {
    pub part: Part,
    /// `None` for both.
    pub family: Option<Family>,
    pub harm: Harm,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Harm {
    /// This share of the round trips, each by itself.
    Loses(f64),
    /// Every round trip, by this many milliseconds.
    Delays(u64),
    /// A full queue delays by up to this long, and loses this share of the small packets and more of the large.
    Queues(u64, f64),
    /// The process waits this long for a CPU. Its kernel still accepts connections at once.
    Starves(u64),
}

impl Degradation {
    /// The time that it adds to one round trip, or `None` if that is lost.
    pub fn meets(&self, journey: &Journey, is_for_the_process: bool, random: &mut fastrand::Rng) -> Option<Duration> {
        let is_met = |packet: &Packet| self.family.is_none_or(|family| family == packet.family);
        let Some(packet) = journey.packet_at(self.part).filter(is_met) else { return Some(Duration::ZERO) };
        let (milliseconds, lost) = match self.harm {
            Harm::Loses(share) => (0, share),
            Harm::Delays(milliseconds) => (milliseconds, 0.0),
            Harm::Queues(most, share) => {
                (random.u64(most * 3 / 4..=most), if packet.is_large { share.sqrt() } else { share })
            }
            Harm::Starves(milliseconds) if is_for_the_process && packet.port == DNS_PORT => (milliseconds, 0.0),
            Harm::Starves(_) => (0, 0.0),
        };
        (random.f64() >= lost).then(|| Duration::from_millis(milliseconds))
    }
    /// How long this canary, if it is the starved one, sits on an echo. It runs for a moment after each wait.
    pub fn holds(&self, node: u8, now: Uptime) -> Duration {
        match (self.part, self.harm) {
            (Part::Canary(starved), Harm::Starves(wait)) if starved == node => {
                Duration::from_millis(wait - now.0 % wait)
            }
            _ => Duration::ZERO,
        }
    }
}

impl Shape {
    /// The links, which carry everything of a node's.
    pub fn links(&self) -> Vec<Part> {
        (0..self.nodes).map(Part::Nic).chain(self.peers().map(Part::WireTo)).collect()
    }

    /// The parts that only pods' packets cross.
    pub fn ways_of_pods(&self) -> Vec<Part> {
        [Part::CanaryLink, Part::PodNetwork, Part::ForwardChain(HERE)]
            .into_iter()
            .chain(self.peers().map(Part::ForwardChain))
            .collect()
    }
}
