//! Removing what this run has made, however it ends, and what runs that were killed have left.
//!
//! A run's anchor owns its other objects. It has the run's name, and that name as a label, so a copy is no anchor. A live
//! run keeps renewing a claim on it.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::time::Duration;

use futures_util::future::join_all;
use jiff::Timestamp;
use kube::api::{DeleteParams, ListParams};
use kube::core::Request;
use nodenet_k8s::kind::{CONFIG_MAP, Kind, NAMESPACE, POD, POLICY, SERVICE};
use nodenet_k8s::{Annotated, Meta};
use serde::Deserialize;
use tokio::time::{Instant, sleep, timeout};

use super::objects::RUN_LABEL;
use crate::api::{Api, Query, Read, call};
use crate::output;

pub const CLAIMED_UNTIL: &str = "nodenet-test/claimed-until";
/// For a run that has only just begun, and so cannot know whether the API server was away until then.
pub const EXCUSED_UNTIL: &str = "nodenet-test/excused-until";
/// Five renewals.
pub const CLAIM: Duration = Duration::from_secs(15);
/// Kubernetes waits 5 s before it empties a namespace, and may need a second pass.
const TO_VANISH: Duration = Duration::from_secs(30);
/// For a request that was under way when the signal came.
const TO_ARRIVE: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(250);

/// The API server's time, so that runs on different machines agree.
#[derive(Clone, Copy)]
pub struct ServerClock(Timestamp, Instant);

impl ServerClock {
    pub fn showing(now: Timestamp) -> Self {
        Self(now, Instant::now())
    }

    pub fn now(self) -> Timestamp {
        self.0 + self.1.elapsed()
    }
}

#[derive(Clone)]
pub struct Anchor {
    pub run: String,
    pub namespace: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored {
    metadata: Annotated,
}

impl Stored {
    fn anchor(&self) -> Option<Anchor> {
        let Meta { name, namespace, deletion_timestamp, .. } = &*self.metadata;
        let is_a_runs = self.metadata.label(RUN_LABEL) == Some(name.as_str())
            && name.strip_prefix(RUN_LABEL).is_some_and(|rest| rest.starts_with('-'))
            && name != namespace;
        let namespace = if namespace.is_empty() { name } else { namespace };
        (is_a_runs && deletion_timestamp.is_none()).then(|| Anchor { run: name.clone(), namespace: namespace.clone() })
    }

    fn is_abandoned(&self, now: Timestamp, limit: &str) -> bool {
        let renewed = self.metadata.annotation(limit).and_then(|until| until.parse().ok());
        let first = self.metadata.creation_timestamp.and_then(|created| created.checked_add(CLAIM).ok());
        renewed.max(first).is_some_and(|until| until < now)
    }
}

impl Anchor {
    pub fn kind(&self) -> &'static Kind {
        if self.run == self.namespace { NAMESPACE } else { CONFIG_MAP }
    }

    /// The namespace that the anchor itself is in.
    pub fn place(&self) -> Option<&str> {
        self.kind().namespaced.then_some(self.namespace.as_str())
    }

    async fn read(&self, api: &Api) -> Result<Option<Stored>, String> {
        api.object(self.kind(), self.place(), &self.run).await.map_err(|error| error.cause)
    }

    /// They would go with their owner, but later.
    async fn delete_dependents(&self, api: &Api) {
        let (namespace, now) = (Some(self.namespace.as_str()), DeleteParams::background());
        let own = ListParams::default().labels(&format!("{RUN_LABEL}={}", self.run));
        join_all([POD, SERVICE, POLICY].map(async |kind| {
            let request = Request::new(kind.path(namespace)).delete_collection(&now, &own);
            call(api, request, "deletecollection", &kind.resource(), namespace).await
        }))
        .await;
    }

    async fn delete(&self, api: &Api) -> Read<()> {
        self.delete_dependents(api).await;
        let request = Request::new(self.kind().path(self.place())).delete(&self.run, &DeleteParams::background());
        call(api, request, "delete", &self.kind().resource(), self.place()).await.map(drop)
    }

