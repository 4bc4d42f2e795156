//! A Service's endpoints at a cost that does not grow with it: watched while they are few, else sampled now and then.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nodenet_core::model::{Cluster, Observed};
use nodenet_k8s::{self as k8s, Backend, Object, SliceFacts};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use super::context::Context;
use crate::apiserver::backoff::{Backoff, Budget, about, up_to};
use crate::apiserver::feed::{Feed, replace};
use crate::apiserver::query::{Query, split_name};
use crate::apiserver::{Error, lock, mirror};

const MAX_SAMPLE: usize = 100;
/// The controller's default.
const ENDPOINTS_PER_SLICE: usize = 100;
/// A Service with no more slices than this is read whole.
const MAX_SLICES_READ: usize = 4;
/// Slices read in search of a ready endpoint of each family.
const MAX_TRIES: usize = 4;
const MAX_SLICE_NAMES: usize = 1000;
const NAMES_LIFETIME: Duration = Duration::from_secs(1800);
/// Others that share the budget may delay a routine poll, but not beyond this.
const OVERDUE: Duration = Duration::from_secs(900);
const ROUTINE_POLL: Duration = Duration::from_secs(30);
const URGENT_POLL: Duration = Duration::from_secs(3);

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Endpoints {
    pub backends: Vec<Backend>,
    pub ports: BTreeMap<String, u16>,
    /// `backends` is a sample, and may be minutes old.
    pub polled: bool,
    /// How many there are; an estimate if not every slice was read.
    pub total: usize,
}

pub struct Plan {
    /// `namespace/name`.
    pub service: String,
    /// Each change sends a whole slice to every agent, so a larger Service is polled.
    pub watch_up_to: usize,
    /// How many address families a sample should cover.
    pub families: usize,
    pub budget: Arc<Mutex<Budget>>,
}

pub fn follow(context: &Arc<Context>, plan: Plan) -> Feed<Observed<Endpoints>> {
    let query = Query::slices_of(&plan.service);
    Feed::spawn(|output| {
        Follower { context: context.clone(), plan, query, output, names: None, order: RandomState::new() }.run()
    })
}

#[derive(Clone)]
struct SliceName {
    /// `namespace/name`.
    name: String,
    ipv6: bool,
}

struct Follower {
    context: Arc<Context>,
    plan: Plan,
    query: Query,
    output: watch::Sender<Observed<Endpoints>>,
    /// The slices' names, and when they were listed.
    names: Option<(Vec<SliceName>, Instant)>,
    /// Gives each agent its own sample, and the same one from poll to poll.
    order: RandomState,
}

impl Follower {
    async fn run(mut self) {
        let mut backoff = Backoff::default();
        loop {
            let mut bytes = 0;
            let polled = self.poll(&mut bytes).await;
            if !polled.as_ref().is_ok_and(|endpoints| !endpoints.polled) {
                lock(&self.plan.budget).spend(bytes);
            }
            match polled {
                Ok(endpoints) => {
                    backoff.reset();
                    let few = !endpoints.polled;
                    let before = if few { Some(endpoints.total) } else { self.total() };
                    self.output.send_if_modified(|output| replace(output, Observed::Present(endpoints)));
                    if few {
                        self.watch_while_few().await;
                    }
                    let is_growing = before.zip(self.total()).is_some_and(|(before, now)| has_grown(before, now));
                    self.wait_for_next_poll(is_growing).await;
                }
                Err(error) => {
                    self.output.send_if_modified(|output| error.mark(output));
                    self.context.client.pause_after(&error, &mut backoff).await;
                }
            }
        }
    }

    async fn watch_while_few(&mut self) {
        self.names = None;
        let mut slices = mirror::start::<k8s::EndpointSlice>(&self.context.client, self.query.clone());
        loop {
            slices.changed().await;
            let current = Observed::map(&slices.get().objects, |slices| {
                self.merge(slices.values().cloned().collect(), slices.len())
            });
            let many = current.get().is_some_and(|endpoints| endpoints.polled);
            self.output.send_if_modified(|output| replace(output, current));
            if many {
                return;
            }
        }
    }

