//! What the API server says, kept current in the background at a cost that is flat in the cluster's size.
//!
//! Each task fills a part of [`Cluster`] through [`crate::apiserver`]: `own`, `dns`, `services`, `peers`, `rechecks`,
//! `owners`, `fronts`, `balancers` and `sandbox`.

mod balancers;
mod context;
mod dns;
mod endpoints;
mod fronts;
pub mod ipam;
mod newest_service;
mod own;
mod owners;
mod peer_reads;
mod peer_selection;
mod peers;
mod rechecks;
mod sandbox;
mod services;

use std::collections::BTreeMap;
use std::sync::Arc;

use context::Context;
use futures_util::future::BoxFuture;
use nodenet_core::model::{Api, ApiQueries, Cluster, Finding, IpamRecords, Name, Network, Observed, Place, TargetKind};
use nodenet_io::clock;
use nodenet_k8s::OwnNode;
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::resolv_conf;
use crate::apiserver::addresses::Environment;
use crate::apiserver::credentials::Credentials;
use crate::apiserver::outbox::Outbox;
use crate::apiserver::{Client, Login, NamedServer, Options, addresses, connection, feed, outbox};
use crate::config::Settings;
use crate::sinks::events;

const OUTSIDE: &str = "not running in a cluster";
const NO_POD_READS: &str = "pod reads are switched off (api.readPods)";

pub struct ApiSource {
    context: Arc<Context>,
    changes: watch::Receiver<Cluster>,
    api_changes: watch::Receiver<Api>,
    login: Option<Login>,
    outbox: Arc<Outbox>,
    ipam: ipam::Follower,
    /// Empty outside a cluster.
    tasks: JoinSet<()>,
}

impl ApiSource {
    /// Returns at once. Outside a cluster nothing is sent. `place` is `None` for the agent's own.
    pub fn start(settings: &Settings, place: Option<Place>, login: Option<Login>) -> Self {
        let environment = Environment::read(|name| std::env::var(name).ok());
        let in_cluster = environment.in_cluster || !settings.api.addresses.is_empty() || login.is_some();
        let mut cluster = match place {
            Some(Place::Machine) => no_cluster(settings, OUTSIDE),
            Some(Place::Pod) => Cluster {
                api: Api { service: environment.service, ..Api::default() },
                target_services: target_services(settings, &Observed::default()),
                ..no_cluster(settings, "not read from inside a pod")
            },
            _ if in_cluster => unread_cluster(settings, &environment),
            Some(Place::Node) => no_cluster(settings, "there are no credentials for the API"),
            None => no_cluster(settings, OUTSIDE),
        };
        if cluster.api.servers.is_empty() {
            cluster.api.servers.extend(login.as_ref().and_then(|login| login.server));
        }
        let options = Options {
            login: login.clone(),
            credentials_dir: settings.api.credentials_dir.clone(),
            proc_dir: settings.proc_dir.clone(),
            preferred: environment.redirect,
            configured: settings.api.addresses.clone(),
            named: environment.name.clone().map(|(name, port)| {
                let settings = settings.clone();
                NamedServer { name, port, nameservers: Arc::new(move || resolv_conf::all_nameservers(&settings)) }
            }),
        };
        let client = Client::new(options, std::mem::take(&mut cluster.api));
        let context = Context::new(settings, client, cluster);
        let mut source = Self {
            changes: context.cluster.subscribe(),
            api_changes: context.client.status.subscribe(),
            context,
            login,
            outbox: Arc::default(),
            ipam: ipam::Follower::default(),
            tasks: JoinSet::new(),
        };
        if in_cluster && place != Some(Place::Machine) {
            source.start_tasks(&environment, place);
        }
        source
    }

    fn start_tasks(&mut self, environment: &Environment, place: Option<Place>) {
        let context = || self.context.clone();
        let settings = &self.context.settings;
        let mut spawn = |task: BoxFuture<'static, ()>| drop(self.tasks.spawn(task));
        let in_release = |name: &str| format!("{}/{name}", settings.namespace);

        if self.login.is_none() {
            spawn(Box::pin(connection::maintain(self.context.client.clone())));
        }
        for name in target_services(settings, &Observed::<()>::default()).into_keys() {
            spawn(Box::pin(services::follow_target(context(), name.into())));
        }
        if place == Some(Place::Pod) {
            return;
        }
        spawn(Box::pin(own::follow_node(context())));
        spawn(Box::pin(own::follow_api_servers(context())));
        spawn(Box::pin(own::follow_service_cidrs(context())));
        spawn(Box::pin(dns::follow_service(context())));
        spawn(Box::pin(newest_service::follow(context())));
        spawn(Box::pin(rechecks::follow(context())));
        spawn(Box::pin(owners::follow_nodes(context())));
        spawn(Box::pin(owners::follow_services(context())));
        if settings.inspector.socket.is_some() {
            spawn(Box::pin(fronts::follow(context())));
        }
        if environment.redirect.is_none() && place.is_none() {
            spawn(Box::pin(balancers::follow(context())));
        }
        if environment.service.is_none() {
            spawn(Box::pin(own::find_api_service(context())));
        }
        if settings.api.read_pods {
            spawn(Box::pin(own::follow_pods(context())));
            spawn(Box::pin(dns::follow_pods(context())));
        }
        if settings.api.events {
            spawn(Box::pin(outbox::deliver(self.context.client.clone(), self.outbox.clone())));
        }
        if let Some(name) = &settings.canary.service {
            spawn(Box::pin(services::follow_canary(context(), in_release(name))));
        }
        if let Some(name) = settings.mesh.service.as_ref().filter(|_| settings.mesh.enabled) {
            spawn(Box::pin(peers::follow(context(), in_release(name))));
        }
    }

