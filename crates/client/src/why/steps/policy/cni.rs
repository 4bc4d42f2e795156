//! What Kubernetes leaves to the CNI. Where its choice turns the answer, the answer is unknown.

use std::net::SocketAddr;

use nodenet_core::analysis::policy::{self, Direction, End, Member, Ruling, Transport};
use nodenet_k8s::ConfigMap;
use nodenet_k8s::kind::DAEMON_SET;
use nodenet_k8s::policy_kinds::EKS_GROUP;

use super::discovery::Served;
use super::standard::BLOCKS_AND_PODS;
use super::{Case, Policies};
use crate::why::flow::{Flow, FlowEnd};
use crate::why::source::{Query, Read, Source};

/// Parts of the names of DaemonSets, or of API groups, that show a CNI which enforces policies.
const ENFORCERS: [&str; 12] = [
    "calico",
    "canal",
    "cilium",
    "anetd",
    "antrea",
    "kube-router",
    "weave",
    "ovn",
    "network-polic",
    "azure-npm",
    "kindnet",
    "k3s.cattle.io",
];

/// Manifests say nothing of it, so there the default holds.
#[derive(Default)]
pub struct Cni {
    pub enforcement: Enforcement,
    is_calico: bool,
    is_cilium: bool,
}

#[derive(Default)]
pub enum Enforcement {
    #[default]
    Assumed,
    /// No enforcer was found, and there may be one all the same.
    Unseen(String),
    Off(&'static str),
}

impl Cni {
    pub async fn read(source: &Source, served: &Served) -> Self {
        let enforcement = match source.is_live() {
            true => enforcement(source, served).await.unwrap_or_else(|unread| {
                Enforcement::Unseen(format!("whether the CNI enforces policies is not known: {}", unread.reason))
            }),
            false => Enforcement::Assumed,
        };
        let serves = |suffix| served.groups().any(|group| group.ends_with(suffix));
        Self { enforcement, is_calico: serves("projectcalico.org"), is_cilium: serves("cilium.io") }
    }
}

async fn enforcement(source: &Source, served: &Served) -> Read<Enforcement> {
    let enforces = |name: &str| ENFORCERS.iter().any(|part| name.contains(part));
    if served.groups().any(enforces) {
        return Ok(Enforcement::Assumed);
    }
    // EKS serves its group whether or not it enforces.
    let is_eks = served.groups().any(|group| group == EKS_GROUP);
    if is_eks {
        let config = source.get::<ConfigMap>("kube-system", "amazon-vpc-cni").await?.unwrap_or_default();
        if config.get("enable-network-policy-controller") == Some("true") {
            return Ok(Enforcement::Assumed);
        }
    }
    let sets = source.metadata(DAEMON_SET, Query::everywhere()).await?;
    Ok(match () {
        () if sets.iter().any(|set| enforces(&set.name)) => Enforcement::Assumed,
        () if is_eks => Enforcement::Off(
            "EKS enforces no policy unless kube-system/amazon-vpc-cni sets enable-network-policy-controller",
        ),
        () if sets.iter().any(|set| set.name.contains("flannel")) => {
            Enforcement::Off("the CNI is flannel, which enforces no NetworkPolicy")
        }
        () => Enforcement::Unseen(
            "no CNI that enforces NetworkPolicies was found, so the policies may do nothing here; --probe tells".into(),
        ),
    })
}

impl Policies {
    /// Why a denial may not stand, for a connection and for a lookup alike.
    pub(super) fn doubt_of_denial(&self, case: &Case, fronts: &[SocketAddr]) -> Option<String> {
        if !case.is_denied() {
            return None;
        }
        let by_front = case.direction == Direction::Egress
            && case.decision.reaches_standard
            && fronts.iter().any(|front| self.has_block_for(case.client, *front, case.flow.transport));
        self.skipped.may_lift(case).or_else(|| match self.cni.enforcement {
            Enforcement::Off(why) => Some(why.into()),
            _ => by_front
                .then(|| "an ipBlock covers the address that is dialled, but most CNIs judge by the backend's".into()),
        })
    }

