//! What the API tasks share: the picture of the cluster that they fill in, the client and the agent's queries.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use nodenet_core::model::{ApiQueries, Cluster};
use nodenet_k8s::{Backend, OwnNode};
use tokio::sync::watch;

use crate::apiserver::backoff::Budget;
use crate::apiserver::feed::replace;
use crate::apiserver::{Client, lock};
use crate::config::{Mesh, Settings};

pub struct Context {
    pub settings: Settings,
    /// Without `api`, which the client keeps.
    pub cluster: watch::Sender<Cluster>,
    pub own_node: watch::Sender<Option<OwnNode>>,
    pub queries: watch::Sender<ApiQueries>,
    pub client: Arc<Client>,
    /// For sampling the DNS Service and the peers, which is most of a large cluster's traffic.
    pub sampling: Arc<Mutex<Budget>>,
    /// Shared by the user's Services that are too large to watch, however many there are.
    pub target_sampling: Arc<Mutex<Budget>>,
    /// What stands behind the addresses that are probed, by the name of the task that knows.
    backends: Mutex<BTreeMap<String, Vec<Backend>>>,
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
    pub fn new(settings: &Settings, client: Arc<Client>, cluster: Cluster) -> Arc<Self> {
        Arc::new(Self {
            settings: settings.clone(),
            cluster: watch::Sender::new(cluster),
            own_node: watch::Sender::default(),
            queries: watch::Sender::default(),
            client,
            sampling: Arc::new(Mutex::new(sampling_budget(&settings.mesh))),
            target_sampling: Arc::new(Mutex::new(Budget::new(200.0, 128e3))),
            backends: Mutex::default(),
        })
    }

    pub fn read<T>(&self, look: impl FnOnce(&Cluster) -> T) -> T {
        look(&self.cluster.borrow())
    }

    /// Sets one field, and wakes the agent only if it differs.
    pub fn set<T: PartialEq>(&self, field: impl FnOnce(&mut Cluster) -> &mut T, value: T) {
        self.cluster.send_if_modified(|cluster| replace(field(cluster), value));
    }

    pub fn set_backends(&self, owner: &str, backends: Vec<Backend>) {
        lock(&self.backends).insert(owner.to_owned(), backends);
    }

    pub fn backend(&self, address: IpAddr) -> Option<Backend> {
        lock(&self.backends).values().flatten().find(|backend| backend.endpoint.address == address).cloned()
    }
}
