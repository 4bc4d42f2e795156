//! The policies between the client and its DNS servers.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use nodenet_core::analysis::policy::{ContainerPort, Direction, Transport};
use nodenet_core::model::DNS_PORT;
use nodenet_k8s::{DnsPolicy, Pod};

use super::{Case, Policies, summary};
use crate::why::cause::FlowCause;
use crate::why::flow::{Flow, FlowEnd};
use crate::why::report::{Record, Stage, State, Step};
use crate::why::source::Source;
use crate::why::steps::resolver::{DNS_LABEL, DNS_NAMESPACE, NODE_CACHE, dns_service};

/// The servers that the client's queries go to.
#[derive(Default)]
pub struct Dns {
    pub servers: Vec<(FlowEnd, u16)>,
    /// What the client dials, and a policy may see, before a node translates it.
    fronts: Vec<SocketAddr>,
    /// The real pods could not be read, so one as kubeadm makes them stands in.
    is_assumed: bool,
}

impl Dns {
    pub async fn read(source: &Source, flow: &Flow) -> Self {
        let Some(pod) = flow.client().on_pod_network().filter(|_| flow.asks_dns()) else { return Self::default() };
        let (own, service) = (pod.spec.dns_config.nameservers.first(), dns_service(source).await.ok().flatten());
        let fronts = service.as_ref().map_or(Vec::new(), |service| service.cluster_ips());
        if !flow.asks_cluster_dns() && !own.is_some_and(|own| fronts.contains(own)) {
            let server = match own.filter(|_| pod.spec.dns_policy == DnsPolicy::None) {
                Some(address) => FlowEnd::at(*address, None),
                None => FlowEnd { name: "the node's resolver".into(), ..FlowEnd::default() },
            };
            return Self { servers: vec![(server, DNS_PORT)], ..Self::default() };
        }
        let fronts = fronts.into_iter().chain([NODE_CACHE]).map(|address| (address, DNS_PORT).into()).collect();
        let mut dns = Self { fronts, ..Self::default() };
        if let Some(service) = service.filter(|service| !service.spec.selector.is_empty()) {
            let port = service.spec.ports.iter().find(|port| port.port == DNS_PORT && port.protocol == Transport::Udp);
            let pods = source.pods(&service.metadata.namespace, service.selector()).await;
            let server = |pod: Pod| pod.port(&port?.target(), Transport::Udp).map(|port| (FlowEnd::of(pod), port));
            dns.servers = pods.unwrap_or_default().into_iter().filter(Pod::is_ready).filter_map(server).collect();
        }
        if dns.servers.is_empty() {
            (dns.servers, dns.is_assumed) = (vec![(FlowEnd::of(usual_server()), DNS_PORT)], true);
        }
        dns
    }
}

fn usual_server() -> Pod {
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
    pod
}

impl Policies {
    /// Adds steps only for what stands, or may stand, in the way.
    pub(super) fn judge_dns(&self, flow: &Flow, record: &mut Record) {
        for direction in [Direction::Egress, Direction::Ingress] {
            let mut cases = self.lookups(flow, direction);
            if direction == Direction::Egress {
                // The egress step names a missing right.
                cases.retain(|case| case.ruling.is_ok() || case.decision.allows.is_some());
            }
            let mut steps = Vec::from_iter(self.dns_step(flow, &cases));
            if direction == Direction::Ingress {
                let ends = flow.clients.iter().chain(flow.legs.iter().map(|leg| &*leg.to));
                let mut told: BTreeSet<String> =
                    ends.flat_map(|end| self.skipped.at(end)).map(|it| it.label().into()).collect();
                steps.extend(self.skipped.step(&cases, Stage::Name, &mut told));
            }
            for step in steps {
                let assumed =
                    format!("its pods are taken to be in {DNS_NAMESPACE}, with {}={}", DNS_LABEL.0, DNS_LABEL.1);
                let step = Step { summary: format!("DNS {direction}: {}", step.summary), ..step };
                record.add(step.details(self.dns.is_assumed.then_some(assumed)));
            }
        }
    }

    fn lookups<'a>(&'a self, flow: &'a Flow, direction: Direction) -> Vec<Case<'a>> {
        let pairs = flow.clients.iter().flat_map(|client| self.dns.servers.iter().map(move |server| (client, server)));
        let cases = pairs.map(|(client, (server, port))| {
            let address = server.address_towards(client.addresses.first().copied());
            let case =
                self.case(client, server, self.between(client, server, address, *port, Transport::Udp), direction);
            Case { doubt: self.doubt_of_denial(&case, &self.dns.fronts), ..case }
        });
        cases.collect()
    }

    fn dns_step(&self, flow: &Flow, cases: &[Case]) -> Option<Step> {
        let mut step = Some(summary::step(self, cases, Stage::Name)).filter(|step| step.state != State::Ok)?;
        let index = |case: &Case| flow.clients.iter().position(|client| std::ptr::eq(client, case.client));
        step.concerns.clients.extend(cases.iter().filter(|case| case.is_denied()).filter_map(index));
        // A policy that could not be read is no ground for a suspicion.
        let is_suspect = cases.iter().any(|case| case.is_denied() || (case.allows().is_none() && case.ruling.is_ok()));
        Some(match is_suspect {
            true => step.cause(FlowCause::PolicyDeniesDns),
            false => Step { is_unread_dns: true, ..step.next(summary::TRY_IT) },
        })
    }
}
