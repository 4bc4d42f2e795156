//! Reads afresh what stands behind an address that fails, so that a pod or node that has left is not blamed.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use jiff::{SignedDuration, Timestamp};
use nodenet_core::model::{Endpoint, Node, Recheck, Uptime};
use nodenet_io::clock;
use nodenet_k8s::{self as k8s, Backend, PodFacts};
use tokio::time::{Instant, sleep, sleep_until};

use super::context::Context;
use crate::apiserver::Error;
use crate::apiserver::backoff::{Budget, about, slowing};
use crate::apiserver::feed::changed;

const MAX_ADDRESSES: usize = 64;
const MAX_AT_ONCE: usize = 32;
const FIRST_REPEAT: Duration = Duration::from_secs(5);
const LAST_REPEAT: Duration = Duration::from_secs(30);
/// When a wide outage has used up the budget, which happens on every node at once.
const THRIFTY_REPEAT: Duration = Duration::from_secs(120);
const MIN_PAUSE: Duration = Duration::from_millis(250);
/// The kubelet reports a restart after the probes have met it.
const JUST_RESTARTED: SignedDuration = SignedDuration::from_secs(10);

struct Case {
    backend: Backend,
    failing_since: Uptime,
    repeats: u32,
    due: Instant,
    result: Option<Recheck>,
}

pub async fn follow(context: Arc<Context>) {
    let mut queries = context.queries.subscribe();
    let mut cases = BTreeMap::new();
    let mut budget = Budget::new(500.0, 1e6);
    loop {
        let failing = queries.borrow_and_update().failing.clone();
        update_cases(&context, &mut cases, &failing);
        // Cases that are nearly due go along, because they often share a Node or a Pod.
        let horizon = Instant::now() + FIRST_REPEAT / 2;
        let any_due = cases.values().any(|case| case.due <= Instant::now());
        let due: Vec<_> = cases.values_mut().filter(|case| any_due && case.due <= horizon).take(MAX_AT_ONCE).collect();
        if any_due {
            recheck(&context, due, &mut budget).await;
        }
        let results = cases.iter().filter_map(|(address, case)| Some((*address, case.result.clone()?))).collect();
        context.set(|cluster| &mut cluster.rechecks, results);
        if any_due {
            sleep(MIN_PAUSE).await;
        }
        let next = cases.values().map(|case| case.due).min();
        tokio::select! {
            () = changed(&mut queries) => {}
            () = sleep_until(next.unwrap_or_else(Instant::now)), if next.is_some() => {}
        }
    }
}

fn update_cases(context: &Context, cases: &mut BTreeMap<IpAddr, Case>, failing: &BTreeMap<IpAddr, Uptime>) {
    cases.retain(|address, _| failing.contains_key(address));
    for (&address, &failing_since) in failing {
        let Some(backend) = context.backend(address) else {
            // It is no longer listed anywhere, so there is nothing to read again.
            cases.remove(&address);
            continue;
        };
        let current = cases.get(&address).map(|case| case.backend == backend && case.failing_since >= failing_since);
        if current == Some(false) || (current.is_none() && cases.len() < MAX_ADDRESSES) {
            cases.insert(address, Case { backend, failing_since, repeats: 0, due: Instant::now(), result: None });
        }
    }
}

async fn recheck(context: &Context, cases: Vec<&mut Case>, budget: &mut Budget) {
    // `at` must be later than the failure, which may be in this very millisecond.
    sleep(Duration::from_millis(2)).await;
    let at = clock::uptime();
    let mut by_node = BTreeMap::<_, Vec<_>>::new();
    for case in cases {
        by_node.entry(case.backend.endpoint.node.clone()).or_default().push(case);
    }
    let thrifty = !budget.until_available().is_zero();
    let reads = by_node.into_values().map(|cases| recheck_node(context, cases, at, thrifty));
    budget.spend(join_all(reads).await.into_iter().sum());
}

