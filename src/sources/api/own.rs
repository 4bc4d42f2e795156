//! The watches that every agent has: its Node, its pods, the API servers' addresses and the Service ranges.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use nodenet_core::model::{Observed, Pod};
use nodenet_k8s::kind::{BETA_SERVICE_CIDR, NODE, POD, SERVICE_CIDR};
use nodenet_k8s::{self as k8s, OwnNodeObject, PodFacts, SliceFacts};
use tokio::sync::Notify;
use tokio::time::sleep;

use super::context::Context;
use super::sandbox;
use crate::apiserver::backoff::{Backoff, about};
use crate::apiserver::feed::{any_changed, changed, replace};
use crate::apiserver::query::{Query, split_name};
use crate::apiserver::{addresses, mirror};
use crate::config::{selected_targets, selecting};

const API_SERVICE: &str = "default/kubernetes";
/// A consistent list makes an older API server read every pod in the cluster from etcd.
const CONFIRM_INTERVAL: Duration = Duration::from_secs(30);

pub async fn follow_node(context: Arc<Context>) {
    let mut nodes = mirror::start::<OwnNodeObject>(&context.client, Query::named(NODE, &context.settings.node_name));
    loop {
        nodes.changed().await;
        let own = Observed::map(&nodes.get().objects, |nodes| nodes.values().next().cloned());
        let labels = own.get().and_then(Option::as_ref).map(|own| &own.labels);
        let selected_by = labels.map(|labels| selecting(&context.settings.overrides, labels));
        let targets = labels.map(|labels| selected_targets(&context.settings.targets, labels));
        context.own_node.send_if_modified(|known| replace(known, own.get().cloned().flatten()));
        context.set(|cluster| &mut cluster.selected_by, selected_by.unwrap_or_default());
        context.set(|cluster| &mut cluster.selected_targets, targets.unwrap_or_default());
        context.set(|cluster| &mut cluster.node, own.map(|own| own.as_ref().map(|own| own.node.clone())));
    }
}

pub async fn follow_pods(context: Arc<Context>) {
    // Finished pods hold no address, and any number of them can pile up on a node.
    let unfinished = "status.phase!=Succeeded,status.phase!=Failed";
    let query = Query::new(POD, "").fields(format!("spec.nodeName={},{unfinished}", context.settings.node_name));
    let confirm = Arc::new(Notify::new());
    let mut pods = mirror::start_confirmable::<k8s::Pod>(&context.client, query, confirm.clone());
    let stuck = tokio::sync::watch::Sender::default();
    let mut api = context.client.status.subscribe();
    let to_pod = |facts: &PodFacts, api_service: Option<SocketAddr>| Pod {
        proxies_the_api: api_service.is_some_and(|address| facts.proxies(address)),
        canary: facts.pod.canary && split_name(&facts.pod.name).0 == context.settings.namespace,
        ..facts.pod.clone()
    };
    let publish = async {
        loop {
            tokio::select! {
                () = pods.changed() => {}
                () = changed(&mut api) => {}
            }
            let (mirrored, api_service) = (pods.get(), api.borrow().service);
            let listed = Observed::map(&mirrored.objects, |pods| {
                pods.values().map(|facts| to_pod(facts, api_service)).collect()
            });
            context.set(|cluster| &mut cluster.pods, listed);
            context.set(|cluster| &mut cluster.pods_listed_at, mirrored.confirmed_at);
            sandbox::note_waiting(
                &stuck,
                mirrored.objects.get().into_iter().flat_map(|pods| pods.values().map(Box::as_ref)),
            );
        }
    };
    tokio::join!(publish, confirm_when_wished(&context, &confirm), sandbox::follow(&context, stuck.subscribe()));
}

async fn confirm_when_wished(context: &Context, confirm: &Notify) {
    let mut queries = context.queries.subscribe();
    while queries.wait_for(|queries| queries.fresh_pod_list).await.is_ok() {
        confirm.notify_one();
        sleep(about(CONFIRM_INTERVAL.max(crate::apiserver::backoff::spread(context.client.nodes(), 10)))).await;
    }
}

pub async fn follow_service_cidrs(context: Arc<Context>) {
    let start = |kind| mirror::start::<k8s::ServiceCidr>(&context.client, Query::new(kind, ""));
    let (mut stable, mut beta) = (start(SERVICE_CIDR), None);
    loop {
        tokio::select! {
            () = stable.changed() => {}
            () = any_changed(beta.as_mut()) => {}
        }
        let is_unserved = matches!(stable.get().objects, Observed::NotApplicable(_));
        beta = is_unserved.then(|| beta.take().unwrap_or_else(|| start(BETA_SERVICE_CIDR)));
        let cidrs = Observed::map(&beta.as_ref().unwrap_or(&stable).get().objects, |ranges| {
            // The default range comes first, because its order is the cluster's order of families.
            let others = ranges.iter().filter(|(name, _)| *name != "kubernetes").map(|(_, cidrs)| cidrs);
            ranges.get("kubernetes").into_iter().chain(others).flatten().copied().collect()
        });
        context.set(|cluster| &mut cluster.service_cidrs, cidrs);
    }
}

pub async fn follow_api_servers(context: Arc<Context>) {
    let state_dir = &context.settings.state_dir;
    let mut slices = mirror::start::<k8s::EndpointSlice>(&context.client, Query::slices_of(API_SERVICE));
    loop {
        slices.changed().await;
        let listed = Observed::map(&slices.get().objects, |slices| api_servers(slices.values()));
        // The last API server removes itself as it stops, and that is when its address is needed.
        let Some(servers) = listed.get().filter(|servers| !servers.is_empty()) else { continue };
        context.client.status.set_servers(servers.clone());
        // A command must leave no trace on the node.
        if !context.client.has_login()
            && *servers != addresses::remembered(state_dir, addresses::SERVERS_FILE)
            && let Err(error) = addresses::remember(state_dir, addresses::SERVERS_FILE, servers)
        {
            tracing::warn!(%error, dir = %state_dir.display(), "cannot remember the API servers' addresses (stateDir)");
        }
    }
}

fn api_servers<'a>(slices: impl Iterator<Item = &'a SliceFacts>) -> Vec<SocketAddr> {
    let servers = slices.flat_map(|slice| {
        let ready = slice.backends.iter().filter(|backend| backend.endpoint.ready);
        ready.filter_map(|backend| Some(SocketAddr::new(backend.endpoint.address, *slice.ports.values().next()?)))
    });
    servers.take(addresses::MAX_SERVERS).collect()
}

/// For platforms that put a name in the kubelet's variables.
pub async fn find_api_service(context: Arc<Context>) {
    let mut backoff = Backoff::default();
    loop {
        match context.client.get::<k8s::Service>(API_SERVICE, &mut 0).await {
            Ok(found) => {
                let address = found.and_then(|facts| {
                    Some(SocketAddr::new(*facts.service.addresses.first()?, facts.service.ports.first()?.port))
                });
                return context.client.status.set_service(address);
            }
            Err(error) => context.client.pause_after(&error, &mut backoff).await,
        }
    }
}
