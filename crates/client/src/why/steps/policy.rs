//! The Policy steps: the client's egress, each backend's ingress, and the way to DNS.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use futures_util::future::join_all;
use nodenet_core::analysis::policy;
use nodenet_core::analysis::policy::{
    ContainerPort, Direction, End, Member, NAMESPACE_NAME, Policy, Ruling, Transport,
};
use nodenet_core::analysis::selector::Labels;
use nodenet_core::model::{DNS_PORT, Family};
use nodenet_k8s::kind::NAMESPACE;
use nodenet_k8s::{DnsPolicy, Named, NetworkPolicy, Pod};

use super::policy_summary;
use super::resolver::{DNS_LABEL, DNS_NAMESPACE, NODE_CACHE, dns_service};
use crate::why::cause::FlowCause;
use crate::why::flow::{Context, Flow, FlowEnd, Leg};
use crate::why::report::{Concerns, PolicyVerdict, Record, Stage, State, Step};
use crate::why::source::{Query, Read, Source};

pub struct Policies {
    pub namespaces: BTreeMap<String, Namespace>,
    dns: Dns,
}

pub struct Namespace {
    pub policies: Read<Vec<Policy>>,
    pub labels: Read<Labels>,
    /// The manifests leave its object out.
    pub is_implied: bool,
}

/// The servers that the client's queries go to.
#[derive(Default)]
struct Dns {
    servers: Vec<(FlowEnd, u16)>,
    /// What the client dials, and a policy may see, before a node translates it.
    fronts: Vec<IpAddr>,
    /// The real pods could not be read, so one as kubeadm makes them stands in.
    is_assumed: bool,
}

/// One client, one backend, and what the policies of one direction say.
pub struct Case<'a> {
    pub client: &'a FlowEnd,
    pub backend: &'a FlowEnd,
    pub flow: policy::Flow<'a>,
    pub ruling: Ruling<'a>,
}

pub async fn read(context: &Context<'_>) -> Policies {
    let (source, flow) = (context.source, &context.flow);
    let dns = read_dns(source, flow).await;
    let ends = flow
        .clients
        .iter()
        .chain(flow.legs.iter().map(|leg| &*leg.to))
        .chain(dns.servers.iter().map(|(server, _)| server));
    let names: BTreeSet<&str> = ends.filter_map(FlowEnd::on_pod_network).map(Pod::namespace).collect();
    let namespaces = join_all(names.into_iter().map(async |name| {
        let (policies, object) = tokio::join!(
            source.list::<NetworkPolicy>(Query::within(name)),
            source.get_as::<Named>(NAMESPACE, "", name)
        );
        let is_implied = matches!(object, Ok(None));
        let labels = object.map(|object| {
            let mut labels = object.unwrap_or_default().metadata.labels;
            labels.insert(NAMESPACE_NAME.into(), name.into());
            labels
        });
        (
            name.to_owned(),
            Namespace { policies: policies.map(|all| all.into_iter().map(Policy::from).collect()), labels, is_implied },
        )
    }));
    Policies { namespaces: namespaces.await.into_iter().collect(), dns }
}

