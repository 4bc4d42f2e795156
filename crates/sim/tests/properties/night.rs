//! A night of faults, one after another, with an agent on every node.
//!
//! The model network shows a cluster as its node `HERE` sees it. So each agent gets a model of its own, in which its
//! node has changed places with that one.

use std::time::Duration;

use nodenet_core::engine::Input;
use nodenet_core::model::{Family, Finding, Incident, Report};
use nodenet_sim::driver::Driver;

use super::cluster::ModelCluster;
use super::layout::node_name;
use super::network::{Fault, HERE, Packets, Part, ServiceName, Shape};
use super::trial::Agent;

/// Every agent has had every probe pass by then.
const DUSK_MS: u64 = 65_000;
/// From the last fault until the history is read.
const DAWN_MS: u64 = 40_000;

/// A fault as the whole cluster has it. The numbers are nodes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Trouble {
    ForwardingOff(u8),
    Firewall(u8),
    FirewallEverywhere,
    Unplugged(u8),
    DnsRulesLost(u8),
    RouteLost { on: u8, to: u8 },
    ReplicaHangs(u8),
    UpstreamDown,
    ApiServerDown,
}

/// In milliseconds since the simulation began.
#[derive(Debug, Clone, Copy)]
pub struct Outage {
    pub trouble: Trouble,
    pub start: u64,
    pub end: u64,
}

#[derive(Debug)]
pub struct Night {
    pub shape: Shape,
    pub outages: Vec<Outage>,
    /// When each node's agent starts, so that their rounds are out of step.
    starts: Vec<u64>,
    luck: u64,
}

/// What the agent on `viewer` calls a node, and also the other way round.
fn as_seen_by(viewer: u8, node: u8) -> u8 {
    match node {
        HERE => viewer,
        _ if node == viewer => HERE,
        _ => node,
    }
}

impl Trouble {
    fn random(shape: Shape, random: &mut fastrand::Rng) -> Self {
        use Trouble::*;
        let node = random.u8(..shape.nodes);
        let other = (node + random.u8(1..shape.nodes)) % shape.nodes;
        let replica = *random.choice(shape.replicas).unwrap();
        let of_one = [ForwardingOff(node), Firewall(node), Unplugged(node), DnsRulesLost(node), ReplicaHangs(replica)];
        let wider = [RouteLost { on: node, to: other }, FirewallEverywhere, UpstreamDown, ApiServerDown];
        random.choice([&of_one[..], &wider].concat()).unwrap()
    }

    /// The broken parts in that agent's model.
    fn parts(self, viewer: u8, shape: Shape) -> Vec<Part> {
        let seen = |node| as_seen_by(viewer, node);
        match self {
            Self::ForwardingOff(node) => vec![Part::ForwardingSwitch(seen(node))],
            Self::Firewall(node) => vec![Part::ForwardChain(seen(node))],
            Self::FirewallEverywhere => (0..shape.nodes).map(Part::ForwardChain).collect(),
            Self::Unplugged(node) => vec![Part::Nic(seen(node))],
            Self::DnsRulesLost(node) if node == viewer => vec![Part::ServiceRules(ServiceName::Dns)],
            Self::RouteLost { on, to } if on == viewer => vec![Part::RouteTo(seen(to))],
            Self::RouteLost { on, to } if to == viewer => vec![Part::RouteBackFrom(seen(on))],
            Self::DnsRulesLost(_) | Self::RouteLost { .. } => Vec::new(),
            Self::ReplicaHangs(node) => vec![Part::Replica(seen(node))],
            Self::UpstreamDown => vec![Part::Upstream],
            Self::ApiServerDown => vec![Part::ApiServer],
        }
    }
}

