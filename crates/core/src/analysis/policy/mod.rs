//! What standard NetworkPolicies allow. `admin` adds the tiers around them.

pub mod admin;
mod remedy;
mod spec;
#[cfg(test)]
mod tests;
mod vendor;

use std::net::IpAddr;

pub use remedy::smallest_policy;
pub use spec::{Block, ContainerPort, Direction, Peer, PortRef, Rule, Spec, Transport};
pub use vendor::Vendor;

use super::selector::{Labels, Selector};

/// The API server puts this label on every namespace.
pub const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

#[derive(Debug, Clone)]
pub struct Policy {
    pub namespace: String,
    pub name: String,
    pub spec: Spec,
}

/// A pod on the pod network. One on the host network counts as its node, and so as an address.
#[derive(Debug, Clone, Copy)]
pub struct Member<'a> {
    pub namespace: &'a str,
    /// `None` when they could not be read.
    pub namespace_labels: Option<&'a Labels>,
    pub labels: &'a Labels,
    pub ports: &'a [ContainerPort],
}

#[derive(Debug, Clone, Copy, Default)]
pub struct End<'a> {
    pub pod: Option<Member<'a>>,
    pub address: Option<IpAddr>,
    pub node: AsNode<'a>,
    /// The name outside the cluster that the client has looked up.
    pub domain: Option<&'a str>,
}

/// Whether an end is a node.
#[derive(Debug, Clone, Copy, Default)]
pub enum AsNode<'a> {
    #[default]
    No,
    Perhaps,
    /// It is one, and its labels are not known.
    Unlabelled,
    Labelled(&'a Labels),
}

/// A connection as policies see it: after a Service has chosen the backend and its port.
#[derive(Debug, Clone, Copy)]
pub struct Flow<'a> {
    pub from: End<'a>,
    pub to: End<'a>,
    pub port: u16,
    pub transport: Transport,
    /// From a pod to itself, or from its own node, which no policy can deny.
    pub local: bool,
}

#[derive(Debug, Clone)]
pub enum Ruling<'a> {
    NotIsolated,
    Local,
    Allowed(Match<'a>),
    /// This rule may allow it: by an address or namespace labels that are not known, or by a block that holds a pod.
    Undecided(Match<'a>),
    Denied(Denial<'a>),
}

#[derive(Debug, Clone)]
pub struct Denial<'a> {
    pub isolating: Vec<&'a Policy>,
    /// `None` when they have no rule at all.
    pub nearest: Option<Match<'a>>,
}

/// How one peer of one rule compares with a flow.
#[derive(Debug, Clone, Copy)]
pub struct Match<'a> {
    pub policy: &'a Policy,
    pub rule: &'a Rule,
    /// `None` in a rule for every peer.
    pub peer: Option<&'a Peer>,
    pub peer_fit: Fit,
    pub port_fits: bool,
}

/// Ordered best first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Yes,
    Maybe,
    /// By so many requirements.
    Misses(usize),
}

/// A block against a pod, or a selector against an address, is further off than any labels are.
const OTHER_KIND: Fit = Fit::Misses(100);

impl<'a> Flow<'a> {
    /// The end whose policies apply in this direction, and then the other.
    pub fn ends(&self, direction: Direction) -> (End<'a>, End<'a>) {
        match direction {
            Direction::Egress => (self.from, self.to),
            Direction::Ingress => (self.to, self.from),
        }
    }
}

impl Member<'_> {
    /// Whether its namespace matches. `None` where that depends on labels which are not known.
    fn is_in(&self, namespaces: &Selector) -> Option<bool> {
        let Some(labels) = self.namespace_labels else {
            let known = Labels::from([(NAMESPACE_NAME.into(), self.namespace.into())]);
            let misses = namespaces.unmet(&known).any(|key| key == NAMESPACE_NAME);
            return (misses || namespaces.keys().all(|key| key == NAMESPACE_NAME)).then_some(!misses);
        };
        Some(namespaces.matches(labels))
    }
}