    /// Why the decision on a connection may not be what happens.
    pub(super) fn doubt(&self, case: &Case, flow: &Flow) -> Option<String> {
        case.decision.allows?;
        let is_hairpin = case.is_denied() && case.client.is_same_pod(case.backend);
        let hairpin = "CNIs differ on whether policies apply to a pod that reaches itself through a Service";
        self.doubt_of_denial(case, &flow.fronts)
            .or_else(|| is_hairpin.then(|| hairpin.into()))
            .or_else(|| self.doubt_of_host_network(case))
            .or_else(|| self.doubt_of_admission(case))
    }

    /// Whether a block is aimed at this address, which some CNIs see before a node translates it.
    fn has_block_for(&self, client: &FlowEnd, front: SocketAddr, transport: Transport) -> bool {
        let to = FlowEnd::at(front.ip(), None);
        let flow = self.between(client, &to, Some(front.ip()), front.port(), transport);
        matches!(self.ruling(&flow, Direction::Egress), Ok(Ruling::Allowed(found)) if found.block().is_some_and(|block| block.cidr.prefix() > 0))
    }

    /// A NetworkPolicy may take such a pod as its node or as a pod. An admin policy never takes it as a pod.
    fn doubt_of_host_network<'a>(&'a self, case: &Case<'a>) -> Option<String> {
        let pod = [case.client, case.backend].into_iter().flat_map(|end| &end.pod).find(|pod| pod.spec.host_network)?;
        let as_pod =
            |own: &'a FlowEnd, end: End<'a>| End { pod: own.pod.as_ref().map(|pod| self.member(pod, own)), ..end };
        let (from, to) = (as_pod(case.client, case.flow.from), as_pod(case.backend, case.flow.to));
        let otherwise = self.ruling(&policy::Flow { from, to, ..case.flow }, case.direction);
        let differs = matches!(
            (&case.ruling, otherwise),
            (Ok(Ruling::NotIsolated), Ok(Ruling::Denied(_))) | (Ok(Ruling::Denied(_)), Ok(Ruling::Allowed(_)))
        );
        (differs && case.decision.reaches_standard).then(|| {
            let name = pod.name();
            format!("{name} is on the host network; most CNIs count it as its node, but some may go by its labels")
        })
    }

    fn doubt_of_admission<'a>(&'a self, case: &Case<'a>) -> Option<String> {
        if case.is_denied() {
            return None;
        }
        let other = case.ends().1;
        let by_block = matches!(&case.ruling, Ok(Ruling::Allowed(found)) if found.is_by_address());
        if by_block && other.is_unseen_pod && case.decision.reaches_standard {
            return Some(BLOCKS_AND_PODS.into());
        }
        let is_node = !matches!(case.flow.ends(case.direction).1.node, policy::AsNode::No | policy::AsNode::Perhaps);
        if self.cni.is_cilium && by_block && is_node && case.decision.reaches_standard {
            return Some(format!(
                "{} is a node, which Cilium's ipBlocks match only with policy-cidr-match-mode",
                other.name
            ));
        }
        let differs = |flow| self.case(case.client, case.backend, flow, case.direction).decision.allows != Some(true);
        let (from, to) = (self.without_implied_labels(case.flow.from), self.without_implied_labels(case.flow.to));
        let pods = [case.flow.from.pod, case.flow.to.pod].into_iter().flatten();
        let implied = Vec::from_iter(pods.filter(|pod| self.is_implied(pod.namespace)).map(|pod| pod.namespace));
        if !implied.is_empty() && differs(policy::Flow { from, to, ..case.flow }) {
            let names = crate::why::phrases::list(implied);
            return Some(format!("a rule goes by a namespace's labels, and the manifests have no Namespace {names}"));
        }
        let pod = case.backend.on_pod_network().filter(|_| self.cni.is_calico)?;
        let mut own_ports = pod.spec.containers.iter().flat_map(|container| &container.ports);
        let unnamed = End { pod: case.flow.to.pod.map(|pod| Member { ports: &[], ..pod }), ..case.flow.to };
        (own_ports.all(|port| port.number != case.flow.port) && differs(policy::Flow { to: unnamed, ..case.flow }))
            .then(|| "the port has its name from a sidecar, which Calico reads only from 3.30".into())
    }
}
