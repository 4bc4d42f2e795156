//! What the API tasks share: the picture of the cluster that they fill in, the connection and the agent's queries.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::watch;

use super::error::Error;
use super::link::Link;
use super::pacing::Budget;
use super::wire::Backend;
use crate::clock;
use crate::config::{Mesh, Settings};
use crate::model::{ApiQueries, Cluster, Uptime};

pub struct Context {
    pub settings: Settings,
    pub cluster: watch::Sender<Cluster>,
    pub queries: watch::Sender<ApiQueries>,
    pub link: watch::Sender<Link>,
    /// For sampling the DNS Service and the peers, which is most of a large cluster's traffic.
    pub sampling: Arc<Mutex<Budget>>,
    /// Shared by the user's Services that are too large to watch, however many there are.
    pub target_sampling: Arc<Mutex<Budget>>,
    /// What stands behind the addresses that are probed, by the name of the task that knows.
    backends: Mutex<BTreeMap<String, Vec<Backend>>>,
    outages: Mutex<BTreeMap<usize, (Uptime, Error)>>,
    next_outage: AtomicUsize,
    /// The last answer, on whichever connection, was 401.
    token_rejected: AtomicBool,
    /// The permissions that worked when they were last needed.
    granted: Mutex<BTreeSet<String>>,
    /// 0 until it is known.
    nodes: AtomicUsize,
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Stores `value` and says whether that changed anything.
pub fn replace<T: PartialEq>(place: &mut T, value: T) -> bool {
    let changed = *place != value;
    if changed {
        *place = value;
    }
    changed
}

/// 300 bytes a second with the default mesh; more peers or a faster rotation need more.
fn sampling_budget(mesh: &Mesh) -> Budget {
    const SLICES_PER_SECOND: f64 = 100.0;
    const SLICES_AT_START: f64 = 60e3;
    /// About what a Node and a Pod weigh together.
    const PEER: f64 = 18e3;
    let rotating = PEER / mesh.rotation.as_secs_f64().clamp(0.1, 90.0);
    Budget::new(SLICES_PER_SECOND + rotating, SLICES_AT_START + PEER * mesh.peers.max(5) as f64)
}

impl Context {
    pub fn new(settings: &Settings, cluster: Cluster) -> Arc<Self> {
        Arc::new(Self {
            settings: settings.clone(),
            cluster: watch::Sender::new(cluster),
            queries: watch::Sender::default(),
            link: watch::Sender::new(Link::Starting),
            sampling: Arc::new(Mutex::new(sampling_budget(&settings.mesh))),
            target_sampling: Arc::new(Mutex::new(Budget::new(200.0, 128e3))),
            backends: Mutex::default(),
            outages: Mutex::default(),
            next_outage: AtomicUsize::new(0),
            token_rejected: AtomicBool::new(false),
            granted: Mutex::default(),
            nodes: AtomicUsize::new(0),
        })
    }

    pub fn read<T>(&self, look: impl FnOnce(&Cluster) -> T) -> T {
        look(&self.cluster.borrow())
    }

    /// Sets one field, and wakes the agent only if it differs.
    pub fn set<T: PartialEq>(&self, field: impl FnOnce(&mut Cluster) -> &mut T, value: T) {
        self.cluster.send_if_modified(|cluster| replace(field(cluster), value));
    }

    pub fn reconnect(&self) {
        if let Link::Up(connection) = &*self.link.borrow() {
            connection.broken.notify_one();
        }
    }

    /// A rough size of the cluster, which decides how widely retries and Events are spread.
    pub fn nodes(&self) -> usize {
        self.nodes.load(Ordering::Relaxed)
    }

    pub fn set_nodes(&self, nodes: usize) {
        self.nodes.store(nodes, Ordering::Relaxed);
    }

    pub fn set_backends(&self, owner: &str, backends: Vec<Backend>) {
        lock(&self.backends).insert(owner.to_owned(), backends);
    }

