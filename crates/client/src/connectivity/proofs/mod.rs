//! The tests, in the order in which they build on each other. Each uses only the nodes that earlier ones left in good
//! standing, so that a fault is reported once.

mod dns;
mod kubelet;
mod long_connection;
mod new_pod;
mod new_service;
mod node_port;
mod outside;
mod pod_to_pod;
mod policy;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

pub use self::outside::parse_url;
use super::Plan;
use super::report::{Findings, TestId};
use super::rig::{Rig, Scope};
use super::tally::{Gap, Nodes, Tally};
use super::workspace::Workspace;
use crate::output;

struct Suite<'a> {
    plan: &'a Plan<'a>,
    tallies: RefCell<BTreeMap<TestId, Tally>>,
}

pub async fn run(plan: &Plan<'_>, workspace: &Workspace<'_>) -> Findings {
    let suite = Suite { plan, tallies: RefCell::default() };
    output::remark(&format!("starting two pods of {} on each node", plan.blueprint.image));
    let began = Instant::now();
    let (mut started, sites) = new_pod::run(workspace, &plan.selection.nodes).await;
    started.took = began.elapsed();
    let families = started.families.clone();
    if plan.tests.iter().any(|test| *test != TestId::NewPod) {
        let began = Instant::now();
        let (rig, mut kubelets) = kubelet::reach(workspace, &plan.selection.nodes, sites).await;
        kubelets.took = began.elapsed();
        // A kubelet that is dead starts no pod either.
        let dead = kubelets.at_fault();
        for gap in started.gaps.iter_mut().filter(|gap| gap.nodes.is_subset(&dead)) {
            gap.blocker = Some(TestId::Kubelet);
        }
        let scope = usable(plan, &rig, &started, &kubelets);
        suite.tallies.borrow_mut().insert(TestId::Kubelet, kubelets);
        Box::pin(suite.with_pods(&rig, &scope)).await;
    }
    let mut tallies = suite.tallies.into_inner();
    tallies.insert(TestId::NewPod, started);
    if let (Some(why), Some(tally)) = (&plan.selection.peerless, tallies.get_mut(&TestId::PodToPod)) {
        plan.selection.nodes.iter().for_each(|node| tally.miss(&node.name, why.clone(), None));
    }
    tallies.retain(|test, _| plan.has(*test));
    Findings { tallies, families }
}

/// The nodes whose pods run and take orders.
fn usable(plan: &Plan, rig: &Rig, started: &Tally, kubelets: &Tally) -> Scope {
    let has_site = |node: &String| rig.sites.iter().any(|site| site.node == *node);
    let mut missing = Tally::default();
    let failed = started.faults.iter().map(|fault| (&fault.nodes, &fault.cause));
    for (nodes, why) in failed.chain(started.gaps.iter().map(|gap| (&gap.nodes, &gap.reason))) {
        let because = if plan.has(TestId::NewPod) { String::new() } else { format!(": {why}") };
        for node in nodes.iter().filter(|node| !has_site(node)) {
            missing.miss(node, format!("no test pod has started{because}"), Some(TestId::NewPod));
        }
    }
    let (sites, deaf): (Vec<_>, Vec<_>) = rig.sites.iter().cloned().partition(|site| rig.surroundings(site).is_some());
    for node in deaf.iter().map(|site| &site.node) {
        match kubelets.at_fault().contains(node) {
            true => missing.miss(
                node,
                "no order reaches its pods, as its kubelet does not answer".into(),
                Some(TestId::Kubelet),
            ),
            false => missing.miss(node, format!("no port-forward reaches its pod: {}", rig.unreached[node]), None),
        }
    }
    Scope { sites, gaps: missing.gaps }
}

