//! The node's kernel state and resolver settings.

mod changes;
mod diversions;
mod kernel;
mod proc_files;
pub mod procfs;
mod routing;
#[cfg(test)]
mod tests;
mod traffic;

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::PathBuf;

use nodenet_core::diagnose::findings::link_congested;
use nodenet_core::model::{Change, Host, Observed, ResolvConf, Snapshot};

use self::changes::Changes;
use self::kernel::{HostQuery, Kernel, Stale};
use super::file_watch::{FileWatch, Remembered};
use super::files::NodeFiles;
use super::netlink::events::Subscription;
use super::resolv_conf::ResolvConfReader;
use crate::config::Settings;
use crate::worker::Worker;

/// What decides how deeply the routing and the traffic are read.
#[derive(Clone, Default)]
pub struct Clues {
    pub probes_are_lost: bool,
    pub link_seems_congested: bool,
    pub canary_addresses: Vec<IpAddr>,
}

impl Clues {
    pub fn of(snapshot: &Snapshot) -> Self {
        let canary_addresses = snapshot.canary.pod().map(|canary| canary.addresses.clone()).unwrap_or_default();
        let link_seems_congested = link_congested::is_suspected(snapshot);
        Self { probes_are_lost: snapshot.loses_probes(), link_seems_congested, canary_addresses }
    }
}

pub struct HostReader {
    kernel: Worker<Kernel>,
    /// Each has its own thread, so that a hang on the node's disk leaves the pods' nameservers known.
    own_resolver: Resolver,
    node_resolver: Resolver,
    /// Without it, nothing is cached. Opening it is tried again at each read.
    subscription: Option<Subscription>,
    /// The subscription holds more than was drained.
    backlog: bool,
    changes: Changes,
}

struct Resolver {
    worker: Worker<ResolvConfReader>,
    known: Remembered<Observed<ResolvConf>>,
}

impl Resolver {
    fn start(name: &str, root: PathBuf, path: PathBuf) -> Self {
        let files = |activity| NodeFiles::new(root, activity).watched_by(FileWatch::shared());
        let worker = Worker::start(name, |activity| ResolvConfReader::new(files(activity), path));
        Self { worker, known: Remembered::new(FileWatch::shared()) }
    }

    async fn read(&mut self) -> Observed<ResolvConf> {
        let read = async {
            self.worker.read(ResolvConfReader::read).await.unwrap_or_else(|why| Observed::Unknown(why.into()))
        };
        self.known.or_read(read, |resolver| resolver.get().is_some()).await
    }
}

impl HostReader {
    pub fn new(settings: &Settings) -> Self {
        let Settings { proc_dir, host_root, resolv_conf, node_resolv_conf, .. } = settings.clone();
        Self {
            kernel: Worker::start("kernel", |activity| Kernel::new(proc_dir, activity)),
            own_resolver: Resolver::start("resolver", "/".into(), resolv_conf),
            node_resolver: Resolver::start("node-resolver", host_root, node_resolv_conf),
            subscription: None,
            backlog: false,
            changes: Changes::default(),
        }
    }

    pub async fn read(
        &mut self,
        pod_bridge: Option<&str>,
        node_addresses: &[IpAddr],
        route_to: &BTreeSet<IpAddr>,
        clues: Clues,
    ) -> Host {
        self.drain();
        if self.subscription.is_none() || self.backlog {
            self.subscription = self.subscription.take().or_else(|| Subscription::open().ok());
            self.changes.stale = Stale::ALL;
        }
        let query = HostQuery {
            pod_bridge: pod_bridge.map(str::to_owned),
            node_addresses: node_addresses.to_vec(),
            route_to: route_to.clone(),
            clues,
            stale: self.changes.stale,
        };
        let (kernel, resolver, node_resolver) = tokio::join!(
            self.kernel.read(move |kernel| kernel.read(&query)),
            self.own_resolver.read(),
            self.node_resolver.read(),
        );
        let host = match kernel {
            Ok(host) => {
                self.changes.start_from(&host, route_to);
                host
            }
            Err(reason) => kernel::unknown(&reason, route_to),
        };
        Host { resolver, node_resolver, ..host }
    }

    /// Resolves when the node's network has changed in a way that bears on the last `read`. Cancel-safe.
    pub async fn changed(&mut self) -> Vec<Change> {
        loop {
            if let Some(notes) = self.changes.take() {
                return notes;
            }
            match &mut self.subscription {
                None => std::future::pending().await,
                Some(_) if self.backlog => tokio::task::yield_now().await,
                Some(subscription) => {
                    if subscription.next(|event| self.changes.note(event)).await.is_err() {
                        self.subscription = None;
                    }
                }
            }
            self.drain();
        }
    }

    fn drain(&mut self) {
        match self.subscription.as_mut().map(|subscription| subscription.drain(|event| self.changes.note(event))) {
            Some(Ok(drained)) => self.backlog = !drained,
            _ => self.subscription = None,
        }
    }
}