    async fn poll(&mut self, bytes: &mut usize) -> Result<Endpoints, Error> {
        let mut names = self.slice_names(bytes).await?;
        let mut slices = Vec::new();
        if names.len() <= MAX_SLICES_READ {
            let mut count = 0;
            let mut keep = |object: &[u8]| {
                count += 1;
                if slices.len() < MAX_SLICES_READ {
                    slices.push(k8s::EndpointSlice::parse(object)?.slim());
                }
                Ok(())
            };
            *bytes += self.context.client.list(&self.query.clone().cached(), &mut keep).await?.bytes;
            if count > MAX_SLICES_READ {
                self.names = None;
            }
            return Ok(self.merge(slices, count));
        }

        fastrand::shuffle(&mut names);
        let mut tries = 0;
        for SliceName { name, ipv6 } in &names {
            let covered = ready_families(&slices);
            if covered.len() >= self.plan.families || tries == MAX_TRIES {
                break;
            }
            if !covered.contains(ipv6) {
                tries += 1;
                match self.context.client.get::<k8s::EndpointSlice>(name, bytes).await? {
                    Some(slice) => slices.push(slice),
                    None => self.names = None,
                }
            }
        }
        if ready_families(&slices).is_empty() {
            // Only all of the slices can show that no endpoint is ready.
            let mut keep_ready = |object: &[u8]| {
                let slice = k8s::EndpointSlice::parse(object)?.slim();
                if ready_families(&slices).is_empty() && slice.backends.iter().any(|backend| backend.endpoint.ready) {
                    slices.push(slice);
                }
                Ok(())
            };
            *bytes += self.context.client.list(&self.query.clone().cached(), &mut keep_ready).await?.bytes;
        }
        Ok(self.merge(slices, names.len()))
    }

    async fn slice_names(&mut self, bytes: &mut usize) -> Result<Vec<SliceName>, Error> {
        #[derive(Deserialize)]
        struct Row {
            #[serde(default)]
            cells: Vec<Value>,
        }
        if let Some((names, _)) = self.names.as_ref().filter(|(_, listed)| listed.elapsed() < NAMES_LIFETIME) {
            return Ok(names.clone());
        }
        let namespace = split_name(&self.plan.service).0;
        let mut names = Vec::new();
        let mut keep = |object: &[u8]| {
            let Row { cells } = serde_json::from_slice(object)?;
            if let Some(Value::String(name)) = cells.first().filter(|_| names.len() < MAX_SLICE_NAMES) {
                names.push(SliceName { name: format!("{namespace}/{name}"), ipv6: cells.contains(&"IPv6".into()) });
            }
            Ok(())
        };
        *bytes += self.context.client.list_table(&self.query.clone().cached(), &mut keep).await?.bytes;
        self.names = Some((names.clone(), Instant::now()));
        Ok(names)
    }

    /// Joins the slices that were read, out of `existing`.
    fn merge(&self, slices: Vec<SliceFacts>, existing: usize) -> Endpoints {
        let unread = existing.saturating_sub(slices.len());
        let mut merged = Endpoints::default();
        for slice in slices {
            merged.backends.extend(slice.backends);
            merged.ports.extend(slice.ports);
        }
        // An address can be in two slices while it moves, or while a new pod has a terminating one's.
        merged.backends.sort_by_key(|backend| (backend.endpoint.address, !backend.endpoint.ready));
        merged.backends.dedup_by_key(|backend| backend.endpoint.address);
        merged.total = merged.backends.len() + unread * ENDPOINTS_PER_SLICE;
        merged.polled = merged.total > self.plan.watch_up_to;
        if merged.backends.len() > MAX_SAMPLE {
            let failing = &self.context.queries.borrow().failing;
            merged.backends.sort_by_cached_key(|Backend { endpoint, .. }| {
                let rank = self.order.hash_one((&endpoint.pod, endpoint.pod.is_none().then_some(endpoint.address)));
                let is_elsewhere = endpoint.node.as_deref() != Some(&self.context.settings.node_name);
                (!endpoint.ready, is_elsewhere, !failing.contains_key(&endpoint.address), rank)
            });
            merged.backends.truncate(MAX_SAMPLE);
            merged.backends.sort_by_key(|backend| backend.endpoint.address);
        }
        merged.backends.shrink_to_fit();
        merged
    }