/// Returns the bytes read.
async fn recheck_node(context: &Context, cases: Vec<&mut Case>, at: Uptime, thrifty: bool) -> usize {
    let mut reader = Reader { context, bytes: 0, node: None, pods: BTreeMap::new() };
    let repeats = cases.iter().map(|case| case.repeats).min().unwrap_or(0);
    let mut pause = if thrifty { about(THRIFTY_REPEAT) } else { slowing(repeats, FIRST_REPEAT, LAST_REPEAT) };
    for case in cases {
        match reader.judge(&case.backend).await {
            Ok((should_answer, node)) => case.result = Some(Recheck { at, should_answer, node }),
            Err(Error::Throttled { retry_after }) => pause = pause.max(retry_after),
            // With no connection nothing was sent, so trying again soon costs the API server nothing.
            Err(Error::Unreachable(_) | Error::Broken) => pause = about(FIRST_REPEAT),
            Err(_) => {}
        }
        case.repeats += 1;
        case.due = Instant::now() + pause;
    }
    reader.bytes
}

/// Reads for the addresses of one node. A pod and a node have one in each family, and are read once.
struct Reader<'a> {
    context: &'a Context,
    bytes: usize,
    node: Option<Result<Option<Node>, Error>>,
    pods: BTreeMap<String, Result<Option<Box<PodFacts>>, Error>>,
}

impl Reader<'_> {
    /// Whether it should answer, and its Node.
    async fn judge(&mut self, backend: &Backend) -> Result<(bool, Option<Node>), Error> {
        let Endpoint { address, node, pod, .. } = &backend.endpoint;
        let mut serving = None;
        if let Some(name) = pod.as_ref().filter(|_| self.context.settings.api.read_pods) {
            match self.pod(name).await {
                // The usual case in a rollout, which makes it worth sparing the larger read.
                Ok(None) => return Ok((false, None)),
                Ok(Some(facts)) => serving = Some(serves(&facts, *address, Timestamp::now())),
                Err(Error::Forbidden(_)) => {}
                Err(error) => return Err(error),
            }
        }
        let found = match node {
            Some(name) => self.node(name).await?,
            None => None,
        };
        if node.is_some() && !found.as_ref().is_some_and(|node| node.ready && !node.leaving) {
            return Ok((false, found));
        }
        let serving = match (serving, &backend.slice) {
            (Some(serving), _) => serving,
            (None, None) => found.as_ref().is_some_and(|node| node.addresses.contains(address)),
            (None, Some(slice)) => {
                let slice =
                    self.context.client.get::<k8s::EndpointSlice>(slice, &mut self.bytes).await?.unwrap_or_default();
                slice.backends.iter().any(|listed| listed.endpoint.address == *address && listed.endpoint.ready)
            }
        };
        Ok((serving, found))
    }

    async fn pod(&mut self, name: &str) -> Result<Option<Box<PodFacts>>, Error> {
        if let Some(read) = self.pods.get(name) {
            return read.clone();
        }
        let read = self.context.client.get::<k8s::Pod>(name, &mut self.bytes).await;
        self.pods.entry(name.to_owned()).or_insert(read).clone()
    }

    async fn node(&mut self, name: &str) -> Result<Option<Node>, Error> {
        if let Some(read) = &self.node {
            return read.clone();
        }
        self.node.insert(self.context.client.get::<k8s::Node>(name, &mut self.bytes).await).clone()
    }
}

fn serves(facts: &PodFacts, address: IpAddr, now: Timestamp) -> bool {
    let just_restarted = facts.restarted.is_some_and(|started| now.duration_since(started).abs() < JUST_RESTARTED);
    facts.pod.addresses.contains(&address) && facts.pod.ready && !facts.pod.terminating && !just_restarted
}

#[cfg(test)]
mod tests {
    use nodenet_core::model::Pod;

    use super::*;

    #[test]
    fn a_pod_should_answer_only_while_it_is_settled_at_that_address() {
        let (address, now) = (IpAddr::from([10, 0, 0, 1]), Timestamp::UNIX_EPOCH);
        let pod = Pod { addresses: vec![address], ready: true, ..Pod::default() };
        let facts = |pod: Pod, restarted_ago: i64| PodFacts {
            pod,
            restarted: Some(now - SignedDuration::from_secs(restarted_ago)),
            ..PodFacts::default()
        };
        assert!(serves(&facts(pod.clone(), 60), address, now));
        assert!(!serves(&facts(pod.clone(), 2), address, now));
        assert!(!serves(&facts(pod.clone(), 60), [10, 0, 0, 2].into(), now));
        assert!(!serves(&facts(Pod { ready: false, ..pod.clone() }, 60), address, now));
        assert!(!serves(&facts(Pod { terminating: true, ..pod }, 60), address, now));
    }
}