async fn read_dns(source: &Source, flow: &Flow) -> Dns {
    let Some(pod) = flow.client().on_pod_network().filter(|_| flow.asks_dns()) else { return Dns::default() };
    let (own, service) = (pod.spec.dns_config.nameservers.first(), dns_service(source).await.ok().flatten());
    let fronts = service.as_ref().map_or(Vec::new(), |service| service.cluster_ips());
    if !flow.asks_cluster_dns() && !own.is_some_and(|own| fronts.contains(own)) {
        let server = match own.filter(|_| pod.spec.dns_policy == DnsPolicy::None) {
            Some(address) => FlowEnd::at(*address, None),
            None => FlowEnd { name: "the node's resolver".into(), ..FlowEnd::default() },
        };
        return Dns { servers: vec![(server, DNS_PORT)], ..Dns::default() };
    }
    let mut dns = Dns { fronts, ..Dns::default() };
    dns.fronts.push(NODE_CACHE);
    if let Some(service) = service.filter(|service| !service.spec.selector.is_empty()) {
        let port = service.spec.ports.iter().find(|port| port.port == DNS_PORT && port.protocol == Transport::Udp);
        let pods = source.pods(&service.metadata.namespace, service.selector()).await;
        let server = |pod: Pod| pod.port(&port?.target(), Transport::Udp).map(|port| (FlowEnd::of(pod), port));
        dns.servers = pods.unwrap_or_default().into_iter().filter(Pod::is_ready).filter_map(server).collect();
    }
    if dns.servers.is_empty() {
        let mut pod = Pod { stand_in: true, ..Pod::default() };
        (pod.metadata.name, pod.metadata.namespace) = ("cluster DNS".into(), DNS_NAMESPACE.into());
        pod.metadata.labels.insert(DNS_LABEL.0.into(), DNS_LABEL.1.into());
        pod.spec.containers.push(Default::default());
        pod.spec.containers[0].ports.push(ContainerPort {
            name: "dns".into(),
            number: DNS_PORT,
            protocol: Transport::Udp,
            ..ContainerPort::default()
        });
        (dns.servers, dns.is_assumed) = (vec![(FlowEnd::of(pod), DNS_PORT)], true);
    }
    dns
}

impl Policies {
    fn end<'a>(&'a self, end: &'a FlowEnd, address: Option<IpAddr>) -> End<'a> {
        let member = |pod: &'a Pod| Member {
            namespace: pod.namespace(),
            namespace_labels: self.namespaces.get(pod.namespace()).and_then(|namespace| namespace.labels.as_ref().ok()),
            labels: &pod.metadata.labels,
            ports: &end.ports,
        };
        End { pod: end.on_pod_network().map(member), address }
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

