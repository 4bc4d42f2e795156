//! The policies of kubernetes-sigs/network-policy-api, whose two tiers come before and after the NetworkPolicies.

mod peers;
mod spec;

use std::fmt;

use serde_json::Value;

pub use self::peers::Doubt;
pub(super) use self::spec::Pods;
pub use self::spec::{Action, Tier};
use self::spec::{Peer, Rule, Spec};
use super::{Direction, End, Flow, Selector};

/// An AdminNetworkPolicy, a BaselineAdminNetworkPolicy or a ClusterNetworkPolicy.
#[derive(Debug, Clone)]
pub struct AdminPolicy {
    pub kind: &'static str,
    pub name: String,
    pub tier: Tier,
    spec: Spec,
}

/// A rule that a flow meets, or may meet.
#[derive(Debug, Clone, Copy)]
pub struct Hit<'a> {
    pub policy: &'a AdminPolicy,
    pub action: Action,
    pub doubt: Option<Doubt<'a>>,
    /// It has a peer that is not understood, and so denies everything.
    pub fails_closed: bool,
    direction: Direction,
    index: usize,
}

/// What all three tiers make of a flow in one direction.
#[derive(Debug, Clone)]
pub struct Decision<'a> {
    /// `None` unless every way through the doubtful rules ends alike.
    pub allows: Option<bool>,
    /// In the order of their precedence.
    pub hits: Vec<Hit<'a>>,
    /// Whether the admin tier may leave it to the NetworkPolicies.
    pub reaches_standard: bool,
}

/// What the NetworkPolicies say.
#[derive(Debug, Clone, Copy)]
pub enum Standard {
    NotIsolated,
    /// `None` when it is not known.
    Allows(Option<bool>),
}

impl AdminPolicy {
    /// `tier` is given for the kinds that have only one.
    pub fn new(kind: &'static str, name: &str, tier: Option<Tier>, spec: &Value) -> Result<Self, String> {
        let spec: Spec = serde_path_to_error::deserialize(spec).map_err(|error| error.to_string())?;
        if spec.priority.is_none() && tier != Some(Tier::Baseline) {
            return Err("it has no priority".into());
        }
        Ok(Self { kind, name: name.into(), tier: tier.or(spec.tier).ok_or("it has no tier")?, spec })
    }

    /// The lowest comes first. A BaselineAdminNetworkPolicy has none.
    pub fn priority(&self) -> Option<u16> {
        self.spec.priority
    }

    pub fn may_govern(&self, end: &End, direction: Direction) -> bool {
        !self.spec.rules(direction).is_empty() && self.spec.subject.include(end) != Ok(false)
    }

    pub fn has_node_peers(&self) -> bool {
        self.peers(Direction::Egress).any(|peer| matches!(peer, Peer::Nodes(_)))
    }

    /// Those that may take a client by its own labels.
    pub fn client_selectors(&self) -> impl Iterator<Item = &Selector> {
        let peers = self.peers(Direction::Ingress);
        let peers = peers.filter_map(|peer| if let Peer::Pods(pods) = peer { Some(pods) } else { None });
        peers.chain([&self.spec.subject]).filter_map(Pods::pod_selector)
    }

    fn peers(&self, direction: Direction) -> impl Iterator<Item = &Peer> {
        self.spec.rules(direction).iter().flat_map(|rule| &rule.peers)
    }

