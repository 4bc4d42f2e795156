//! Finds a recent Service without watching them all, by listing one namespace at a time.
//!
//! An agent takes `default` and the namespaces of its node's pods in turn, so the fleet covers every namespace in use.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use nodenet_core::model::{Cluster, NewestService, ServiceArrival, Uptime};
use nodenet_io::clock;
use nodenet_k8s::kind::SERVICE;
use nodenet_k8s::{self as k8s, Object, ServiceFacts};
use tokio::time::{Instant, sleep};

use super::context::Context;
use crate::apiserver::Error;
use crate::apiserver::backoff::{Backoff, Budget, about, spread, up_to};
use crate::apiserver::query::{Query, split_name};

/// Of one namespace, the first by name.
const MOST_SERVICES: u32 = 25;
/// A namespace whose list is longer is passed over for a while, so that it cannot use up the others' budget.
const MOST_BYTES: usize = 256 << 10;
const PASS_OVER: Duration = Duration::from_secs(3600);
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
        budget.spend(bytes.min(BYTES_AT_START as usize));
        let pause = SHORTEST_PAUSE.max(spread(context.client.nodes(), FLEET_LISTS_PER_SECOND));
        sleep(about(pause).max(budget.until_available())).await;
    }
}

#[derive(Default)]
struct Sampler {
    /// The last list of each namespace.
    visits: BTreeMap<String, Visit>,
    last_namespace: String,
    /// The namespaces that were too large, and when.
    passed_over: BTreeMap<String, Instant>,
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
            let found = context.client.get::<k8s::Service>(&doubted.name, bytes).await?;
            context.set(|cluster| &mut cluster.newest_service, found.and_then(|facts| read_again(doubted, &facts, at)));
        }

        let Some(namespace) = self.next_namespace(&context.read(namespaces)) else { return Ok(()) };
        let (sent, at) = (clock::now(), clock::uptime());
        let mut services = Vec::new();
        let mut keep = |object: &[u8]| {
            if services.len() < MOST_SERVICES as usize {
                services.push(k8s::Service::parse(object)?.slim());
            }
            Ok(())
        };
        let query = Query::new(SERVICE, &namespace).limit(MOST_SERVICES).at_most_bytes(MOST_BYTES);
        match context.client.list(&query, &mut keep).await {
            Err(Error::TooLarge) => {
                tracing::info!(namespace, "this namespace's Services are too large to sample");
                self.passed_over.insert(namespace, Instant::now());
                return Ok(());
            }
            listed => *bytes += listed?.bytes,
        }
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

    fn next_namespace(&mut self, namespaces: &BTreeSet<String>) -> Option<String> {
        self.visits.retain(|namespace, _| namespaces.contains(namespace));
        self.passed_over.retain(|_, since| since.elapsed() < PASS_OVER);
        let open = || namespaces.iter().filter(|namespace| !self.passed_over.contains_key(*namespace));
        self.last_namespace = open().find(|namespace| **namespace > self.last_namespace).or(open().next())?.clone();
        Some(self.last_namespace.clone())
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
    let (name, created) = (facts.service.name.clone(), facts.created?);
    let version = BuildHasherDefault::<DefaultHasher>::new().hash_one(&facts.version);
    Some(NewestService { name, address, created, read_at, unchanged_since: Some(read_at), version })
}

fn read_again(known: NewestService, facts: &ServiceFacts, read_at: Uptime) -> Option<NewestService> {
    let now = as_newest(facts, read_at)?;
    Some(if now.version == known.version { NewestService { read_at, ..known } } else { now })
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
    use crate::sources::api::slim;

    fn service(name: &str, address: &str, minute: u8) -> ServiceFacts {
        let (namespace, name) = split_name(name);
        let created = format!("2026-01-01T00:{minute:02}:00Z");
        slim::<k8s::Service>(json!({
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
    fn a_service_that_kube_proxy_does_not_watch_is_no_arrival() {
        for metadata in [
            json!({"labels": {"service.kubernetes.io/headless": ""}}),
            json!({"labels": {"service.kubernetes.io/service-proxy-name": "mesh"}}),
            json!({"labelsTooLarge": true}),
        ] {
            let copied = slim::<k8s::Service>(json!({"metadata": metadata, "spec": {"clusterIPs": ["10.96.0.3"]}}));
            let mut sampler = Sampler::default();
            sampler.visit("a", Timestamp::UNIX_EPOCH, &[], Uptime(0));
            assert_eq!(sampler.visit("a", Timestamp::UNIX_EPOCH, &[copied], Uptime(1)), None);
        }
    }

    #[test]
    fn a_service_is_unchanged_only_while_its_version_is() {
        let at_version = |version: &str| ServiceFacts { version: version.into(), ..service("a/b", "10.96.0.5", 1) };
        let first = as_newest(&at_version("7"), Uptime(1)).unwrap();
        let since = |version| read_again(first.clone(), &at_version(version), Uptime(2)).unwrap().unchanged_since;
        assert_eq!((since("7"), since("8")), (Some(Uptime(1)), Some(Uptime(2))));
    }

    #[test]
    fn namespaces_take_turns() {
        let mut sampler = Sampler::default();
        let namespaces = ["a", "b", "default", "large"].map(String::from).into();
        sampler.passed_over.insert("large".into(), Instant::now());
        let order: Vec<_> = (0..4).filter_map(|_| sampler.next_namespace(&namespaces)).collect();
        assert_eq!(order, ["a", "b", "default", "a"]);
    }
}
