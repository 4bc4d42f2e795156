//! What happens to a model cluster in one run, and how such runs are made up.

use nodenet_core::model::Family;
use nodenet_core::model::Family::{Ipv4, Ipv6};
use proptest::option::weighted;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::cluster::Source;
use super::degraded::{self, Degraded};
use super::network::{Fault, HERE, Part, Shape};

/// One seed in this many tells of a degraded hop. Those take far longer to play. It is a prime, so
/// that every core gets its share of them.
const DEGRADED_EVERY: u64 = 41;

#[derive(Debug, Clone)]
pub enum Story {
    Broken(Scenario),
    Degraded(Degraded),
}

/// What each seed tells: of outages, and for some seeds of a degraded hop too.
pub struct Stories([BoxedStrategy<Story>; 2]);

impl Stories {
    pub fn new() -> Self {
        Self([scenarios().prop_map(Story::Broken).boxed(), degraded::scenarios().prop_map(Story::Degraded).boxed()])
    }

    pub fn for_property(&self, property: &str) -> &BoxedStrategy<Story> {
        &self.0[usize::from(property.starts_with(['5', '6']))]
    }

    pub fn of(&self, seed: u64) -> &[BoxedStrategy<Story>] {
        &self.0[..if seed.is_multiple_of(DEGRADED_EVERY) { 2 } else { 1 }]
    }
}

#[derive(Debug, Clone)]
pub struct Scenario {
    pub shape: Shape,
    /// It is there before the faults.
    pub warning: Option<Warning>,
    pub ignores_warnings: bool,
    /// None, one or two. Each begins this many milliseconds after the step before.
    pub faults: Vec<(u64, Fault)>,
    /// An agent with nothing saved starts when the last fault has begun.
    pub has_new_agent: bool,
    /// These happen in turn, once the faults are named. With the faults, there are two at most.
    pub disturbances: Vec<Disturbance>,
    /// Mending begins this many milliseconds after the step before.
    pub mended_after: u64,
    /// Of two faults, the one that is mended before the other, unless they are mended together.
    pub mended_first: Option<usize>,
    /// Decides which backends the Services pick.
    pub luck: u64,
}

/// Something odd on the node that breaks no flow.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Warning {
    StrayPod,
    TooManyPodsAllowed,
}

/// Something that happens in every healthy cluster, or that blinds the agent for a while.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Disturbance {
    AgentRestarts,
    CanaryRestarts,
    PeerAgentRestarts(u8),
    PeerCanaryIsReplaced(u8),
    ReplicaIsReplaced(u8),
    Unreadable(Source),
}

impl Warning {
    pub const ALL: [Self; 2] = [Self::StrayPod, Self::TooManyPodsAllowed];

    pub fn finding(self) -> &'static str {
        match self {
            Self::StrayPod => "pool-cidr-mismatch",
            Self::TooManyPodsAllowed => "pool-too-small",
        }
    }
}

pub fn shapes() -> impl Strategy<Value = Shape> {
    const FAMILIES: &[&[Family]] = &[&[Ipv4], &[Ipv6], &[Ipv4, Ipv6]];
    const LAYOUTS: &[(u8, &[u8])] =
        &[(3, &[1, 2]), (3, &[HERE, 2]), (3, &[1]), (2, &[HERE, 1]), (2, &[1]), (4, &[2, 3]), (4, &[HERE, 1, 2])];
    (select(LAYOUTS), select(FAMILIES), any::<bool>(), any::<bool>(), any::<bool>()).prop_map(
        |((nodes, replicas), families, has_tunnel, is_routed, api_is_here)| Shape {
            nodes,
            families,
            has_tunnel,
            has_bridge: !is_routed,
            replicas,
            api_node: if api_is_here { HERE } else { 1 },
        },
    )
}

fn disturbances(shape: Shape) -> Vec<Disturbance> {
    use Disturbance::*;
    use Source::*;
    let mut all = vec![AgentRestarts, CanaryRestarts];
    all.extend([Links, Routes, Sysctls, CniFiles, Api, Objects].map(Unreadable));
    all.extend(shape.peers().flat_map(|node| [PeerAgentRestarts(node), PeerCanaryIsReplaced(node)]));
    all.extend(shape.replicas.iter().copied().filter(|node| *node != HERE).map(ReplicaIsReplaced));
    all
}

fn scenarios() -> impl Strategy<Value = Scenario> {
    let fault = || (0..5500u64, any::<Index>());
    let faults = (weighted(0.85, fault()), weighted(0.25, fault()));
    let warning = (weighted(0.2, select(&Warning::ALL[..])), any::<bool>());
    let rest = (
        proptest::bool::weighted(0.1),
        [weighted(0.3, any::<Index>()), weighted(0.1, any::<Index>())],
        any::<u64>().no_shrink(),
        (0..5500u64, weighted(0.7, 0..2usize)),
    );
    (shapes(), faults, warning, rest).prop_map(
        |(
            shape,
            (first, second),
            (warning, is_ignored),
            (has_new_agent, picked, luck, (mended_after, mended_first)),
        )| {
            let (possible, disturbing) = (shape.faults(), disturbances(shape));
            let mut faults: Vec<(u64, Fault)> =
                first.into_iter().chain(second).map(|(after, index)| (after, *index.get(&possible))).collect();
            faults.dedup_by_key(|(_, fault)| fault.part);
            let mut disturbances: Vec<Disturbance> =
                picked.iter().flatten().map(|index| *index.get(&disturbing)).collect();
            // A new pod would mend a broken one.
            disturbances.retain(|disturbance| {
                !matches!(disturbance, Disturbance::ReplicaIsReplaced(node)
                    if faults.iter().any(|(_, fault)| fault.part == Part::Replica(*node)))
            });
            disturbances.truncate(2 - faults.len());
            let ignores_warnings = is_ignored && warning.is_some();
            Scenario {
                shape,
                warning,
                ignores_warnings,
                faults,
                has_new_agent,
                disturbances,
                mended_after,
                mended_first,
                luck,
            }
        },
    )
}
