//! The test pods that run, and having them send probes.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::sleep;

use super::line::Line;
use super::objects::AFTER_A_HOLD;
use super::policies::{Policies, is_total_outage};
use super::report::TestId;
use super::tally::{Gap, Nodes, Tally};
use super::trial::{Outcome, Site, Trial, Tried};
use super::wire::{CONTROL_PORT, Message, Surroundings};
use super::workspace::Workspace;
use crate::fleet::Unreached;
use crate::output;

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
    /// Why no failure can be held against the network.
    doubt: OnceCell<String>,
}

/// The trials of one sender.
struct Batch<'a> {
    line: &'a Line,
    trials: Vec<Trial>,
    order: Result<Message, Unreached>,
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
        Self { workspace, sites, contacts, unreached, doubt: OnceCell::new() }
    }

    /// `None` for a node whose client cannot be given orders.
    pub fn surroundings(&self, site: &Site) -> Option<&Surroundings> {
        self.contacts.get(&site.node).map(|contact| &contact.surroundings)
    }

    /// All at once.
    pub async fn send(&self, trials: impl IntoIterator<Item = Trial>) -> Vec<Tried> {
        self.collect(self.batches(trials), OVERTIME).await
    }

    /// For trials that hold connections for so long.
    pub async fn hold(&self, trials: Vec<Trial>, span: Duration) -> Vec<Tried> {
        let mut batches = self.batches(trials);
        join_all(batches.iter_mut().map(async |batch| {
            if let Ok(order) = &batch.order
                && let Err(why) = batch.line.deliver(self.workspace, order).await
            {
                batch.order = Err(why);
            }
        }))
        .await;
        if batches.iter().any(|batch| batch.order.is_ok()) {
            output::remark(&format!("holding connections for {}", humantime::format_duration(span)));
            sleep(span).await;
        }
        self.collect(batches, AFTER_A_HOLD).await
    }

    fn batches(&self, trials: impl IntoIterator<Item = Trial>) -> Vec<Batch<'_>> {
        let mut by_sender: BTreeMap<String, Vec<Trial>> = BTreeMap::new();
        trials.into_iter().for_each(|trial| by_sender.entry(trial.from.node.clone()).or_default().push(trial));
        let batch = |(node, trials): (String, Vec<Trial>)| {
            let line = &self.contacts.get(&node)?.line;
            let order = line.order(self.workspace, trials.iter().map(|trial| trial.probe.clone()).collect());
            Some(Batch { line, trials, order: Ok(order) })
        };
        by_sender.into_iter().filter_map(batch).collect()
    }

    async fn collect(&self, batches: Vec<Batch<'_>>, overtime: Duration) -> Vec<Tried> {
        let results = join_all(batches.into_iter().map(|batch| self.results(batch, overtime))).await;
        let mut tried = Vec::from_iter(results.into_iter().flatten());
        if tried.iter().any(|it| it.passed_after().is_none()) {
            self.excuse_by_policies(&mut tried).await;
            self.excuse_by_lost_pods(&mut tried).await;
        }
        tried
    }

    async fn results(&self, Batch { line, trials, order }: Batch<'_>, overtime: Duration) -> Vec<Tried> {
        let patience = trials.iter().map(|trial| trial.probe.patience()).max().unwrap_or_default() + overtime;
        match async { line.results(self.workspace, order?, patience).await }.await {
            Ok(measured) => {
                trials.into_iter().zip(measured).map(|(trial, it)| Tried { outcome: trial.judge(it), trial }).collect()
            }
            Err(why) => {
                let outcome = Outcome::Unknown(format!("its test pod gave no result: {why}"));
                trials.into_iter().map(|trial| Tried { trial, outcome: outcome.clone() }).collect()
            }
        }
    }

    async fn excuse_by_policies(&self, tried: &mut [Tried]) {
        let policies = Policies::read(self.workspace).await;
        if is_total_outage(tried)
            && let Some(why) = policies.doubt().await
        {
            self.doubt.get_or_init(|| format!("every path fails, which a policy may cause: {why}"));
        }
        // Nothing enforces them if it passes again. The first time, an enforcer may not yet have known the new pods.
        for batch in self.batches(policies.defied_by(tried).cloned()) {
            if self.results(batch, OVERTIME).await.iter().all(|it| it.passed_after().is_some()) {
                return;
            }
        }
        for it in tried.iter_mut().filter(|it| it.failure().is_some()) {
            if let Some(why) = policies.excuse(&it.trial).or_else(|| self.doubt.get().cloned()) {
                it.outcome = Outcome::Unknown(why);
            }
        }
    }

    /// A pod that was evicted is no fault of the network.
    async fn excuse_by_lost_pods(&self, tried: &mut [Tried]) {
        let Ok(pods) = self.workspace.pods().await else { return };
        let is_live = |pod: &&nodenet_k8s::Pod| !pod.is_terminating() && !pod.is_finished();
        let live = Nodes::from_iter(pods.iter().filter(is_live).map(|pod| pod.name().into()));
        let has_lost_a_pod = |site: &&Rc<Site>| !live.contains(&site.client.name) || !live.contains(&site.server.name);
        for Tried { trial, outcome } in tried.iter_mut().filter(|it| it.passed_after().is_none()) {
            if let Some(site) = [&trial.from].into_iter().chain(&trial.to).chain(&trial.backend).find(has_lost_a_pod) {
                *outcome = Outcome::Unknown(format!("a test pod on {} has ended or was removed", site.node));
            }
        }
    }
}

async fn contact(workspace: &Workspace<'_>, line: Line) -> Result<Contact, Unreached> {
    Ok(Contact { surroundings: line.describe(workspace).await?, line })
}