impl Ruling<'_> {
    pub fn as_tier(&self) -> admin::Standard {
        match self {
            Self::NotIsolated => admin::Standard::NotIsolated,
            Self::Local | Self::Allowed(_) => admin::Standard::Allows(Some(true)),
            Self::Undecided(_) => admin::Standard::Allows(None),
            Self::Denied(_) => admin::Standard::Allows(Some(false)),
        }
    }
}

impl Match<'_> {
    pub fn is_by_address(&self) -> bool {
        self.block().is_some()
    }

    pub fn block(&self) -> Option<&Block> {
        self.peer?.ip_block.as_ref()
    }

    /// Of two rules that each miss one thing, the one for the right peer is the nearer.
    fn distance(&self) -> (usize, Fit, bool) {
        let misses = if let Fit::Misses(count) = self.peer_fit { count } else { 0 };
        (misses + usize::from(!self.port_fits), self.peer_fit, self.is_by_address())
    }
}

pub fn judge<'a>(policies: &'a [Policy], flow: &Flow, direction: Direction) -> Ruling<'a> {
    let (own, other) = flow.ends(direction);
    let Some(pod) = own.pod else { return Ruling::NotIsolated };
    let selects = |policy: &&Policy| {
        policy.namespace == pod.namespace
            && policy.spec.applies_to(direction)
            && policy.spec.pod_selector.matches(pod.labels)
    };
    let mut isolating: Vec<&Policy> = policies.iter().filter(selects).collect();
    isolating.sort_by_key(|policy| &policy.name);
    if isolating.is_empty() {
        return Ruling::NotIsolated;
    }
    if flow.local {
        return Ruling::Local;
    }
    let mut matches = Vec::new();
    for &policy in &isolating {
        for rule in policy.spec.rules(direction) {
            let named = flow.to.pod.map_or(&[][..], |pod| pod.ports);
            let port_fits =
                rule.ports.is_empty() || rule.ports.iter().any(|port| port.covers(flow.port, flow.transport, named));
            let all = Match { policy, rule, peer: None, peer_fit: Fit::Yes, port_fits };
            let peers = rule.peers(direction);
            matches.extend(peers.is_empty().then_some(all));
            matches.extend(peers.iter().map(|peer| Match {
                peer: Some(peer),
                peer_fit: fit(peer, policy, &other),
                ..all
            }));
        }
    }
    match matches.iter().copied().min_by_key(Match::distance) {
        Some(best @ Match { port_fits: true, peer_fit: Fit::Yes, .. }) => Ruling::Allowed(best),
        Some(best @ Match { port_fits: true, peer_fit: Fit::Maybe, .. }) => Ruling::Undecided(best),
        nearest => Ruling::Denied(Denial { isolating, nearest }),
    }
}

fn fit(peer: &Peer, policy: &Policy, other: &End) -> Fit {
    if let Some(block) = &peer.ip_block {
        return match (other.address, other.pod) {
            (Some(address), None) if block.contains(address) => Fit::Yes,
            (Some(_), None) => Fit::Misses(1),
            // Calico matches a pod by its address, and Cilium never does.
            (address, Some(_)) if address.map_or(block.may_hold_pods(), |address| block.contains(address)) => {
                Fit::Maybe
            }
            (_, Some(_)) => OTHER_KIND,
            (None, None) if block.cidr.prefix() == 0 && block.except.is_empty() => Fit::Yes,
            (None, None) => Fit::Maybe,
        };
    }
    let Some(pod) = other.pod else { return OTHER_KIND };
    let mut misses = peer.pod_selector.as_ref().map_or(0, |selector| selector.unmet(pod.labels).count());
    let mut unread = false;
    match (&peer.namespace_selector, pod.namespace_labels) {
        (None, _) => misses += usize::from(pod.namespace != policy.namespace),
        (Some(selector), Some(labels)) => misses += selector.unmet(labels).count(),
        (Some(selector), None) => match pod.is_in(selector) {
            Some(is_in) => misses += usize::from(!is_in),
            None => unread = true,
        },
    }
    match misses {
        0 if unread => Fit::Maybe,
        0 => Fit::Yes,
        _ => Fit::Misses(misses),
    }
}
