//! Finds a recent Service without watching them all, by listing one namespace at a time.
//!
//! An agent takes `default` and the namespaces of its node's pods in turn, so the fleet covers every namespace in use.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::sleep;

use super::context::Context;
use crate::clock;
use crate::kube::backoff::{Backoff, Budget, about, spread, up_to};
use crate::kube::query::{Query, SERVICES, split_name};
use crate::kube::{Error, Object};
use crate::model::{Cluster, NewestService, ServiceArrival, Uptime};
use crate::objects::{ServiceFacts, ServiceObject};

/// Of one namespace, the first by name.
const MOST_SERVICES: u32 = 25;
const SHORTEST_PAUSE: Duration = Duration::from_secs(7);
const FLEET_LISTS_PER_SECOND: u32 = 25;
const BYTES_PER_SECOND: f64 = 150.0;
const BYTES_AT_START: f64 = 100e3;
/// Asking for a name before DNS has heard of it would put NXDOMAIN in the cache that workloads use.
const HEAD_START: Duration = Duration::from_secs(3);

pub async fn follow(context: Arc<Context>) {
    let mut sampler = Sampler::default();
    let mut budget = Budget::new(BYTES_PER_SECOND, BYTES_AT_START);
    let mut backoff = Backoff::default();
    sleep(up_to(SHORTEST_PAUSE)).await;
    loop {
        let mut bytes = 0;
        match sampler.sample(&context, &mut bytes).await {
            Ok(()) => backoff.reset(),
            Err(error) => context.client.pause_after(&error, &mut backoff).await,
        }
        budget.spend(bytes);
        let pause = SHORTEST_PAUSE.max(spread(context.client.nodes(), FLEET_LISTS_PER_SECOND));
        sleep(about(pause).max(budget.until_available())).await;
    }
}

#[derive(Default)]
struct Sampler {
    /// The last list of each namespace.
    visits: BTreeMap<String, Visit>,
    last_namespace: String,
}

struct Visit {
    sent: Timestamp,
    /// The names that it gave, if they were all.
    names: Option<BTreeSet<String>>,
}

impl Sampler {
    async fn sample(&mut self, context: &Context, bytes: &mut usize) -> Result<(), Error> {
        if let Some(doubted) = doubted(context) {
            let at = clock::uptime();
            let found = context.client.get::<ServiceObject>(&doubted.name, bytes).await?;
            context.set(|cluster| &mut cluster.newest_service, found.and_then(|facts| as_newest(&facts, at)));
        }

        let namespace = self.next_namespace(&context.read(namespaces));
        let (sent, at) = (clock::now(), clock::uptime());
        let mut services = Vec::new();
        let mut keep = |object: &[u8]| {
            if services.len() < MOST_SERVICES as usize {
                services.push(ServiceObject::parse(object)?.slim());
            }
            Ok(())
        };
        *bytes += context.client.list(&Query::new(SERVICES, &namespace).limit(MOST_SERVICES), &mut keep).await?.bytes;
        sleep(HEAD_START).await;

        if let Some(arrival) = self.visit(&namespace, sent, &services, clock::uptime()) {
            context.set(|cluster| &mut cluster.service_arrival, Some(arrival));
        }
        if doubted(context).is_none() {
            let known = context.read(|cluster| cluster.newest_service.clone());
            context.set(|cluster| &mut cluster.newest_service, newest(known, &namespace, &services, at));
        }
        Ok(())
    }

    fn next_namespace(&mut self, namespaces: &BTreeSet<String>) -> String {
        self.visits.retain(|namespace, _| namespaces.contains(namespace));
        let next = namespaces.iter().find(|namespace| **namespace > self.last_namespace).or(namespaces.first());
        self.last_namespace = next.cloned().unwrap_or_default();
        self.last_namespace.clone()
    }

    /// Notes a list, and gives a Service in it that kube-proxy serves and that the list before lacked.
    fn visit(
        &mut self,
        namespace: &str,
        sent: Timestamp,
        services: &[ServiceFacts],
        noticed: Uptime,
    ) -> Option<ServiceArrival> {
        let names = services.iter().map(|facts| facts.service.name.clone());
        let names = (services.len() < MOST_SERVICES as usize).then(|| names.map(String::from).collect());
        let before = self.visits.insert(namespace.to_owned(), Visit { sent, names })?;
        let known = before.names?;
        let mut proxied = services.iter().filter(|facts| !facts.other_proxy && !facts.service.addresses.is_empty());
        let new = proxied.find(|facts| !known.contains(&*facts.service.name))?;
        Some(ServiceArrival { name: new.service.name.clone(), absent_at: before.sent, noticed })
    }
}