    /// Reads the objects of this network's IPAM from now on. A config that is being rewritten gives none for a moment.
    pub fn follow_ipam(&mut self, network: Option<&Network>) {
        if let Some(network) = network.filter(|_| !self.tasks.is_empty()) {
            self.ipam.follow(&self.context, network.ipam_kind());
        }
    }

    pub fn records(&self) -> Option<Observed<IpamRecords>> {
        self.context.read(|cluster| cluster.ipam.clone())
    }

    pub fn cluster(&self) -> Cluster {
        Cluster { api: self.context.client.status.get(), ..self.context.read(Cluster::clone) }
    }

    /// Resolves when [`Self::cluster`] has changed since this last resolved. Cancel-safe.
    pub async fn changed(&mut self) {
        tokio::select! {
            () = feed::changed(&mut self.changes) => {}
            () = feed::changed(&mut self.api_changes) => {}
        }
    }

    /// Resolves once each first read has answered or failed.
    pub async fn settled(&self) {
        let settled = |cluster: &Cluster| {
            let services = [&cluster.dns_service, &cluster.canary_service];
            !(cluster.node.is_pending()
                || cluster.pods.is_pending()
                || cluster.ipam.as_ref().is_some_and(Observed::is_pending)
                || cluster.service_cidrs.is_pending()
                || cluster.peers.is_pending()
                || services.into_iter().chain(cluster.target_services.values()).any(Observed::is_pending))
        };
        let _ = self.context.cluster.subscribe().wait_for(settled).await;
        if self.login.is_some() {
            let _ = self.api_changes.clone().wait_for(|api| api.service.is_some() || api.error.is_some()).await;
        }
    }

    pub fn credentials(&self) -> Option<Credentials> {
        if let Some(login) = &self.login {
            return Some(Credentials { ca_pem: login.ca_pem.clone(), token: None });
        }
        (!self.tasks.is_empty()).then(|| Credentials::read(&self.context.settings.api.credentials_dir))?
    }

    /// For whatever writes to this Node: the connection, and the Node as its watch shows it.
    pub fn own_node(&self) -> (Arc<Client>, watch::Receiver<Option<OwnNode>>) {
        (self.context.client.clone(), self.context.own_node.subscribe())
    }

    pub fn query(&self, queries: ApiQueries) {
        self.context.queries.send_replace(queries);
    }

    pub fn report_event(&self, finding: &Finding, opened: bool) {
        let settings = &self.context.settings;
        if settings.api.events && !self.tasks.is_empty() {
            self.outbox.push(finding.severity, events::event(&settings.node_name, finding, opened, clock::now()));
        }
    }
}

fn target_services<T: Clone>(settings: &Settings, state: &T) -> BTreeMap<Name, T> {
    let services = settings.targets.iter().filter_map(|target| match &target.kind {
        TargetKind::Service { service, .. } => Some((service.clone(), state.clone())),
        _ => None,
    });
    services.collect()
}

fn unread_cluster(settings: &Settings, environment: &Environment) -> Cluster {
    let remembered = addresses::remembered(&settings.state_dir, addresses::SERVERS_FILE);
    let servers = if remembered.is_empty() { settings.api.addresses.clone() } else { remembered };
    let balancers = Vec::from_iter(environment.redirect);
    let mut cluster = Cluster {
        api: Api { service: environment.service, servers, balancers, ..Api::default() },
        target_services: target_services(settings, &Observed::default()),
        ..Cluster::default()
    };
    if !settings.api.read_pods {
        cluster.pods = Observed::Unknown(NO_POD_READS.into());
        cluster.dns_pods = Observed::Unknown(NO_POD_READS.into());
    }
    if settings.canary.service.is_none() {
        cluster.canary_service = Observed::NotApplicable("the canaries have no Service (canary.service)".into());
    }
    if !settings.mesh.enabled {
        cluster.peers = Observed::NotApplicable("the mesh is switched off (mesh.enabled)".into());
    } else if settings.mesh.service.is_none() {
        cluster.peers = Observed::NotApplicable("no Service lists the peers (mesh.service)".into());
    }
    cluster
}

fn no_cluster(settings: &Settings, why: &str) -> Cluster {
    fn outside<T>(why: &str) -> Observed<T> {
        Observed::NotApplicable(why.into())
    }
    Cluster {
        node: outside(why),
        pods: outside(why),
        service_cidrs: outside(why),
        dns_service: outside(why),
        dns_pods: outside(why),
        canary_service: outside(why),
        peers: outside(why),
        target_services: target_services(settings, &outside(why)),
        ..Cluster::default()
    }
}

#[cfg(test)]
fn slim<T: nodenet_k8s::Object>(json: serde_json::Value) -> T::Slim {
    serde_json::from_value::<T>(json).unwrap().slim()
}
