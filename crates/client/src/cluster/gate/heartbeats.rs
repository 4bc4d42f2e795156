//! Whether each kubelet has renewed its Lease since the gate began. A Node stays Ready for almost a minute without.

use std::collections::BTreeMap;
use std::time::Duration;

use nodenet_k8s::Lease;
use tokio::time::Instant;

use super::Doubt;
use crate::Failure;
use crate::api::{Api, Query};

/// A kubelet renews after a quarter of the Lease's duration, and may be this late.
const LEEWAY: Duration = Duration::from_secs(3);

pub async fn read(api: &Api) -> Result<Vec<Lease>, Failure> {
    let leases = api.list(Query { namespace: Some("kube-node-lease"), ..Query::default() }).await;
    leases.map_err(|error| error.about("leases in kube-node-lease", api))
}

#[derive(Default)]
pub struct Heartbeats {
    nodes: BTreeMap<String, Heartbeat>,
    unread: Option<String>,
}

struct Heartbeat {
    /// Only compared with later ones, so no two clocks need agree.
    first: Option<String>,
    due: Instant,
    is_renewed: bool,
    is_overdue: bool,
}

impl Heartbeats {
    pub fn see(&mut self, leases: Result<Vec<Lease>, Failure>) {
        let leases = match leases {
            Ok(leases) => leases,
            Err(Failure::Unknown(why) | Failure::Usage(why)) => return self.unread = Some(why),
        };
        self.unread = None;
        let now = Instant::now();
        for Lease { metadata, spec } in leases {
            let due = now + Duration::from_secs(spec.lease_duration_seconds.into()) / 4 + LEEWAY;
            let new = || Heartbeat { first: spec.renew_time.clone(), due, is_renewed: false, is_overdue: false };
            let heartbeat = self.nodes.entry(metadata.name).or_insert_with(new);
            (heartbeat.is_renewed, heartbeat.is_overdue) = (heartbeat.first != spec.renew_time, now > heartbeat.due);
        }
    }

    pub fn doubt(&self, node: &str) -> Option<Doubt> {
        Some(match self.nodes.get(node).filter(|heartbeat| !heartbeat.is_renewed)?.is_overdue {
            true => Doubt::Binding("the kubelet has stopped renewing its Lease, so the node will be NotReady".into()),
            false => Doubt::Passing("the kubelet has yet to renew its Lease".into()),
        })
    }

    pub fn gap(&self) -> Option<String> {
        self.unread.as_ref().map(|why| format!("a kubelet that has only just stopped would go unseen: {why}"))
    }
}