fn namespaces(cluster: &Cluster) -> BTreeSet<String> {
    let of_pods = cluster.pods.items().iter().map(|pod| split_name(&pod.name).0);
    of_pods.chain(["default"]).map(String::from).collect()
}

/// The Service that DNS denies. It is kept, and read again, in case it has only been deleted.
fn doubted(context: &Context) -> Option<NewestService> {
    let is_doubted = context.queries.borrow().newest_service_is_doubted;
    context.read(|cluster| cluster.newest_service.clone()).filter(|_| is_doubted)
}

fn as_newest(facts: &ServiceFacts, read_at: Uptime) -> Option<NewestService> {
    let address = *facts.service.addresses.first()?;
    Some(NewestService { name: facts.service.name.clone(), address, created: facts.created?, read_at })
}

fn newest(known: Option<NewestService>, namespace: &str, listed: &[ServiceFacts], at: Uptime) -> Option<NewestService> {
    let listed: Vec<_> = listed.iter().filter_map(|facts| as_newest(facts, at)).collect();
    let is_current = |known: &NewestService| {
        split_name(&known.name).0 != namespace
            || listed.iter().any(|service| (&service.name, service.address) == (&known.name, known.address))
    };
    let known = known.filter(is_current);
    // Of equals the last wins, so the known one stays as it is.
    listed.into_iter().chain(known).max_by_key(|service| service.created)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::objects::slim;

    fn service(name: &str, address: &str, minute: u8) -> ServiceFacts {
        let (namespace, name) = split_name(name);
        let created = format!("2026-01-01T00:{minute:02}:00Z");
        slim::<ServiceObject>(json!({
            "metadata": {"namespace": namespace, "name": name, "creationTimestamp": created},
            "spec": {"clusterIPs": [address]},
        }))
    }

    #[test]
    fn the_youngest_service_with_an_address_is_kept_until_it_is_gone() {
        let name = |found: &Option<NewestService>| found.as_ref().map(|service| service.name.clone());
        let shop =
            [service("shop/old", "10.96.0.5", 1), service("shop/new", "fd00::6", 2), service("shop/x", "None", 9)];
        let known = newest(None, "shop", &shop, Uptime(1));
        assert_eq!(name(&known).unwrap(), "shop/new");
        assert_eq!(newest(known.clone(), "shop", &shop, Uptime(2)), known);
        assert_eq!(newest(known.clone(), "web", &[service("web/older", "10.96.0.7", 0)], Uptime(2)), known);
        assert_eq!(name(&newest(known.clone(), "shop", &shop[..1], Uptime(2))).unwrap(), "shop/old");
        assert_eq!(newest(known, "shop", &[], Uptime(2)), None);
    }

    #[test]
    fn an_arrival_is_a_proxied_service_that_a_whole_list_lacked() {
        let mut sampler = Sampler::default();
        let mut visit = |second, services: &[ServiceFacts]| {
            let arrival = sampler.visit("a", Timestamp::from_second(second).unwrap(), services, Uptime(0));
            arrival.map(|arrival| (arrival.name, arrival.absent_at.as_second()))
        };
        let elsewhere = ServiceFacts { other_proxy: true, ..service("a/meshed", "10.96.0.3", 0) };
        let crowd: Vec<_> = (0..MOST_SERVICES).map(|n| service(&format!("a/s{n}"), "10.96.0.4", 0)).collect();
        assert_eq!(visit(10, &[service("a/first", "10.96.0.2", 0)]), None);
        assert_eq!(visit(20, &[service("a/headless", "None", 0), elsewhere]), None);
        assert_eq!(visit(30, &crowd), Some(("a/s0".into(), 20)));
        assert_eq!(visit(40, &[service("a/was-beyond-the-limit", "10.96.0.5", 0)]), None);
    }

    #[test]
    fn namespaces_take_turns() {
        let mut sampler = Sampler::default();
        let namespaces = ["a", "b", "default"].map(String::from).into();
        let order: Vec<_> = (0..4).map(|_| sampler.next_namespace(&namespaces)).collect();
        assert_eq!(order, ["a", "b", "default", "a"]);
    }
}
