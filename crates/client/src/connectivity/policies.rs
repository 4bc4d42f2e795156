//! Whether a policy that the user has made, and not the network, accounts for what became of a probe.

use futures_util::future::join_all;
use http::StatusCode;
use nodenet_core::analysis::policy::{self, Direction, End, Flow, Member, Policy, Ruling, Vendor};
use nodenet_core::analysis::selector::Labels;
use nodenet_core::model::DNS_PORT;
use nodenet_k8s::kind::{Kind, POLICY};
use nodenet_k8s::{NetworkPolicy, policy_kinds};

use super::objects::Role;
use super::trial::{Site, Trial, Tried, Via};
use super::wire::{Goal, Probe, WEB_PORT};
use super::workspace::Workspace;
use crate::api::{Query, Read, Unread};

/// Policies see the port behind the `kubernetes` Service, which is usually one of these.
const API_PORTS: [u16; 2] = [443, 6443];

/// The NetworkPolicies of the run's namespace, its own included.
pub struct Policies<'a> {
    workspace: &'a Workspace<'a>,
    all: Read<Vec<Policy>>,
}

impl<'a> Policies<'a> {
    pub async fn read(workspace: &'a Workspace<'a>) -> Self {
        let (api, namespace) = (workspace.api, Some(workspace.namespace()));
        let all = api.list::<NetworkPolicy>(Query { namespace, ..Query::default() }).await;
        let all = all.map_err(|error| Unread::of(&error, api, "list", &POLICY.resource(), namespace));
        Self { workspace, all: all.map(|all| all.into_iter().map(Policy::from).collect()) }
    }

    /// A trial between nodes that they deny, and that has passed.
    pub fn defied_by<'t>(&self, tried: &'t [Tried]) -> Option<&'t Trial> {
        let passed = tried.iter().filter(|it| it.passed_after().is_some()).map(|it| &it.trial);
        let mut across = passed.filter(|it| it.via == Via::Pod && !it.stays_on_its_node() && !it.must_be_blocked());
        across.find(|trial| self.rulings(trial).iter().any(|(_, ruling)| matches!(ruling, Ruling::Denied(_))))
    }

    /// For a trial that has failed.
    pub fn excuse(&self, trial: &Trial) -> Option<String> {
        self.rulings(trial).into_iter().find_map(|(direction, ruling)| {
            let (outcome, policy, verb) = match ruling {
                _ if trial.must_be_blocked() && direction == Direction::Egress => return None,
                Ruling::Allowed(rule) | Ruling::Undecided(rule) if trial.must_be_blocked() => {
                    ("get through", rule.policy, "lets them in")
                }
                _ if trial.must_be_blocked() => return None,
                Ruling::Denied(denial) => ("fail", *denial.isolating.first()?, "denies them"),
                Ruling::Undecided(rule) => ("fail", rule.policy, "may deny them"),
                _ => return None,
            };
            Some(format!("probes {outcome}, and the NetworkPolicy {}/{} {verb}", policy.namespace, policy.name))
        })
    }

    /// Why a policy that cannot be evaluated here may cut the pods off.
    pub async fn doubt(&self) -> Option<String> {
        if let Err(unread) = &self.all {
            return Some(unread.reason.clone());
        }
        // The pods are in no mesh.
        let kinds = policy_kinds::ALL.into_iter().filter(|(vendor, _)| *vendor != Vendor::Istio);
        join_all(kinds.map(|(_, kind)| self.doubt_of(kind))).await.into_iter().flatten().next()
    }

    async fn doubt_of(&self, kind: &Kind) -> Option<String> {
        let (api, namespace) = (self.workspace.api, kind.namespaced.then(|| self.workspace.namespace()));
        // A list is forbidden before it is not found.
        let group = api.get(&format!("/apis/{}/{}", kind.group, kind.version)).await;
        if group.is_ok_and(|reply| reply.status == StatusCode::NOT_FOUND) {
            return None;
        }
        match api.list_metadata(kind, Query { namespace, ..Query::default() }).await {
            Ok(found) => found.first().map(|policy| format!("there is the {} {}", kind.name, policy.name)),
            Err(error) if error.is_not_found() => None,
            Err(error) => Some(Unread::of(&error, api, "list", &kind.resource(), namespace).reason),
        }
    }

    fn rulings(&self, trial: &Trial) -> Vec<(Direction, Ruling<'_>)> {
        let namespace = self.workspace.namespace();
        let labels = |role, site: &Site| self.workspace.blueprint.labels(Some(role), Some(site.number));
        let client = labels(Role::Client, &trial.from);
        let server = labels(Role::Server, trial.backend.as_ref().or(trial.to.as_ref()).unwrap_or(&trial.from));
        let dns = Labels::from([("k8s-app".into(), "kube-dns".into())]);
        let (client, server, dns) = (pod(namespace, &client), pod(namespace, &server), pod("kube-system", &dns));
        let dialled = End { address: trial.dialled.map(|address| address.ip()), ..End::default() };
        let port = match &trial.probe {
            Probe::Order(order) => order.port,
            Probe::Repeat { .. } => None,
        };
        let port = port.or(trial.dialled.map(|address| address.port())).unwrap_or_default();
        let flow = |from, to, port| Flow { from, to, port, transport: trial.transport(), local: false };
        let flows = match trial.via {
            Via::Pod | Via::Service => vec![flow(client, server, port)],
            Via::Hairpin => vec![flow(client, client, port)],
            // The node that is dialled may put its own address in place of the client's.
            Via::NodePort => vec![flow(client, dialled, port), flow(End::default(), server, WEB_PORT)],
            Via::Api => API_PORTS.map(|port| flow(client, End::default(), port)).into(),
            Via::Dns => vec![flow(client, dns, DNS_PORT)],
            Via::Outside => vec![flow(client, dialled, port)],
        };
        let all = self.all.as_deref().unwrap_or_default();
        let both_ways = |flow| [Direction::Egress, Direction::Ingress].map(|way| (way, policy::judge(all, flow, way)));
        flows.iter().flat_map(both_ways).collect()
    }
}

fn pod<'a>(namespace: &'a str, labels: &'a Labels) -> End<'a> {
    End { pod: Some(Member { namespace, namespace_labels: None, labels, ports: &[] }), ..End::default() }
}

/// Not even two pods on one node reach each other, which is how a policy for the whole cluster looks.
pub fn is_total_outage(tried: &[Tried]) -> bool {
    let is_plain = |trial: &Trial| trial.via == Via::Pod && trial.goal() == Some(Goal::Steady);
    !tried.is_empty() && tried.iter().all(|it| is_plain(&it.trial) && it.failure().is_some())
}