    fn case<'a>(
        &'a self,
        client: &'a FlowEnd,
        backend: &'a FlowEnd,
        flow: policy::Flow<'a>,
        direction: Direction,
    ) -> Read<Case<'a>> {
        let policies = match flow.ends(direction).0.pod.and_then(|pod| self.namespaces.get(pod.namespace)) {
            Some(namespace) => namespace.policies.as_deref().map_err(Clone::clone)?,
            None => &[],
        };
        Ok(Case { client, backend, flow, ruling: policy::judge(policies, &flow, direction) })
    }

    fn of_leg<'a>(
        &'a self,
        flow: &'a Flow,
        leg: &'a Leg,
        address: Option<IpAddr>,
        direction: Direction,
    ) -> Read<Case<'a>> {
        let client = &flow.clients[leg.client];
        let mut between = self.between(client, &leg.to, address, leg.port, flow.transport);
        between.local |= client.is_same_pod(&leg.to) && !flow.is_proxied();
        self.case(client, &leg.to, between, direction)
    }

    pub fn denies(&self, flow: &Flow, leg: &Leg, direction: Direction) -> bool {
        matches!(self.of_leg(flow, leg, leg.address, direction), Ok(Case { ruling: Ruling::Denied(_), .. }))
    }

    /// How many of the selectors that bear on this pod's own connections would take it differently with these labels.
    pub fn selectors_changed_by(&self, pod: &Pod, labels: &Labels) -> usize {
        let policies = || self.namespaces.values().flat_map(|namespace| namespace.policies.iter().flatten());
        let isolating =
            policies().filter(|it| it.namespace == pod.namespace() && it.spec.applies_to(Direction::Egress));
        let peers =
            policies().flat_map(|it| it.spec.rules(Direction::Ingress)).flat_map(|it| it.peers(Direction::Ingress));
        let selectors = isolating.map(|it| &it.spec.pod_selector).chain(peers.flat_map(|peer| &peer.pod_selector));
        selectors.filter(|selector| selector.matches(labels) != selector.matches(&pod.metadata.labels)).count()
    }

    /// Whether each of this client's connections and lookups would be allowed or denied alike with these labels.
    pub fn treat_alike(&self, flow: &Flow, client: usize, labels: &Labels) -> bool {
        let (own, mut other) = (&flow.clients[client], flow.clients[client].clone());
        other.pod.iter_mut().for_each(|pod| pod.metadata.labels.clone_from(labels));
        let legs = Vec::from_iter(flow.legs.iter().filter(|leg| leg.client == client));
        let ways = legs.iter().map(|leg| (&*leg.to, leg.address, leg.port, flow.transport));
        let lookups = self
            .dns
            .servers
            .iter()
            .map(|(server, port)| (server, server.addresses.first().copied(), *port, Transport::Udp));
        let is_alike = |(to, address, port, transport): (&FlowEnd, Option<IpAddr>, u16, Transport)| {
            [Direction::Egress, Direction::Ingress].into_iter().all(|direction| {
                let allows = |from: &FlowEnd| match self
                    .case(from, to, self.between(from, to, address, port, transport), direction)
                    .ok()?
                    .ruling
                {
                    Ruling::Undecided(_) => None,
                    ruling => Some(!matches!(ruling, Ruling::Denied(_))),
                };
                allows(own) == allows(&other)
            })
        };
        own.pod.as_ref().is_some_and(|pod| self.selectors_changed_by(pod, labels) == 0)
            || (!legs.is_empty() && ways.chain(lookups).all(is_alike))
    }

    /// Whether a policy isolates this pod's egress, or the policies could not be read.
    pub fn may_limit_egress(&self, pod: &FlowEnd) -> bool {
        let anywhere = FlowEnd::default();
        let flow = self.between(pod, &anywhere, None, 0, Transport::Tcp);
        !matches!(self.case(pod, &anywhere, flow, Direction::Egress), Ok(Case { ruling: Ruling::NotIsolated, .. }))
    }

    /// Whether a block is aimed at this address, which some CNIs see before a node translates it.
    fn allows_address(&self, client: &FlowEnd, address: IpAddr, port: u16, transport: Transport) -> bool {
        let front = FlowEnd::at(address, None);
        let flow = self.between(client, &front, Some(address), port, transport);
        matches!(self.case(client, &front, flow, Direction::Egress), Ok(Case { ruling: Ruling::Allowed(found), .. }) if found.block().is_some_and(|block| block.cidr.prefix() > 0))
    }

    pub fn judge(&self, flow: &Flow, record: &mut Record) {
        record.steps.extend(self.judge_dns(flow));
        self.judge_legs(flow, record);
    }

    pub fn judge_legs(&self, flow: &Flow, record: &mut Record) {
        if flow.legs.is_empty() {
            return;
        }
        let (mut denied, mut undecided) = (false, false);
        for (direction, stage) in [(Direction::Egress, Stage::Egress), (Direction::Ingress, Stage::Ingress)] {
            let cases: Read<Vec<Case>> =
                flow.legs.iter().map(|leg| self.of_leg(flow, leg, leg.address, direction)).collect();
            let mut step = match &cases {
                Ok(cases) => policy_summary::step(self, cases, direction, stage, record),
                Err(unread) => unread.step(stage),
            };
            let legs = flow.legs.iter().enumerate();
            step.concerns = Concerns::legs(legs.filter(|(_, leg)| self.denies(flow, leg, direction)));
            denied |= step.state == State::Failed;
            undecided |= step.state == State::Unknown;
            self.qualify(&mut step, flow, &cases.unwrap_or_default(), direction);
            record.add(step);
        }
        record.policy =
            if denied { Some(PolicyVerdict::Denied) } else { (!undecided).then_some(PolicyVerdict::Allowed) };
    }

    /// What address translation and a second family can change.
    fn qualify(&self, step: &mut Step, flow: &Flow, cases: &[Case], direction: Direction) {
        let by_address =
            cases.iter().any(|case| matches!(&case.ruling, Ruling::Allowed(found) if found.is_by_address()));
        let front_passes =
            |front: &std::net::SocketAddr| self.allows_address(flow.client(), front.ip(), front.port(), flow.transport);
        if direction == Direction::Egress && step.state == State::Failed && flow.fronts.iter().any(front_passes) {
            step.details.push("an ipBlock covers the Service's address, but most CNIs judge by the backend's".into());
        }
        if direction == Direction::Ingress
            && flow.masqueraded
            && cases.iter().any(|case| !matches!(case.ruling, Ruling::NotIsolated))
        {
            step.details.push(
                "externalTrafficPolicy is Cluster, so the backend may see a node's address in place of the client's"
                    .into(),
            );
            if by_address && step.state == State::Ok {
                step.state = State::Unknown;
                step.advice =
                    [nodenet_core::model::step("Set externalTrafficPolicy: Local to keep the client's address.")]
                        .into();
            }
        }
        let others = flow.legs.iter().filter(|_| by_address && step.state == State::Ok).flat_map(|leg| {
            let usable = |other: &&IpAddr| {
                Some(**other) != leg.address && flow.clients[leg.client].address_towards(Some(**other)).is_some()
            };
            leg.to.addresses.iter().filter(usable).map(move |other| (leg, *other))
        });
        let mut refused = others.filter(|(leg, other)| {
            matches!(self.of_leg(flow, leg, Some(*other), direction), Ok(Case { ruling: Ruling::Denied(_), .. }))
        });
        if let Some((_, other)) = refused.next() {
            step.state = State::Warning;
            step.details.push(format!("over {} it is denied, because a block covers one family", Family::of(other)));
        }
    }

    /// A step only if something stands in the way.
    fn judge_dns(&self, flow: &Flow) -> Option<Step> {
        for direction in [Direction::Egress, Direction::Ingress] {
            let pairs =
                flow.clients.iter().flat_map(|client| self.dns.servers.iter().map(move |server| (client, server)));
            let cases = pairs.map(|(client, (server, port))| {
                let address = server.address_towards(client.addresses.first().copied());
                self.case(client, server, self.between(client, server, address, *port, Transport::Udp), direction)
            });
            // The egress step names a missing right, and few users may read the policies around DNS.
            let cases: Vec<Case> = cases.filter_map(Result::ok).collect();
            let mut step = policy_summary::step(self, &cases, direction, Stage::Name, &mut Record::default());
            if step.state == State::Ok {
                continue;
            }
            let may_pass = cases.iter().any(|case| match &case.ruling {
                Ruling::Denied(denial) if direction == Direction::Egress => {
                    denial.block_may_match
                        || self
                            .dns
                            .fronts
                            .iter()
                            .any(|front| self.allows_address(case.client, *front, DNS_PORT, Transport::Udp))
                }
                _ => false,
            });
            let denied = cases.iter().filter(|case| matches!(case.ruling, Ruling::Denied(_)));
            let index = |case: &Case| flow.clients.iter().position(|client| std::ptr::eq(client, case.client));
            step.concerns.clients.extend(denied.filter_map(index));
            step.summary = format!("DNS {direction}: {}", step.summary);
            step.details.extend(
                self.dns.is_assumed.then(|| {
                    format!("its pods are taken to be in {DNS_NAMESPACE}, with {}={}", DNS_LABEL.0, DNS_LABEL.1)
                }),
            );
            if may_pass {
                step.state = State::Unknown;
                step.details.push(
                    "an ipBlock allows port 53, and whether it covers DNS depends on the addresses and the CNI".into(),
                );
            }
            return Some(step.cause(FlowCause::PolicyDeniesDns));
        }
        None
    }
}