    /// Drops the endpoints that turn out to be gone meanwhile, and ends early when few are left. A sample of a growing
    /// Service is lopsided, so the wait also ends when the growth does.
    async fn wait_for_next_poll(&mut self, is_growing: bool) {
        let mut cluster = self.context.cluster.subscribe();
        let ready_at_first = self.ready_count();
        let started = Instant::now();
        let (routine, urgent, offset) = (about(ROUTINE_POLL), about(URGENT_POLL), up_to(ROUTINE_POLL));
        let mut recount_at = is_growing.then(|| started + routine);
        let mut dropped = 0;
        loop {
            let gone = gone_addresses(&cluster.borrow_and_update());
            self.output.send_if_modified(|output| {
                let Observed::Present(Endpoints { backends, .. }) = output else { return false };
                let before = backends.len();
                backends.retain(|backend| !(backend.endpoint.ready && gone.contains(&backend.endpoint.address)));
                dropped += before - backends.len();
                if backends.len() < before && !backends.iter().any(|backend| backend.endpoint.ready) {
                    *output = Observed::Unknown("the endpoints that were read are gone; reading them again".into());
                    return true;
                }
                backends.len() < before
            });
            let wait = {
                let budget = lock(&self.plan.budget);
                // One that is gone is ordinary churn; five suggest that the whole sample is old.
                let has_stopped_growing = is_growing && recount_at.is_none();
                if dropped >= ready_at_first.min(5) || has_stopped_growing || started.elapsed() > OVERDUE {
                    budget.until_available().max(urgent.saturating_sub(started.elapsed()))
                } else if budget.until_full().is_zero() {
                    routine.saturating_sub(started.elapsed())
                } else {
                    budget.until_full() + offset
                }
            };
            if wait.is_zero() {
                return;
            }
            tokio::select! {
                () = sleep(wait) => {}
                () = sleep_until(recount_at.unwrap_or(started)), if recount_at.is_some() => {
                    recount_at = self.recount().await.then(|| Instant::now() + routine);
                }
                () = crate::apiserver::feed::changed(&mut cluster) => {}
            }
        }
    }

    /// Says whether the Service is still growing. The cluster's size is taken from this, and sets how often agents ask.
    async fn recount(&mut self) -> bool {
        self.names = None;
        let mut bytes = 0;
        let slices = self.slice_names(&mut bytes).await.map_or(0, |names| names.len());
        lock(&self.plan.budget).spend(bytes);
        let total = slices * ENDPOINTS_PER_SLICE;
        self.output.send_if_modified(|output| match output {
            Observed::Present(known) if slices > MAX_SLICES_READ && has_grown(known.total, total) => {
                replace(&mut known.total, total)
            }
            _ => false,
        })
    }

    fn total(&self) -> Option<usize> {
        self.output.borrow().get().map(|endpoints| endpoints.total)
    }

    fn ready_count(&self) -> usize {
        let output = self.output.borrow();
        output.get().map_or(0, |endpoints| endpoints.backends.iter().filter(|backend| backend.endpoint.ready).count())
    }
}

fn has_grown(before: usize, now: usize) -> bool {
    now > before + before / 4
}

/// For each family that has a ready endpoint, whether it is IPv6.
fn ready_families(slices: &[SliceFacts]) -> BTreeSet<bool> {
    let ready = slices.iter().flat_map(|slice| &slice.backends).filter(|backend| backend.endpoint.ready);
    ready.map(|backend| backend.endpoint.address.is_ipv6()).collect()
}

/// The addresses that a recheck found no reason to expect an answer from.
pub fn gone_addresses(cluster: &Cluster) -> Vec<IpAddr> {
    cluster.rechecks.iter().filter(|(_, recheck)| !recheck.should_answer).map(|(address, _)| *address).collect()
}