    async fn remove(&self, api: &Api) {
        let removed = async {
            self.delete(api).await.map_err(|unread| unread.reason)?;
            while self.read(api).await?.is_some() {
                sleep(POLL).await;
            }
            // Unlike a namespace, a ConfigMap goes at once, and keeps no late request from making its object.
            if self.place().is_some() {
                sleep(TO_ARRIVE).await;
                self.delete_dependents(api).await;
            }
            Ok::<(), String>(())
        };
        match timeout(TO_VANISH, removed).await {
            Ok(Ok(())) => {}
            Ok(Err(why)) => output::remark(&format!("the {self} may be left for the next run to remove: {why}")),
            Err(_) => output::remark(&format!("the {self} is deleted, and has not gone yet")),
        }
    }
}

impl fmt::Display for Anchor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.place() {
            Some(namespace) => write!(f, "ConfigMap {} in {namespace}", self.run),
            None => write!(f, "namespace {}", self.run),
        }
    }
}

#[derive(Default)]
pub struct Leftovers {
    own: RefCell<Option<(Api, Anchor)>>,
    /// Known once the anchor is known to exist.
    clock: Cell<Option<ServerClock>>,
}

impl Leftovers {
    /// Before the anchor is made, since a signal may come while the request is under way.
    pub fn expect(&self, api: &Api, anchor: &Anchor) {
        self.own.replace(Some((api.clone(), anchor.clone())));
    }

    /// Also clears the way, since an abandoned run may hold a quota or a node's last addresses.
    pub async fn confirm(&self, clock: ServerClock) {
        self.clock.set(Some(clock));
        let Some((api, own)) = self.own.borrow().clone() else { return };
        join_all(abandoned(&api, &own, clock).await.iter().map(|anchor| anchor.delete(&api))).await;
    }

    pub async fn remove(&self) {
        let Some((api, own)) = self.own.take() else { return };
        let Some(clock) = self.clock.get() else {
            sleep(TO_ARRIVE).await;
            if own.read(&api).await.ok().flatten().is_some_and(|stored| stored.anchor().is_some()) {
                own.remove(&api).await;
            }
            return;
        };
        output::remark(&format!("removing the {own}"));
        own.remove(&api).await;
        join_all(abandoned(&api, &own, clock).await.iter().map(|anchor| anchor.remove(&api))).await;
    }
}

/// Those that the user may list.
async fn abandoned(api: &Api, own: &Anchor, clock: ServerClock) -> Vec<Anchor> {
    // Taken first, so that a slow list makes no claim look old.
    let now = clock.now();
    let limit = if clock.1.elapsed() > CLAIM { CLAIMED_UNTIL } else { EXCUSED_UNTIL };
    let list = async |kind, namespace| {
        let query = Query { namespace, labels: Some(RUN_LABEL.into()), field: None };
        api.list_as(kind, query, |stored: Stored| stored.anchor().filter(|_| stored.is_abandoned(now, limit))).await
    };
    let (namespaces, mut config_maps) = tokio::join!(list(NAMESPACE, None), list(CONFIG_MAP, None));
    if config_maps.is_err() && own.place().is_some() {
        config_maps = list(CONFIG_MAP, own.place()).await;
    }
    let found = [namespaces, config_maps].into_iter().flatten().flatten().flatten();
    let found = Vec::from_iter(found.filter(|anchor| anchor.run != own.run));
    found.iter().for_each(|anchor| output::remark(&format!("removing the {anchor}, which an earlier run has left")));
    found
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde_json::json;

    use super::*;

    fn is_removed(name: &str, label: &str, claimed_until: Option<&str>, now: &str) -> bool {
        let annotations = BTreeMap::from_iter(claimed_until.map(|time| (CLAIMED_UNTIL, format!("2026-01-01T{time}Z"))));
        let stored = json!({"metadata": {
            "name": name, "labels": {RUN_LABEL: label}, "annotations": annotations,
            "creationTimestamp": "2026-01-01T10:00:00Z",
        }});
        let stored: Stored = serde_json::from_value(stored).unwrap();
        stored.anchor().is_some() && stored.is_abandoned(format!("2026-01-01T{now}Z").parse().unwrap(), CLAIMED_UNTIL)
    }

    #[test]
    fn only_a_run_whose_claim_has_lapsed_is_removed() {
        let run = "nodenet-test-abcdef";
        assert!(is_removed(run, run, None, "10:00:16"));
        assert!(is_removed(run, run, Some("10:05:00"), "10:05:01"));
        assert!(!is_removed(run, run, None, "10:00:14"));
        assert!(!is_removed(run, run, Some("10:05:00"), "10:04:59"));
        assert!(!is_removed("nodenet-test-copy", run, None, "11:00:00"));
        assert!(!is_removed("shop", "shop", None, "11:00:00"));
    }
}
