//! The Policy steps: the client's egress, each backend's ingress, and the way to DNS.

mod admin;
mod cni;
mod discovery;
mod dns;
mod legs;
mod mesh;
mod other_kinds;
mod reading;
mod skipped;
mod standard;
mod summary;

use std::collections::BTreeMap;
use std::net::IpAddr;

use nodenet_core::analysis::policy::admin::{AdminPolicy, Decision, Standard, decide};
use nodenet_core::analysis::policy::{self, AsNode, Direction, End, Member, Policy, Ruling, Transport};
use nodenet_core::analysis::selector::Labels;
use nodenet_k8s::{Node, Object, Pod};

use self::cni::Cni;
use self::dns::Dns;
use self::skipped::Skipped;
use crate::why::flow::{Context, Flow, FlowEnd, Leg};
use crate::why::report::Record;
use crate::why::source::Read;

/// All that bears on one flow.
pub struct Policies {
    namespaces: BTreeMap<String, Namespace>,
    admin: Vec<AdminPolicy>,
    skipped: Skipped,
    /// Read only where a policy may go by them.
    nodes: Read<Vec<Node>>,
    /// The name outside the cluster that the client looks up.
    domain: Option<String>,
    dns: Dns,
    cni: Cni,
}

struct Namespace {
    policies: Read<Vec<Policy>>,
    labels: Read<Labels>,
    /// The manifests leave its object out.
    is_implied: bool,
    /// The names of the ends whose manifests ask for it.
    with_linkerd: Vec<String>,
}

/// One client, one backend, and what the policies of one direction say.
struct Case<'a> {
    client: &'a FlowEnd,
    backend: &'a FlowEnd,
    flow: policy::Flow<'a>,
    direction: Direction,
    /// Of the NetworkPolicies alone.
    ruling: Read<Ruling<'a>>,
    decision: Decision<'a>,
    /// Why the decision may not be what happens.
    doubt: Option<String>,
}

impl<'a> Case<'a> {
    /// The end whose policies apply, and then the other.
    fn ends(&self) -> (&'a FlowEnd, &'a FlowEnd) {
        if self.direction == Direction::Egress { (self.client, self.backend) } else { (self.backend, self.client) }
    }

    fn allows(&self) -> Option<bool> {
        self.decision.allows.filter(|_| self.doubt.is_none())
    }

    fn is_denied(&self) -> bool {
        self.decision.allows == Some(false)
    }
}

pub async fn read(context: &Context<'_>) -> Policies {
    Policies::read(context.source, &context.flow).await
}

impl Policies {
    pub fn judge(&self, flow: &Flow, record: &mut Record) {
        self.judge_dns(flow, record);
        self.judge_legs(flow, record);
    }