    /// Adds its rules up to the first that surely matches, and says whether there is one.
    fn meet<'a>(&'a self, flow: &Flow<'a>, direction: Direction, hits: &mut Vec<Hit<'a>>) -> bool {
        let (own, other) = flow.ends(direction);
        let subject = self.spec.subject.include(&own);
        if subject == Ok(false) {
            return false;
        }
        for (index, rule) in self.spec.rules(direction).iter().enumerate() {
            let hit =
                Hit { policy: self, action: rule.action, doubt: subject.err(), fails_closed: false, direction, index };
            let closed = Hit { action: Action::Deny, fails_closed: true, ..hit };
            for (matches, hit) in [(rule.fails_closed(), closed), (rule.matches(flow, &other), hit)] {
                match matches {
                    Ok(false) => {}
                    Ok(true) => {
                        hits.push(hit);
                        if subject.is_ok() {
                            return true;
                        }
                    }
                    Err(doubt) => hits.push(Hit { doubt: Some(doubt), ..hit }),
                }
            }
        }
        false
    }
}

impl Rule {
    fn matches<'a>(&self, flow: &Flow, other: &End<'a>) -> peers::Matches<'a> {
        let named = flow.to.pod.map_or(&[][..], |pod| pod.ports);
        let port_fits =
            self.ports.is_empty() || self.ports.iter().any(|port| port.covers(flow.port, flow.transport, named));
        if port_fits { peers::any(self.peers.iter().map(|peer| peer.includes(other))) } else { Ok(false) }
    }

    /// A CNI that meets a peer which it does not know must take a Deny or Pass rule to deny everything. An empty peer
    /// is known to none.
    fn fails_closed<'a>(&self) -> peers::Matches<'a> {
        peers::any(self.peers.iter().filter(|_| self.action != Action::Allow).map(|peer| match peer {
            Peer::Unknown(fields) if fields.is_empty() => Ok(true),
            Peer::Unknown(_) => Err(Doubt::UnknownPeer),
            _ => Ok(false),
        }))
    }
}

pub fn decide<'a>(
    policies: &'a [AdminPolicy],
    flow: &Flow<'a>,
    direction: Direction,
    standard: Standard,
) -> Decision<'a> {
    let policies = if flow.local { &[] } else { policies };
    let mut hits = Vec::new();
    let reaches_standard = may_leave(Tier::Admin, policies, flow, direction, &mut hits);
    let rest = match standard {
        _ if !reaches_standard => None,
        Standard::Allows(allows) => Some(allows),
        Standard::NotIsolated => may_leave(Tier::Baseline, policies, flow, direction, &mut hits).then_some(Some(true)),
    };
    let finals = hits.iter().filter(|hit| hit.action != Action::Pass);
    let outcomes = finals.map(|hit| Some(hit.action == Action::Allow)).chain(rest);
    let allows = outcomes.reduce(|one, other| one.filter(|_| one == other)).flatten();
    Decision { allows, hits, reaches_standard }
}

/// Adds the rules of one tier that the flow may meet, and says whether it may go on to the next.
fn may_leave<'a>(
    tier: Tier,
    policies: &'a [AdminPolicy],
    flow: &Flow<'a>,
    direction: Direction,
    hits: &mut Vec<Hit<'a>>,
) -> bool {
    let mut policies = Vec::from_iter(policies.iter().filter(|policy| policy.tier == tier));
    policies.sort_by_key(|policy| (policy.priority().unwrap_or(u16::MAX), &policy.name));
    let first = hits.len();
    // Of policies with one priority a CNI may take any, so all of them count.
    let is_met = policies
        .chunk_by(|one, other| one.priority() == other.priority())
        .any(|equals| equals.iter().filter(|policy| policy.meet(flow, direction, hits)).count() > 0);
    !is_met || hits[first..].iter().any(|hit| hit.action == Action::Pass)
}

/// "egress rule 2 (no-db) of AdminNetworkPolicy guard (priority 10)".
impl fmt::Display for Hit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { policy, direction, index, .. } = self;
        write!(f, "{direction} rule {}", index + 1)?;
        match policy.spec.rules(*direction)[*index].name.as_str() {
            "" => {}
            name => write!(f, " ({name})")?,
        }
        write!(f, " of {} {}", policy.kind, policy.name)?;
        policy.priority().map_or(Ok(()), |priority| write!(f, " (priority {priority})"))
    }
}
