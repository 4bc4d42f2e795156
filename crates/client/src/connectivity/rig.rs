//! The test pods that run, and having them send probes.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::join_all;
use nodenet_core::analysis::policy::Policy;
use nodenet_k8s::NetworkPolicy;

use super::line::Line;
use super::objects::{AFTER_A_HOLD, RUN_LABEL, Role};
use super::report::TestId;
use super::tally::{Gap, Nodes, Tally};
use super::trial::{Outcome, Site, Trial, Tried};
use super::wire::{CONTROL_PORT, Surroundings};
use super::workspace::Workspace;
use crate::api::Query;
use crate::fleet::Unreached;

/// For the tries that are under way when a probe's patience ends, and for those that measure loss or sizes.
const OVERTIME: Duration = Duration::from_secs(60);
/// A second, in case the first has a fault of its own.
const MOST_RELAYS: usize = 2;

pub struct Rig<'a> {
    pub workspace: &'a Workspace<'a>,
    pub sites: Vec<Rc<Site>>,
    contacts: BTreeMap<String, Contact>,
    /// Why no port-forward reaches these nodes' clients.
    pub unreached: BTreeMap<String, Unreached>,
}

struct Contact {
    line: Line,
    surroundings: Surroundings,
}

/// The nodes that a test can use, and why it cannot use the others.
#[derive(Clone)]
pub struct Scope {
    pub sites: Vec<Rc<Site>>,
    pub gaps: Vec<Gap>,
}

impl Scope {
    pub fn without(&self, blocker: TestId, nodes: &Nodes) -> Self {
        let (out, sites): (Vec<_>, _) = self.sites.iter().cloned().partition(|site| nodes.contains(&site.node));
        let gap = Gap::after(blocker, out.iter().map(|site| site.node.clone()).collect());
        Self { sites, gaps: self.gaps.iter().cloned().chain([gap]).collect() }
    }

    /// For a test whose objects cannot be made.
    pub fn give_up(&self, tally: &mut Tally, why: &str) {
        self.sites.iter().for_each(|site| tally.miss(&site.node, why.into(), None));
    }
}

impl<'a> Rig<'a> {
    pub async fn connect(workspace: &'a Workspace<'a>, sites: Vec<Rc<Site>>) -> Self {
        let (mut contacts, mut unreached) = (BTreeMap::new(), BTreeMap::new());
        let direct = sites.iter().map(|site| contact(workspace, Line { pod: site.client.name.clone(), onward: None }));
        for (site, contact) in sites.iter().zip(join_all(direct).await) {
            match contact {
                Ok(contact) => drop(contacts.insert(site.node.clone(), contact)),
                Err(why) => drop(unreached.insert(site.node.clone(), why)),
            }
        }
        let relays = Vec::from_iter(contacts.values().take(MOST_RELAYS).map(|contact| contact.line.pod.clone()));
        let relayed = sites.iter().filter(|site| unreached.contains_key(&site.node)).map(async |site| {
            let onward = site.client.addresses.iter().map(|address| Some(SocketAddr::new(*address, CONTROL_PORT)));
            let lines = onward.flat_map(|onward| relays.iter().map(move |pod| Line { pod: pod.clone(), onward }));
            let found = join_all(lines.map(|line| contact(workspace, line))).await.into_iter().flatten().next();
            Some((site.node.clone(), found?))
        });
        contacts.extend(join_all(relayed).await.into_iter().flatten());
        Self { workspace, sites, contacts, unreached }
    }

    /// `None` for a node whose client cannot be given orders.
    pub fn surroundings(&self, site: &Site) -> Option<&Surroundings> {
        self.contacts.get(&site.node).map(|contact| &contact.surroundings)
    }

    /// All at once.
    pub async fn send(&self, trials: impl IntoIterator<Item = Trial>) -> Vec<Tried> {
        let mut by_sender: BTreeMap<String, Vec<Trial>> = BTreeMap::new();
        trials.into_iter().for_each(|trial| by_sender.entry(trial.from.node.clone()).or_default().push(trial));
        let sent = by_sender.into_iter().filter_map(|(node, own)| Some(self.send_from(self.contacts.get(&node)?, own)));
        let mut tried = Vec::from_iter(join_all(sent).await.into_iter().flatten());
        if tried.iter().any(|it| it.passed_after().is_none()) {
            self.excuse(&mut tried).await;
        }
        tried
    }

    async fn send_from(&self, contact: &Contact, trials: Vec<Trial>) -> Vec<Tried> {
        let probes = Vec::from_iter(trials.iter().map(|trial| trial.probe.clone()));
        let hold = probes.iter().map(|probe| probe.hold()).max().unwrap_or_default();
        let patience = probes.iter().map(|probe| probe.patience()).max().unwrap_or_default();
        let patience = patience + if hold.is_zero() { OVERTIME } else { AFTER_A_HOLD };
        match contact.line.measure(self.workspace, probes, hold, patience).await {
            Ok(measured) => {
                trials.into_iter().zip(measured).map(|(trial, it)| Tried { outcome: trial.judge(it), trial }).collect()
            }
            Err(why) => {
                let outcome = Outcome::Unknown(format!("its test pod gave no result: {why}"));
                trials.into_iter().map(|trial| Tried { trial, outcome: outcome.clone() }).collect()
            }
        }
    }

    /// A pod that was evicted, or a policy of the namespace, is no fault of the network.
    async fn excuse(&self, tried: &mut [Tried]) {
        let (pods, policy) = tokio::join!(self.workspace.pods(), self.foreign_policy());
        let is_live = |pod: &&nodenet_k8s::Pod| !pod.is_terminating() && !pod.is_finished();
        let live = pods.ok().map(|pods| Nodes::from_iter(pods.iter().filter(is_live).map(|pod| pod.name().into())));
        let has_lost_a_pod = |site: &&Rc<Site>| {
            live.as_ref().is_some_and(|live| !live.contains(&site.client.name) || !live.contains(&site.server.name))
        };
        for it in tried.iter_mut().filter(|it| it.passed_after().is_none()) {
            if let Some(site) = [&it.trial.from].into_iter().chain(&it.trial.to).find(has_lost_a_pod) {
                it.outcome = Outcome::Unknown(format!("a test pod on {} has ended or was removed", site.node));
            } else if let Some(policy) = policy.as_ref().filter(|_| it.failure().is_some()) {
                it.outcome = Outcome::Unknown(format!("probes fail, and the NetworkPolicy {policy} selects the pods"));
            }
        }
    }

    /// A policy that is not a run's own, and applies to this run's pods.
    async fn foreign_policy(&self) -> Option<String> {
        let (namespace, blueprint) = (self.workspace.namespace(), self.workspace.blueprint);
        let query = Query { namespace: Some(namespace), labels: Some(format!("!{RUN_LABEL}")), field: None };
        let policies = self.workspace.api.list::<NetworkPolicy>(query).await.ok()?;
        let labels = [Role::Client, Role::Server].map(|role| blueprint.labels(Some(role), Some(0)));
        let applies = |policy: &NetworkPolicy| labels.iter().any(|labels| policy.spec.pod_selector.matches(labels));
        policies.into_iter().find(applies).map(|policy| format!("{namespace}/{}", Policy::from(policy).name))
    }
}

async fn contact(workspace: &Workspace<'_>, line: Line) -> Result<Contact, Unreached> {
    Ok(Contact { surroundings: line.describe(workspace).await?, line })
}