    fn member<'a>(&'a self, pod: &'a Pod, end: &'a FlowEnd) -> Member<'a> {
        Member {
            namespace: pod.namespace(),
            namespace_labels: self.namespaces.get(pod.namespace()).and_then(|namespace| namespace.labels.as_ref().ok()),
            labels: &pod.metadata.labels,
            ports: &end.ports,
        }
    }

    fn end<'a>(&'a self, end: &'a FlowEnd, address: Option<IpAddr>) -> End<'a> {
        let pod = end.on_pod_network().map(|pod| self.member(pod, end));
        End { pod, address, node: self.as_node(end), domain: None }
    }

    fn is_implied(&self, namespace: &str) -> bool {
        self.namespaces.get(namespace).is_some_and(|namespace| namespace.is_implied)
    }

    /// A Namespace that the manifests leave out may have any labels.
    fn without_implied_labels<'a>(&self, mut end: End<'a>) -> End<'a> {
        end.pod.iter_mut().filter(|pod| self.is_implied(pod.namespace)).for_each(|pod| pod.namespace_labels = None);
        end
    }

    /// An endpoint without a pod, such as the API server's, shows only by its address that it is a node.
    fn as_node(&self, end: &FlowEnd) -> AsNode<'_> {
        if end.on_pod_network().is_some() || end.is_vacant {
            return AsNode::No;
        }
        let nodes = self.nodes.as_deref().unwrap_or_default();
        let is_it = |node: &&Node| {
            end.node.as_ref() == Some(&node.meta().name) || end.addresses.iter().any(|own| node.has_address(*own))
        };
        let is_private =
            |address: &IpAddr| policy::Block { cidr: (*address).into(), except: Vec::new() }.may_hold_pods();
        match nodes.iter().find(is_it) {
            Some(node) => AsNode::Labelled(&node.meta().labels),
            None if !end.is_outside() => AsNode::Unlabelled,
            None if nodes.is_empty() && end.addresses.iter().any(is_private) => AsNode::Perhaps,
            None => AsNode::No,
        }
    }

    fn between<'a>(
        &'a self,
        client: &'a FlowEnd,
        backend: &'a FlowEnd,
        address: Option<IpAddr>,
        port: u16,
        transport: Transport,
    ) -> policy::Flow<'a> {
        let from_own_node = client.on_pod_network().is_none()
            && !client.is_vacant
            && client.node.is_some()
            && client.node == backend.node;
        let (from, to) = (self.end(client, client.address_towards(address)), self.end(backend, address));
        policy::Flow { from, to, port, transport, local: from_own_node }
    }

    fn ruling<'a>(&'a self, flow: &policy::Flow<'a>, direction: Direction) -> Read<Ruling<'a>> {
        let policies = match flow.ends(direction).0.pod.and_then(|pod| self.namespaces.get(pod.namespace)) {
            Some(namespace) => namespace.policies.as_deref().map_err(Clone::clone)?,
            None => &[],
        };
        Ok(policy::judge(policies, flow, direction))
    }

    fn case<'a>(
        &'a self,
        client: &'a FlowEnd,
        backend: &'a FlowEnd,
        flow: policy::Flow<'a>,
        direction: Direction,
    ) -> Case<'a> {
        let ruling = self.ruling(&flow, direction);
        let standard = ruling.as_ref().map_or(Standard::Allows(None), Ruling::as_tier);
        let decision = decide(&self.admin, &flow, direction, standard);
        Case { client, backend, flow, direction, ruling, decision, doubt: None }
    }

    fn of_leg<'a>(&'a self, flow: &'a Flow, leg: &'a Leg, address: Option<IpAddr>, direction: Direction) -> Case<'a> {
        let client = &flow.clients[leg.client];
        let mut between = self.between(client, &leg.to, address, leg.port, flow.transport);
        between.local |= client.is_same_pod(&leg.to) && !flow.is_proxied();
        between.to.domain = self.domain.as_deref().filter(|_| leg.to.is_outside());
        self.case(client, &leg.to, between, direction)
    }

    /// How many of the selectors that bear on this pod's own connections would take it differently with these labels.
    pub fn selectors_changed_by(&self, pod: &Pod, labels: &Labels) -> usize {
        let policies = || self.namespaces.values().flat_map(|namespace| namespace.policies.iter().flatten());
        let isolating =
            policies().filter(|it| it.namespace == pod.namespace() && it.spec.applies_to(Direction::Egress));
        let peers =
            policies().flat_map(|it| it.spec.rules(Direction::Ingress)).flat_map(|it| it.peers(Direction::Ingress));
        let selectors = isolating.map(|it| &it.spec.pod_selector).chain(peers.flat_map(|peer| &peer.pod_selector));
        let selectors = selectors.chain(self.admin.iter().flat_map(AdminPolicy::client_selectors));
        selectors.filter(|selector| selector.matches(labels) != selector.matches(&pod.metadata.labels)).count()
    }

    /// Whether each of this client's connections and lookups would be allowed or denied alike with these labels.
    pub fn treat_alike(&self, flow: &Flow, client: usize, labels: &Labels) -> bool {
        let (own, mut other) = (&flow.clients[client], flow.clients[client].clone());
        other.pod.iter_mut().for_each(|pod| pod.metadata.labels.clone_from(labels));
        let legs = Vec::from_iter(flow.legs.iter().filter(|leg| leg.client == client));
        // A policy that is not evaluated may go by any label.
        if legs.iter().map(|leg| &*leg.to).chain([own]).any(|end| self.skipped.at(end).next().is_some()) {
            return false;
        }
        let ways = legs.iter().map(|leg| (&*leg.to, leg.address, leg.port, flow.transport));
        let servers = self.dns.servers.iter();
        let lookups = servers.map(|(server, port)| (server, server.addresses.first().copied(), *port, Transport::Udp));
        let is_alike = |(to, address, port, transport): (&FlowEnd, Option<IpAddr>, u16, Transport)| {
            [Direction::Egress, Direction::Ingress].into_iter().all(|direction| {
                let allows = |from: &FlowEnd| {
                    self.case(from, to, self.between(from, to, address, port, transport), direction).allows()
                };
                allows(own) == allows(&other)
            })
        };
        own.pod.as_ref().is_some_and(|pod| self.selectors_changed_by(pod, labels) == 0)
            || (!legs.is_empty() && ways.chain(lookups).all(is_alike))
    }

    /// Whether a policy of any kind may hold back what this pod sends.
    pub fn may_limit_egress(&self, pod: &FlowEnd) -> bool {
        let anywhere = FlowEnd::default();
        let flow = self.between(pod, &anywhere, None, 0, Transport::Tcp);
        !matches!(self.ruling(&flow, Direction::Egress), Ok(Ruling::NotIsolated))
            || self.admin.iter().any(|policy| policy.may_govern(&flow.from, Direction::Egress))
            || self.skipped.at(pod).next().is_some()
    }
}
