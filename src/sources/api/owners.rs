//! Finds the Node or the Service that has an address in doubt, with lists that are bounded in size and seldom made.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use nodenet_core::model::{Cluster, Node, OwnerQueries};
use nodenet_k8s::kind::{NODE, SERVICE};
use nodenet_k8s::{self as k8s, Object};
use tokio::time::{sleep, timeout};

use super::context::Context;
use crate::apiserver::Error;
use crate::apiserver::backoff::{Backoff, Budget, about, spread, up_to};
use crate::apiserver::query::Query;

/// In a larger cluster only the control plane's are listed.
const MOST_NODES: u32 = 20;
const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";
/// About a thousand Services. A longer list is broken off, and what it gave until then is used.
const MOST_SERVICE_BYTES: usize = 2 << 20;
const NODES_AGAIN: Duration = Duration::from_secs(20);
const SERVICES_AGAIN: Duration = Duration::from_secs(120);
/// Every agent has the same doubt at the same moment.
const FLEET_LISTS_PER_SECOND: u32 = 25;

pub async fn follow_nodes(context: Arc<Context>) {
    let (mut budget, mut backoff) = (Budget::new(2e3, 2e6), Backoff::default());
    loop {
        let OwnerQueries { nodes: asked, is_trouble, .. } = context.queries.borrow().owners.clone();
        let mut bytes = 0;
        let found = read_nodes(&context, &asked, &mut bytes).await;
        budget.spend(bytes);
        match found {
            Ok(found) => {
                backoff.reset();
                context.set(|cluster| &mut cluster.owners.nodes, found);
                let is_news = |now: &OwnerQueries| now.nodes != asked || now.is_trouble != is_trouble;
                wait(&context, is_trouble.then_some(NODES_AGAIN), is_news).await;
            }
            Err(error) => context.client.pause_after(&error, &mut backoff).await,
        }
        budget.available().await;
    }
}

pub async fn follow_services(context: Arc<Context>) {
    let (mut budget, mut backoff) = (Budget::new(2e3, 2.0 * MOST_SERVICE_BYTES as f64), Backoff::default());
    loop {
        let asked = context.queries.borrow().owners.services.clone();
        let mut found = BTreeMap::new();
        let note = |service: k8s::Service| {
            let addresses = service.spec.external_ips.iter().copied().chain(service.balancer_ips());
            found.extend(addresses.filter(|ip| asked.contains(ip)).map(|ip| (ip, service.key().into())));
        };
        let listed = if asked.is_empty() { Ok(0) } else { each_service(&context, None, note).await };
        match listed {
            Ok(bytes) => {
                backoff.reset();
                budget.spend(bytes);
                context.set(|cluster| &mut cluster.owners.services, found);
                wait(&context, (!asked.is_empty()).then_some(SERVICES_AGAIN), |now| now.services != asked).await;
            }
            Err(error) => context.client.pause_after(&error, &mut backoff).await,
        }
        budget.available().await;
    }
}

/// Until the queries change or it is time to read again, and then for this agent's turn among the fleet's.
async fn wait(context: &Context, again: Option<Duration>, is_news: impl Fn(&OwnerQueries) -> bool) {
    let mut queries = context.queries.subscribe();
    let news = async { drop(queries.wait_for(|queries| is_news(&queries.owners)).await) };
    let _ = timeout(again.map_or(Duration::MAX, about), news).await;
    sleep(up_to(spread(context.client.nodes(), FLEET_LISTS_PER_SECOND))).await;
}

/// Hands over the Services of every namespace that match a field selector, and gives the bytes read.
pub async fn each_service(
    context: &Context,
    fields: Option<String>,
    mut each: impl FnMut(k8s::Service) + Send,
) -> Result<usize, Error> {
    let all = Query::new(SERVICE, "").cached().at_most_bytes(MOST_SERVICE_BYTES);
    let query = fields.into_iter().fold(all, Query::fields);
    match context.client.list(&query, &mut |object| Ok(k8s::Service::parse(object).map(&mut each)?)).await {
        Err(Error::TooLarge) => Ok(MOST_SERVICE_BYTES),
        listed => Ok(listed?.bytes),
    }
}

async fn read_nodes(
    context: &Context,
    asked: &BTreeSet<IpAddr>,
    bytes: &mut usize,
) -> Result<BTreeMap<IpAddr, Option<Node>>, Error> {
    let mut found: BTreeMap<IpAddr, Option<Node>> = asked.iter().map(|address| (*address, None)).collect();
    if asked.is_empty() {
        return Ok(found);
    }
    let mut note = |node: k8s::Node| {
        // A virtual node may give the address of the machine that its controller runs on.
        let is_machine = !node.meta().is_virtual_node();
        let own: Vec<IpAddr> = asked.iter().copied().filter(|ip| is_machine && node.has_address(*ip)).collect();
        let node = node.slim();
        found.extend(own.into_iter().map(|address| (address, Some(node.clone()))));
    };
    let all = Query::new(NODE, "").limit(MOST_NODES);
    let is_small = context.client.nodes() <= MOST_NODES as usize;
    if !(is_small && list_nodes(context, &all, &mut note, bytes).await?) {
        if context.client.status.get().servers.iter().any(|server| asked.contains(&server.ip())) {
            list_nodes(context, &all.labels(CONTROL_PLANE.into()).cached(), &mut note, bytes).await?;
        }
        for name in context.read(|cluster| met_before(cluster, asked)) {
            context.client.get_of(NODE, &name, bytes).await?.into_iter().for_each(&mut note);
        }
    }
    Ok(found)
}

/// Whether that was all of them.
async fn list_nodes(
    context: &Context,
    query: &Query,
    each: &mut (impl FnMut(k8s::Node) + Send),
    bytes: &mut usize,
) -> Result<bool, Error> {
    let listed = context.client.list(query, &mut |object| Ok(k8s::Node::parse(object).map(&mut *each)?)).await?;
    *bytes += listed.bytes;
    Ok(listed.next_page.is_none())
}

fn met_before(cluster: &Cluster, asked: &BTreeSet<IpAddr>) -> BTreeSet<String> {
    let known = cluster.peers.items().iter().map(|peer| &peer.node).chain(cluster.owners.nodes.values().flatten());
    known.filter(|node| node.addresses.iter().any(|ip| asked.contains(ip))).map(|node| node.name.to_string()).collect()
}
