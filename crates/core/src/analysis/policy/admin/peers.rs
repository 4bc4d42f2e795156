//! Whether an end of a flow is an admin policy's subject, or one of its peers.

use std::net::IpAddr;

use ipnetwork::IpNetwork;

use super::spec::{Peer, Pods};
use crate::analysis::policy::{AsNode, Block, End};
use crate::analysis::selector::Selector;

/// What would have to be known to tell whether a rule matches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Doubt<'a> {
    /// Of this namespace.
    NamespaceLabels(&'a str),
    Address,
    /// Whether the destination is a node, or its labels.
    Node,
    /// The name by which the client has come to the address.
    DomainName,
    UnknownPeer,
}

pub(super) type Matches<'a> = Result<bool, Doubt<'a>>;

/// One certain match settles it.
pub(super) fn any<'a>(all: impl Iterator<Item = Matches<'a>>) -> Matches<'a> {
    all.reduce(|so_far, next| if so_far == Ok(false) || next == Ok(true) { next } else { so_far }).unwrap_or(Ok(false))
}

impl Pods {
    pub(in crate::analysis::policy) fn include<'a>(&self, end: &End<'a>) -> Matches<'a> {
        let Some(pod) = end.pod else { return Ok(false) };
        if self.pod_selector().is_some_and(|selector| !selector.matches(pod.labels)) {
            return Ok(false);
        }
        let (Self::Namespaces(namespaces) | Self::Labelled { namespace_selector: namespaces, .. }) = self;
        pod.is_in(&namespaces.0).ok_or(Doubt::NamespaceLabels(pod.namespace))
    }

    pub(super) fn pod_selector(&self) -> Option<&Selector> {
        match self {
            Self::Namespaces(_) => None,
            Self::Labelled { pod_selector, .. } => Some(&pod_selector.0),
        }
    }
}

impl Peer {
    pub(super) fn includes<'a>(&self, end: &End<'a>) -> Matches<'a> {
        match self {
            Self::Pods(pods) => pods.include(end),
            Self::Networks(networks) => any(networks.iter().map(|network| holds(*network, end))),
            Self::Nodes(selector) => match end.node {
                AsNode::No => Ok(false),
                AsNode::Labelled(labels) => Ok(selector.0.matches(labels)),
                AsNode::Unlabelled if selector.0.is_empty() => Ok(true),
                AsNode::Unlabelled | AsNode::Perhaps => Err(Doubt::Node),
            },
            Self::DomainNames(patterns) => match end.domain {
                Some(name) => Ok(patterns.iter().any(|pattern| is_named(pattern, name))),
                None if end.pod.is_none() && end.address.is_some() => Err(Doubt::DomainName),
                None => Ok(false),
            },
            Self::Unknown(fields) if fields.is_empty() => Ok(false),
            Self::Unknown(_) => Err(Doubt::UnknownPeer),
        }
    }
}

/// Unlike an `ipBlock`, a network is defined to match pods too. An end without an address is taken to have IPv4.
fn holds<'a>(network: IpNetwork, end: &End) -> Matches<'a> {
    match end.address {
        Some(address) => Ok(network.contains(address)),
        None if network.prefix() == 0 && matches!(network.ip(), IpAddr::V4(_)) => Ok(true),
        None if end.pod.is_some() && !(Block { cidr: network, except: Vec::new() }).may_hold_pods() => Ok(false),
        None => Err(Doubt::Address),
    }
}

/// A leading `*` stands for one label or more.
fn is_named(pattern: &str, name: &str) -> bool {
    let [pattern, name] = [pattern, name].map(|text| text.trim_end_matches('.').to_ascii_lowercase());
    pattern.strip_prefix('*').map_or(name == pattern, |suffix| name.ends_with(suffix))
}