impl Suite<'_> {
    async fn with_pods(&self, rig: &Rig<'_>, all: &Scope) {
        let args = self.plan.args;
        self.step(TestId::PodToPod, all, async |tally| pod_to_pod::small(rig, all, tally).await).await;
        let cut_off = self.at_fault(TestId::PodToPod);
        let linked = &all.without(TestId::PodToPod, &cut_off);

        let mut services = None;
        tokio::join!(
            self.step(TestId::LargePackets, linked, async |tally| pod_to_pod::large(rig, linked, tally).await),
            self.step(TestId::NewService, linked, async |tally| services =
                new_service::begin(rig, linked, tally).await),
        );
        // Where large packets vanish, kube-proxy may not hear from the API server either.
        let narrow = Gap::after(TestId::LargePackets, self.at_fault(TestId::LargePackets));
        let deaf = self.tallies.borrow_mut().get_mut(&TestId::NewService).map(|tally| tally.withdraw(&narrow));
        let unserved = Gap::after(TestId::NewService, self.at_fault(TestId::NewService));
        let served = linked.without(TestId::LargePackets, &deaf.unwrap_or_default());
        let served = &served.without(TestId::NewService, &unserved.nodes);
        // Older Services may still work where a new one does not, so they are tried, and excused if they fail.
        let excuses = [narrow, unserved];

        let by_name = async {
            self.step(TestId::Dns, linked, async |tally| dns::run(rig, linked, &excuses, &cut_off, tally).await).await;
            let nameless = self.unproven(TestId::Dns, linked);
            if let Some(services) = &services {
                let finish = async |tally: &mut Tally| services.finish(rig, served, &nameless, tally).await;
                self.step(TestId::NewService, linked, finish).await;
            }
            if let Some(url) = &args.url {
                let request =
                    async |tally: &mut Tally| outside::run(rig, linked, url, args.insecure, &nameless, tally).await;
                self.step(TestId::Outside, linked, request).await;
            }
        };
        tokio::join!(
            by_name,
            self.step(TestId::NodePort, served, async |tally| node_port::run(rig, served, tally).await),
            self.step(TestId::Kubelet, linked, async |tally| kubelet::to_the_api(rig, linked, &excuses, tally).await),
        );
        if let Some(hold) = args.hold {
            let held = async |tally: &mut Tally| long_connection::run(rig, served, hold, tally).await;
            self.step(TestId::LongConnection, served, held).await;
        }
        // Last, since it cuts the servers off.
        self.step(TestId::Policy, linked, async |tally| policy::run(rig, linked, tally).await).await;
    }

    /// Runs a test, or a further part of it, if it was asked for.
    async fn step(&self, test: TestId, scope: &Scope, part: impl AsyncFnOnce(&mut Tally)) {
        if !self.plan.has(test) {
            return;
        }
        let mut tally = self.tallies.borrow_mut().remove(&test).unwrap_or_default();
        tally.miss_all(&scope.gaps);
        if !scope.sites.is_empty() {
            if tally.took.is_zero() || test == TestId::Kubelet {
                output::remark(&format!("testing {test}"));
            }
            let began = Instant::now();
            Box::pin(part(&mut tally)).await;
            tally.took += began.elapsed();
        }
        self.tallies.borrow_mut().insert(test, tally);
    }

    fn at_fault(&self, test: TestId) -> Nodes {
        self.tallies.borrow().get(&test).map(Tally::at_fault).unwrap_or_default()
    }

    /// The nodes on which a test has run and not passed.
    fn unproven(&self, test: TestId, scope: &Scope) -> Gap {
        let tallies = self.tallies.borrow();
        let unproven = |tally: &Tally| {
            let has_passed = tally.proven();
            scope.sites.iter().map(|site| site.node.clone()).filter(|node| !has_passed.contains(node)).collect()
        };
        let nodes = tallies.get(&test).map(unproven).unwrap_or_default();
        Gap { nodes, reason: format!("names were not tried, as {test} has not passed"), blocker: Some(test) }
    }
}

fn seconds(span: Duration) -> String {
    format!("{:.1} s", span.as_secs_f64())
}
