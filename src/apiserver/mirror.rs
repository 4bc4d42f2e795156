//! Keeps a copy of the objects that a query selects, by listing and then watching them.
//!
//! The `kube` crate's watcher does not say when a broken watch is back, which `stale_since` needs, and it reopens one without
//! jitter.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use http_body_util::BodyExt;
use nodenet_core::model::{Observed, Uptime};
use nodenet_io::clock;
use nodenet_k8s::{Meta, Object};
use serde::Deserialize;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};

use super::backoff::{Backoff, about, spread};
use super::client::{Body, Client};
use super::error::Error;
use super::feed::{Feed, replace};
use super::query::Query;
use super::split::Splitter;
use super::status::Outage;

const SHORTEST_WATCH: Duration = Duration::from_secs(240);
/// As long as the API server lets a watch last that names no time.
const LONGEST_WATCH: Duration = Duration::from_secs(1800);
/// How often all agents together renew each of their watches.
const FLEET_RENEWALS_PER_SECOND: u32 = 3;
/// The server's cache sends a bookmark every minute, unless no object of that kind changes anywhere. So a watch that
/// has spoken and is then silent for this long may be stuck.
const LONGEST_SILENCE: Duration = Duration::from_secs(300);
/// A watch that ends sooner is not reopened at once.
const HEALTHY_WATCH: Duration = Duration::from_secs(10);
/// After so many server errors in a row, another API server may do better.
const ERRORS_BEFORE_RECONNECTING: u32 = 6;
const MAX_OBJECTS: usize = 20_000;
/// From here on, dispensable objects are left out.
const CROWDED: usize = 500;
/// The API server breaks off an answer after a minute, so a larger list is read in pages.
const MOST_BYTES_AT_ONCE: usize = 32 << 20;
/// One object can be 9 MB of JSON.
const OBJECTS_PER_PAGE: u32 = 5;

pub type Mirror<T> = Feed<Mirrored<T>>;

pub struct Mirrored<T> {
    /// By `namespace/name`.
    pub objects: Observed<BTreeMap<String, T>>,
    /// When the last list that bypassed the server's cache was asked for.
    pub confirmed_at: Option<Uptime>,
}

impl<T> Default for Mirrored<T> {
    fn default() -> Self {
        Self { objects: Observed::default(), confirmed_at: None }
    }
}

pub fn start<T: Object>(client: &Arc<Client>, query: Query) -> Mirror<T::Slim> {
    start_confirmable::<T>(client, query, Arc::default())
}

