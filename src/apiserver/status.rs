//! Where the API server is, whether what it said is still fresh, and what it denies.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use nodenet_core::model::{Api, Uptime};
use nodenet_io::clock;
use tokio::sync::watch;

use super::error::Error;
use super::feed::replace;
use super::lock;

#[derive(Default)]
pub struct Status {
    api: watch::Sender<Api>,
    outages: Mutex<BTreeMap<usize, (Uptime, Error)>>,
    next_outage: AtomicUsize,
    /// The last answer, on whichever connection, was 401.
    token_rejected: AtomicBool,
    /// The permissions that worked when they were last needed.
    granted: Mutex<BTreeSet<String>>,
}

impl Status {
    pub fn new(api: Api) -> Arc<Self> {
        Arc::new(Self { api: watch::Sender::new(api), ..Self::default() })
    }

    pub fn get(&self) -> Api {
        self.api.borrow().clone()
    }

    pub fn subscribe(&self) -> watch::Receiver<Api> {
        self.api.subscribe()
    }

    pub fn set_service(&self, service: Option<SocketAddr>) {
        self.api.send_if_modified(|api| replace(&mut api.service, service));
    }

    pub fn set_servers(&self, servers: Vec<SocketAddr>) {
        self.api.send_if_modified(|api| replace(&mut api.servers, servers));
    }

    pub fn set_balancers(&self, balancers: Vec<SocketAddr>) {
        self.api.send_if_modified(|api| replace(&mut api.balancers, balancers));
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
        self.api.send_if_modified(|api| {
            let changed = if denied { api.denied.insert(text.into()) } else { api.denied.remove(&*text) };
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
        self.api.send_if_modified(|api| {
            match (api.stale_since, &error) {
                (None, Some(error)) => tracing::warn!(error, "the API is away; keeping what it last said"),
                (Some(_), None) => tracing::info!("the API answers again"),
                _ => {}
            }
            let since = outages.values().map(|(since, _)| api.stale_since.unwrap_or(*since)).min();
            replace(&mut api.stale_since, since) | replace(&mut api.error, error.map(Into::into))
        });
    }
}

/// One task's claim that what it keeps is out of date. The API is stale while any task claims so.
pub struct Outage {
    status: Arc<Status>,
    id: usize,
}

impl Outage {
    pub fn new(status: &Arc<Status>) -> Self {
        Self { status: status.clone(), id: status.next_outage.fetch_add(1, Ordering::Relaxed) }
    }

    pub fn note(&mut self, error: &Error) {
        self.status.update_outages(|outages| drop(outages.insert(self.id, (clock::uptime(), error.clone()))));
    }

    pub fn end(&mut self) {
        self.status.update_outages(|outages| drop(outages.remove(&self.id)));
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
        let status = Status::new(Api::default());
        let reason = || status.get().error;
        let mut connection = Outage::new(&status);
        connection.note(&Error::Broken);
        status.note_token(true);
        assert_eq!(reason(), Some(Error::Unauthorized.to_string().into()));

        connection.end();
        connection.note(&Error::Broken);
        assert_eq!(reason(), Some(Error::Unauthorized.to_string().into()), "on the next connection");
        connection.note(&Error::Unreachable("refused".into()));
        assert_eq!(reason().as_deref(), Some("refused"));

        status.note_token(false);
        connection.note(&Error::Broken);
        assert_eq!(reason(), Some(Error::Broken.to_string().into()));
    }

    #[test]
    fn the_api_is_stale_from_the_first_claim_until_the_last_ends() {
        let status = Status::new(Api::default());
        let (mut connection, mut watch) = (Outage::new(&status), Outage::new(&status));
        watch.note(&Error::Timeout);
        let since = status.get().stale_since;
        connection.note(&Error::Broken);
        assert!(since.is_some());
        assert_eq!(status.get().error, Some(Error::Broken.to_string().into()), "the connection explains the watch");
        drop(watch);
        assert_eq!(status.get().stale_since, since);
        connection.end();
        assert_eq!(status.get(), Api::default());
    }
}