impl Night {
    pub fn of(seed: u64) -> Self {
        const FAMILIES: [&[Family]; 3] = [&[Family::Ipv4], &[Family::Ipv6], &[Family::Ipv4, Family::Ipv6]];
        const LAYOUTS: [(u8, &[u8]); 3] = [(3, &[1, 2]), (3, &[0, 2]), (4, &[2, 3])];
        let random = &mut fastrand::Rng::with_seed(seed);
        let ((nodes, replicas), families) = (random.choice(LAYOUTS).unwrap(), random.choice(FAMILIES).unwrap());
        let shape =
            Shape { nodes, families, replicas, has_tunnel: random.bool(), has_bridge: random.bool(), api_node: 0 };
        let mut outages: Vec<Outage> = Vec::new();
        for _ in 0..random.u8(2..=5) {
            let earlier = random.choice(&outages).filter(|_| random.u8(..4) == 0).map(|outage| outage.trouble);
            let start = outages.last().map_or(DUSK_MS, |last| last.end + random.u64(20_000..90_000));
            let trouble = earlier.unwrap_or_else(|| Trouble::random(shape, random));
            outages.push(Outage { trouble, start, end: start + random.u64(20_000..90_000) });
        }
        Self { shape, outages, starts: (0..nodes).map(|_| random.u64(..5000)).collect(), luck: random.u64(..) }
    }

    /// When the history is read.
    pub fn end(&self) -> u64 {
        self.outages.last().map_or(DUSK_MS, |last| last.end) + DAWN_MS
    }

    /// What all of the agents have kept by the morning.
    pub fn play(&self) -> Vec<Incident> {
        (0..self.shape.nodes).flat_map(|node| self.play_on(node)).collect()
    }

    fn play_on(&self, node: u8) -> Vec<Incident> {
        let replicas = Vec::from_iter(self.shape.replicas.iter().map(|replica| as_seen_by(node, *replica))).leak();
        let shape = Shape { replicas, api_node: as_seen_by(node, self.shape.api_node), ..self.shape };
        let mut agent = Driver::new(ModelCluster::new(shape));
        agent.world.random.seed(self.luck ^ u64::from(node));
        agent.clock = self.starts[usize::from(node)];
        agent.restart();
        let mut keeper = Keeper { node, nodes: shape.nodes, records: Vec::new() };
        for Outage { trouble, start, end } in &self.outages {
            let parts = trouble.parts(node, shape);
            let is_announced = matches!(parts[..], [Part::ForwardingSwitch(HERE) | Part::RouteTo(_)]);
            let faults = parts.into_iter().map(|part| Fault { part, family: None, drops: Packets::All }).collect();
            for (time, faults) in [(start, faults), (end, Vec::new())] {
                keeper.watch(&mut agent, *time);
                agent.world.faults = faults;
                if is_announced && agent.tell(Input::HostChanged(Vec::new())) {
                    keeper.keep(&agent.report);
                }
            }
        }
        keeper.watch(&mut agent, self.end());
        keeper.records
    }
}

/// The agent's journal, without its evidence and its disk.
struct Keeper {
    node: u8,
    nodes: u8,
    records: Vec<Incident>,
}

impl Keeper {
    fn watch(&mut self, agent: &mut Agent, until: u64) {
        agent.run_until(Duration::from_millis(until - agent.clock), |agent| {
            self.keep(&agent.report);
            false
        });
    }

    fn keep(&mut self, report: &Report) {
        let findings: Vec<Finding> = report.findings.iter().map(|finding| self.with_true_name(finding)).collect();
        let is_over = |record: &&mut Incident| record.end.is_none() && !findings.iter().any(|it| record.is_of(it));
        self.records.iter_mut().filter(is_over).for_each(|record| record.close(report.time));
        for finding in findings {
            match self.records.iter_mut().rfind(|record| record.is_continued_by(&finding)) {
                Some(record) => drop(record.follow(&finding, report.time)),
                None => self.records.push(Incident::opened(node_name(self.node).into(), finding, 0)),
            }
        }
    }

    fn with_true_name(&self, finding: &Finding) -> Finding {
        let node = (0..self.nodes).find(|node| finding.subject == node_name(*node));
        let subject = node.map_or(finding.subject.clone(), |node| node_name(as_seen_by(self.node, node)).into());
        Finding { subject, ..finding.clone() }
    }
}