/// Each notice on `confirm` causes one consistent list.
pub fn start_confirmable<T: Object>(client: &Arc<Client>, query: Query, confirm: Arc<Notify>) -> Mirror<T::Slim> {
    Feed::spawn(|output| {
        let store = Box::new(Objects::<T> { output, listed: None });
        let outage = Outage::new(&client.status);
        let (client, version) = (client.clone(), "0".into());
        Follower { client, query, store, outage, version, next: Step::List, needs_pages: false }.run(confirm)
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Step {
    List,
    ListConsistently,
    Watch,
}

struct Follower {
    client: Arc<Client>,
    query: Query,
    store: Box<dyn Store>,
    outage: Outage,
    version: String,
    next: Step,
    needs_pages: bool,
}

impl Follower {
    async fn run(mut self, confirm: Arc<Notify>) {
        let mut backoff = Backoff::default();
        let mut server_errors = 0;
        loop {
            let started = Instant::now();
            let result = self.follow(&confirm).await;
            let lasted = started.elapsed() > HEALTHY_WATCH && result != Err(Error::Timeout);
            if lasted {
                backoff.reset();
            }
            server_errors =
                if matches!(result, Err(Error::Timeout | Error::Status(500..))) { server_errors + 1 } else { 0 };
            if server_errors == ERRORS_BEFORE_RECONNECTING {
                server_errors = 0;
                self.client.reconnect();
            }
            match result {
                Ok(()) if lasted || self.next == Step::ListConsistently => {}
                Ok(()) => sleep(backoff.next(self.client.nodes())).await,
                Err(error) => {
                    self.note_failure(&error);
                    self.client.pause_after(&error, &mut backoff).await;
                }
            }
        }
    }

    fn note_failure(&mut self, error: &Error) {
        self.store.fail(error);
        if error.is_passing() {
            self.outage.note(error);
        } else {
            self.outage.end();
        }
        match error {
            Error::Unreachable(_)
            | Error::Broken
            | Error::Timeout
            | Error::Throttled { .. }
            | Error::Unauthorized
            | Error::Starting => {}
            _ => {
                tracing::debug!(objects = self.query.kind.plural, %error, "listing again");
                self.next = Step::List;
            }
        }
    }

    async fn follow(&mut self, confirm: &Notify) -> Result<(), Error> {
        let confirmed_at = (self.next == Step::ListConsistently).then(clock::uptime);
        if self.next != Step::Watch {
            self.list().await?;
        }
        let lifetime =
            about(spread(self.client.nodes(), FLEET_RENEWALS_PER_SECOND).clamp(SHORTEST_WATCH, LONGEST_WATCH));
        let watch = self.client.watch(&self.query, &self.version, lifetime).await;
        // Showing a list that may not be watched would make the value come and go with each retry.
        if !matches!(watch, Err(Error::Forbidden(_))) {
            self.store.publish_list(confirmed_at);
        }
        let events = watch?;
        self.outage.end();
        tokio::select! {
            ended = timeout(lifetime + HEALTHY_WATCH, self.apply_all(events)) => ended?,
            () = confirm.notified() => {
                self.next = Step::ListConsistently;
                Ok(())
            }
        }
    }

    async fn list(&mut self) -> Result<(), Error> {
        let query = match self.next {
            Step::ListConsistently => self.query.clone(),
            _ => self.query.clone().not_older_than(&self.version),
        };
        // If this fails, perhaps because etcd is down or was restored, the next list takes whatever the cache has.
        (self.next, self.version) = (Step::List, "0".into());
        let version = match self.list_at_once(query).await {
            Err(Error::TooLarge) => self.list_in_pages().await?,
            listed => listed?,
        };
        (self.next, self.version) = (Step::Watch, version);
        Ok(())
    }

    async fn list_at_once(&mut self, query: Query) -> Result<String, Error> {
        if self.needs_pages {
            return Err(Error::TooLarge);
        }
        self.store.begin_list();
        let query = query.at_most_bytes(MOST_BYTES_AT_ONCE);
        Ok(self.client.list(&query, &mut |object| self.store.add_listed(object)).await?.version)
    }

    /// The server's cache ignores paging, so this may cost it a read of etcd.
    async fn list_in_pages(&mut self) -> Result<String, Error> {
        self.needs_pages = true;
        self.store.begin_list();
        let (mut query, mut bytes) = (self.query.clone().limit(OBJECTS_PER_PAGE), 0);
        for _ in 0..MAX_OBJECTS {
            let page = self.client.list(&query, &mut |object| self.store.add_listed(object)).await?;
            bytes = page.bytes.saturating_add(bytes);
            if page.next_page.is_none() {
                self.needs_pages = bytes > MOST_BYTES_AT_ONCE;
                return Ok(page.version);
            }
            query.params.continue_token = page.next_page;
        }
        Err(Error::TooLarge)
    }

    async fn apply_all(&mut self, mut events: Body) -> Result<(), Error> {
        let mut splitter = Splitter::watch(self.query.kind);
        let mut next = events.frame().await;
        while let Some(frame) = next {
            splitter.feed(&frame?.into_data().unwrap_or_default(), &mut |event| self.apply(event))?;
            next = timeout(LONGEST_SILENCE, events.frame()).await.ok().flatten();
        }
        Ok(())
    }

    fn apply(&mut self, event: &[u8]) -> Result<(), Error> {
        #[derive(Deserialize)]
        struct Header {
            r#type: String,
            object: Identity,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Identity {
            metadata: Meta,
            code: u16,
        }
        let Header { r#type, object } = serde_json::from_slice(event)?;
        match r#type.as_str() {
            "ADDED" | "MODIFIED" => self.store.put(event)?,
            "DELETED" => self.store.remove(&object.metadata.key()),
            "ERROR" if object.code == 410 => return Err(Error::Expired),
            "ERROR" => return Err(Error::Status(object.code)),
            _ => {}
        }
        self.version = object.metadata.resource_version;
        Ok(())
    }
}

/// The part that depends on the objects' type, kept apart so that the rest is compiled once.
trait Store: Send + Sync {
    fn begin_list(&mut self);
    fn add_listed(&mut self, object: &[u8]) -> Result<(), Error>;
    /// Shows the list that was begun, if there is one.
    fn publish_list(&mut self, confirmed_at: Option<Uptime>);
    fn put(&mut self, event: &[u8]) -> Result<(), Error>;
    fn remove(&mut self, key: &str);
    fn fail(&mut self, error: &Error);
}

struct Objects<T: Object> {
    output: watch::Sender<Mirrored<T::Slim>>,
    listed: Option<List<T::Slim>>,
}

/// A list that is being read. It holds no second copy of what is known already.
struct List<T> {
    unchanged: BTreeSet<String>,
    changed: BTreeMap<String, T>,
}

/// Whether one more object is kept beside `count` others.
fn has_room<T: Object>(count: usize, object: &T) -> Result<bool, Error> {
    if count >= CROWDED && object.is_dispensable() {
        return Ok(false);
    }
    if count >= MAX_OBJECTS {
        return Err(Error::Malformed(format!("it holds more than {MAX_OBJECTS} {}", T::KIND.plural)));
    }
    Ok(true)
}

/// Says whether that changed anything.
fn insert<T: Object>(objects: &mut BTreeMap<String, T::Slim>, object: T) -> Result<bool, Error> {
    let key = object.meta().key();
    if let Some(old) = objects.get_mut(&key) {
        return Ok(replace(old, object.slim()));
    }
    Ok(has_room(objects.len(), &object)? && objects.insert(key, object.slim()).is_none())
}

impl<T: Object> Store for Objects<T> {
    fn begin_list(&mut self) {
        self.listed = Some(List { unchanged: BTreeSet::new(), changed: BTreeMap::new() });
    }

    fn add_listed(&mut self, object: &[u8]) -> Result<(), Error> {
        let object = T::parse(object)?;
        if let Some(List { unchanged, changed }) = &mut self.listed
            && has_room(unchanged.len() + changed.len(), &object)?
        {
            let (key, object) = (object.meta().key(), object.slim());
            if self.output.borrow().objects.get().and_then(|known| known.get(&key)) == Some(&object) {
                unchanged.insert(key);
            } else {
                changed.insert(key, object);
            }
        }
        Ok(())
    }

    fn publish_list(&mut self, confirmed_at: Option<Uptime>) {
        if let Some(List { unchanged, changed }) = self.listed.take() {
            self.output.send_modify(|mirrored| {
                if let Observed::Present(objects) = &mut mirrored.objects {
                    objects.retain(|key, _| unchanged.contains(key));
                    objects.extend(changed);
                } else {
                    mirrored.objects = Observed::Present(changed);
                }
                mirrored.confirmed_at = confirmed_at.or(mirrored.confirmed_at);
            });
        }
    }

    fn put(&mut self, event: &[u8]) -> Result<(), Error> {
        #[derive(Deserialize)]
        struct Event<T> {
            object: T,
        }
        let Event::<T> { object } = serde_json::from_slice(event)?;
        let mut result = Ok(false);
        self.output.send_if_modified(|mirrored| {
            if let Observed::Present(objects) = &mut mirrored.objects {
                result = insert(objects, object);
            }
            result == Ok(true)
        });
        result.map(drop)
    }

    fn remove(&mut self, key: &str) {
        self.output.send_if_modified(|mirrored| match &mut mirrored.objects {
            Observed::Present(objects) => objects.remove(key).is_some(),
            _ => false,
        });
    }

    fn fail(&mut self, error: &Error) {
        self.listed = None;
        self.output.send_if_modified(|mirrored| error.mark(&mut mirrored.objects));
    }
}
