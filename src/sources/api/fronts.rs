//! Follows the endpoints of the few Services that the inspector sees this node's UDP flows go to.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nodenet_core::analysis::policy::Transport;
use nodenet_core::model::{FrontedService, Observed, Service};
use nodenet_k8s::{self as k8s, Object};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::context::Context;
use super::owners::each_service;
use super::services::Joiner;
use crate::apiserver::backoff::{Backoff, Budget, about};
use crate::apiserver::feed::{Feed, any_changed, changed};
use crate::apiserver::{Error, lock};

/// A larger cluster's Services are never all listed for this.
const MOST_NODES: usize = 100;
/// The Service itself is not watched, and another may have taken over its address.
const LOOK_AGAIN: Duration = Duration::from_secs(1800);

pub async fn follow(context: Arc<Context>) {
    let mut queries = context.queries.subscribe();
    let budget = Arc::new(Mutex::new(Budget::new(200.0, 4e6)));
    let mut feeds: BTreeMap<SocketAddr, Feed<Option<Service>>> = BTreeMap::new();
    loop {
        let asked = queries.borrow_and_update().owners.fronts.clone();
        feeds.retain(|front, _| asked.contains(front));
        for front in asked {
            let start = || Feed::spawn(|output| follow_one(context.clone(), front, budget.clone(), output));
            feeds.entry(front).or_insert_with(start);
        }
        let found =
            feeds.iter().filter_map(|(&front, feed)| Some(FrontedService { front, service: feed.get().clone()? }));
        context.set(|cluster| &mut cluster.owners.fronts, found.collect());
        tokio::select! {
            () = changed(&mut queries) => {}
            () = any_changed(feeds.values_mut()) => {}
        }
    }
}

async fn follow_one(
    context: Arc<Context>,
    front: SocketAddr,
    budget: Arc<Mutex<Budget>>,
    output: watch::Sender<Option<Service>>,
) {
    let mut joiner = Joiner::unprobed(&context, &context.target_sampling);
    let mut backoff = Backoff::default();
    loop {
        let wait = lock(&budget).until_available();
        sleep(wait).await;
        let service = match find(&context, front, &budget).await {
            Ok(service) => service,
            Err(error) => {
                context.client.pause_after(&error, &mut backoff).await;
                continue;
            }
        };
        backoff.reset();
        let publish = async {
            loop {
                if let Some(Observed::Present(joined)) = joiner.join(Observed::Present(service.clone())) {
                    output.send_replace(joined);
                }
                joiner.changed().await;
            }
        };
        let _ = timeout(about(LOOK_AGAIN), publish).await;
    }
}

async fn find(context: &Context, front: SocketAddr, budget: &Mutex<Budget>) -> Result<Option<Service>, Error> {
    let is_this_node = context
        .read(|cluster| cluster.node.get().into_iter().flatten().any(|node| node.addresses.contains(&front.ip())));
    // This selector came with Kubernetes 1.31, and knows only a Service's first ClusterIP.
    let by_cluster_ip = (!is_this_node).then(|| Some(format!("spec.clusterIP={}", front.ip())));
    let among_all = (context.client.nodes() <= MOST_NODES).then_some(None);
    for fields in by_cluster_ip.into_iter().chain(among_all) {
        let (is_selective, mut found) = (fields.is_some(), None);
        let note = |service: k8s::Service| {
            if serves(&service, front, is_this_node) {
                found = Some(service.slim().service);
            }
        };
        match each_service(context, fields, note).await {
            Ok(bytes) => lock(budget).spend(bytes),
            Err(Error::Unsupported) if is_selective => {}
            Err(error) => return Err(error),
        }
        if found.is_some() {
            return Ok(found);
        }
    }
    Ok(None)
}

fn serves(service: &k8s::Service, front: SocketAddr, is_this_node: bool) -> bool {
    let addresses = [service.cluster_ips(), service.spec.external_ips.clone(), service.balancer_ips()].concat();
    service.spec.ports.iter().filter(|port| port.protocol == Transport::Udp).any(|port| {
        (port.port == front.port() && addresses.contains(&front.ip()))
            || (is_this_node && port.node_port == Some(front.port()))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_service_is_known_by_each_of_its_udp_fronts() {
        let ports = json!([{"port": 8125, "protocol": "UDP", "nodePort": 30125}, {"port": 80, "nodePort": 30080}]);
        let spec = json!({"clusterIPs": ["10.96.0.5", "fd00::5"], "externalIPs": ["192.0.2.1"], "ports": ports});
        let service = serde_json::from_value(json!({"spec": spec})).unwrap();
        let serves = |front: &str, is_this_node| serves(&service, front.parse().unwrap(), is_this_node);
        assert!(serves("[fd00::5]:8125", false) && serves("192.0.2.1:8125", false) && serves("192.0.2.9:30125", true));
        assert!(
            !serves("10.96.0.5:80", false) && !serves("192.0.2.9:30080", true) && !serves("192.0.2.9:30125", false)
        );
    }
}