    pub fn backend(&self, address: IpAddr) -> Option<Backend> {
        lock(&self.backends).values().flatten().find(|backend| backend.endpoint.address == address).cloned()
    }

    pub fn note_token(&self, rejected: bool) {
        if self.token_rejected.swap(rejected, Ordering::Relaxed) != rejected {
            self.update_outages(|_| {});
        }
    }

    /// The server closes a connection on which it answers 401, and the close is often seen before the answer.
    pub fn cause_of(&self, error: Error) -> Error {
        match error {
            Error::Broken if self.token_rejected.load(Ordering::Relaxed) => Error::Unauthorized,
            other => other,
        }
    }

    pub fn was_granted(&self, permission: &str) -> bool {
        lock(&self.granted).contains(permission)
    }

    /// Keeps the list of missing permissions current.
    pub fn note_permission(&self, permission: &str, denied: bool) {
        if denied {
            lock(&self.granted).remove(permission);
        } else {
            lock(&self.granted).insert(permission.to_owned());
        }
        let text = Error::Forbidden(permission.to_owned()).to_string();
        self.cluster.send_if_modified(|cluster| {
            let changed = if denied { cluster.api.denied.insert(text) } else { cluster.api.denied.remove(&text) };
            match (changed, denied) {
                (true, true) => tracing::warn!(permission, "RBAC denies a permission"),
                (true, false) => tracing::info!(permission, "RBAC grants the permission again"),
                (false, _) => {}
            }
            changed
        });
    }

    fn update_outages(&self, update: impl FnOnce(&mut BTreeMap<usize, (Uptime, Error)>)) {
        let mut outages = lock(&self.outages);
        update(&mut outages);
        // The connection has the lowest number, and its failure explains the watches'.
        let error = outages.values().next().map(|(_, error)| self.cause_of(error.clone()).to_string());
        self.cluster.send_if_modified(|cluster| {
            let api = &mut cluster.api;
            match (api.stale_since, &error) {
                (None, Some(error)) => tracing::warn!(error, "the API is away; keeping what it last said"),
                (Some(_), None) => tracing::info!("the API answers again"),
                _ => {}
            }
            let since = outages.values().map(|(since, _)| api.stale_since.unwrap_or(*since)).min();
            replace(&mut api.stale_since, since) | replace(&mut api.error, error)
        });
    }
}

/// One task's claim that what it keeps is out of date. The API is stale while any task claims so.
pub struct Outage {
    context: Arc<Context>,
    id: usize,
}

impl Outage {
    pub fn new(context: &Arc<Context>) -> Self {
        Self { context: context.clone(), id: context.next_outage.fetch_add(1, Ordering::Relaxed) }
    }

    pub fn note(&mut self, error: &Error) {
        self.context.update_outages(|outages| drop(outages.insert(self.id, (clock::uptime(), error.clone()))));
    }

    pub fn end(&mut self) {
        self.context.update_outages(|outages| drop(outages.remove(&self.id)));
    }
}

impl Drop for Outage {
    fn drop(&mut self) {
        self.end();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rejected_token_is_the_reason_though_the_close_was_seen_first() {
        let context = Context::new(&Settings::default(), Cluster::default());
        let reason = || context.read(|cluster| cluster.api.error.clone());
        let mut link = Outage::new(&context);
        link.note(&Error::Broken);
        context.note_token(true);
        assert_eq!(reason(), Some(Error::Unauthorized.to_string()));

        link.end();
        link.note(&Error::Broken);
        assert_eq!(reason(), Some(Error::Unauthorized.to_string()), "on the next connection");
        link.note(&Error::Unreachable("refused".into()));
        assert_eq!(reason().as_deref(), Some("refused"));

        context.note_token(false);
        link.note(&Error::Broken);
        assert_eq!(reason(), Some(Error::Broken.to_string()));
    }
}
