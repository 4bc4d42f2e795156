//! Finds the DNS Service by what pods are given, and reads its pods while DNS is in trouble.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use nodenet_core::model::{ApiQueries, Cluster, DNS_PORT, Observed, Pod, Service};
use nodenet_k8s::kind::{POD, SERVICE};
use nodenet_k8s::{self as k8s, Object, ServiceFacts};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::context::Context;
use super::services::Joiner;
use crate::apiserver::backoff::{about, slowing, spread};
use crate::apiserver::feed::{any_changed, changed};
use crate::apiserver::mirror;
use crate::apiserver::mirror::Mirror;
use crate::apiserver::query::{Query, split_name};

/// The agent's and the canary's resolv.conf hold three each at most.
const MAX_NAMESERVERS: usize = 6;
const MAX_PODS: u32 = 10;
const ASK_LINGERS: Duration = Duration::from_secs(30);

type Services = Observed<BTreeMap<String, ServiceFacts>>;

pub async fn follow_service(context: Arc<Context>) {
    let configured = context.settings.dns.service.as_deref();
    let query = configured.map_or_else(|| Query::new(SERVICE, "kube-system"), |name| Query::named(SERVICE, name));
    let mut usual = mirror::start::<k8s::Service>(&context.client, query);
    let mut by_address: BTreeMap<IpAddr, Mirror<ServiceFacts>> = BTreeMap::new();
    let mut joiner = Joiner::new(&context, "dns".into(), &context.sampling);
    let mut queries = context.queries.subscribe();
    let mut nameservers = own_nameservers(&context);
    loop {
        tokio::select! {
            () = usual.changed() => {}
            () = any_changed(by_address.values_mut()) => {}
            () = joiner.changed() => {}
            () = changed(&mut queries) => {
                let asked = &queries.borrow().nameservers;
                if asked.is_empty() || *asked == nameservers {
                    continue;
                }
                nameservers.clone_from(asked);
            }
        }
        let usual = usual.get();
        if usual.objects.is_pending() {
            continue;
        }
        // Most clusters need no search of all namespaces.
        let search = with_address(&[&usual.objects], &nameservers).is_none();
        by_address.retain(|address, _| search && nameservers.contains(address));
        for &address in nameservers.iter().take(MAX_NAMESERVERS).filter(|_| search) {
            let query = Query::new(SERVICE, "").fields(format!("spec.clusterIP={address}"));
            by_address.entry(address).or_insert_with(|| mirror::start::<k8s::Service>(&context.client, query));
        }
        let searched: Vec<_> = by_address.values().map(Mirror::get).collect();
        let searched: Vec<_> = searched.iter().map(|mirrored| &mirrored.objects).collect();
        if !searched.iter().any(|services| services.is_pending())
            && let Some(service) = joiner.join(choose(&usual.objects, &searched, &nameservers, configured))
        {
            context.set(|cluster| &mut cluster.dns_service, service);
        }
    }
}

/// Stands in until the first round says what pods are given.
fn own_nameservers(context: &Context) -> Vec<IpAddr> {
    let resolver = crate::sources::resolv_conf::read_own(&context.settings.resolv_conf);
    resolver.get().map(|resolver| resolver.nameservers.clone()).unwrap_or_default()
}

fn with_address<'a>(reads: &[&'a Services], nameservers: &[IpAddr]) -> Option<&'a ServiceFacts> {
    let all = || reads.iter().filter_map(|services| services.get()).flat_map(BTreeMap::values);
    nameservers.iter().find_map(|nameserver| all().find(|facts| facts.service.addresses.contains(nameserver)))
}

/// `usual` holds the configured Service, or else those of kube-system. A search that the API server does not support
/// (before 1.31) finds nothing.
fn choose(
    usual: &Services,
    searched: &[&Services],
    nameservers: &[IpAddr],
    configured: Option<&str>,
) -> Observed<Option<Service>> {
    let reads = [&[usual], searched].concat();
    let serves_dns =
        |service: &Service| !service.addresses.is_empty() && service.ports.iter().any(|port| port.port == DNS_PORT);
    let by_convention = || {
        let candidates = usual.get()?.values().filter(|facts| configured.is_some() || serves_dns(&facts.service));
        candidates.min_by_key(|facts| !facts.labelled_dns)
    };
    if let Some(facts) = with_address(&reads, nameservers).or_else(by_convention) {
        return Observed::Present(Some(facts.service.clone()));
    }
    Observed::map(reads.into_iter().find(|services| services.why_unknown().is_some()).unwrap_or(usual), |_| None)
}

pub async fn follow_pods(context: Arc<Context>) {
    let mut cluster = context.cluster.subscribe();
    let mut queries = context.queries.subscribe();
    loop {
        let is_asked = queries.borrow_and_update().dns_pods;
        let wanted = pods_to_explain(&cluster.borrow_and_update(), is_asked);
        let read = async {
            match &wanted {
                Some(wanted) => poll_pods(&context, wanted).await,
                None => {
                    let reason = "read only while the DNS Service selects pods and is in trouble";
                    context.set(|cluster| &mut cluster.dns_pods, Observed::NotApplicable(reason.into()));
                    std::future::pending().await
                }
            }
        };
        tokio::select! {
            () = read => {}
            _ = cluster.wait_for(|cluster| pods_to_explain(cluster, is_asked) != wanted) => {}
            () = ask_changes(&mut queries, is_asked) => {}
        }
    }
}

/// An ask outlasts its last sign for a while, so that trouble that comes and goes costs one read.
async fn ask_changes(queries: &mut watch::Receiver<ApiQueries>, is_asked: bool) {
    loop {
        while queries.borrow_and_update().dns_pods == is_asked {
            changed(queries).await;
        }
        if !is_asked || timeout(ASK_LINGERS, queries.wait_for(|queries| queries.dns_pods)).await.is_err() {
            return;
        }
    }
}

#[derive(PartialEq)]
struct WantedPods {
    namespace: String,
    selector: String,
    is_unserved: bool,
}

fn pods_to_explain(cluster: &Cluster, is_asked: bool) -> Option<WantedPods> {
    let service = cluster.dns_service.get()?.as_ref().filter(|service| !service.selector.is_empty())?;
    (service.is_unserved() || is_asked).then(|| WantedPods {
        namespace: split_name(&service.name).0.into(),
        selector: service.selector.to_string(),
        is_unserved: service.is_unserved(),
    })
}

async fn poll_pods(context: &Context, wanted: &WantedPods) {
    let query = Query::new(POD, &wanted.namespace).labels(wanted.selector.clone()).limit(MAX_PODS);
    context.set(|cluster| &mut cluster.dns_pods, Observed::default());
    // Every agent sees the last endpoint go in the same instant.
    sleep(crate::apiserver::backoff::up_to(spread(context.client.nodes(), 100))).await;
    for repeats in 0.. {
        let mut pods = Vec::new();
        let mut keep = |object: &[u8]| {
            if pods.len() < MAX_PODS as usize {
                let pod = k8s::Pod::parse(object)?;
                pods.push(Pod { cpu_limit_millis: pod.cpu_limit_millis(DNS_PORT), ..pod.slim().pod });
            }
            Ok(())
        };
        match context.client.list(&query, &mut keep).await {
            Ok(_) => context.set(|cluster| &mut cluster.dns_pods, Observed::Present(pods)),
            Err(error) => _ = context.cluster.send_if_modified(|cluster| error.mark(&mut cluster.dns_pods)),
        }
        let pause = match wanted.is_unserved {
            true => slowing(repeats / 2, Duration::from_secs(2), Duration::from_secs(30)),
            // A running pod's limits and age hardly change.
            false => slowing(repeats, Duration::from_secs(30), Duration::from_secs(600)),
        };
        sleep(pause.max(about(spread(context.client.nodes(), 50)))).await;
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::sources::api::slim;

    /// Each is `namespace/name`, its ClusterIP, its port and its `k8s-app` label.
    fn services(listed: &[(&str, &str, u16, &str)]) -> Services {
        let facts = listed.iter().map(|&(key, address, port, app)| {
            let (namespace, name) = split_name(key);
            let object = json!({
                "metadata": {"namespace": namespace, "name": name, "labels": {"k8s-app": app}},
                "spec": {"clusterIPs": [address], "ports": [{"port": port, "protocol": "UDP"}]},
            });
            (key.to_owned(), slim::<k8s::Service>(object))
        });
        Observed::Present(facts.collect())
    }

    fn chosen(usual: &Services, searched: &Services, nameserver: &str) -> Observed<Option<String>> {
        let found = choose(usual, &[searched], &[nameserver.parse().unwrap()], None);
        Observed::map(&found, |service| service.as_ref().map(|service| service.name.to_string()))
    }

    #[test]
    fn the_nameservers_address_decides_and_convention_comes_second() {
        let system = services(&[
            ("kube-system/a-headless", "None", 53, "kube-dns"),
            ("kube-system/another", "10.96.0.7", 53, ""),
            ("kube-system/coredns", "10.96.0.10", 53, "kube-dns"),
        ]);
        let elsewhere = services(&[("dns/main", "10.96.0.53", 53, "")]);
        let named = |name: &str| Observed::Present(Some(name.to_owned()));
        assert_eq!(chosen(&system, &elsewhere, "10.96.0.53"), named("dns/main"));
        assert_eq!(chosen(&system, &services(&[]), "10.96.0.7"), named("kube-system/another"));
        assert_eq!(chosen(&system, &services(&[]), "169.254.20.10"), named("kube-system/coredns"));
    }

    #[test]
    fn it_is_missing_only_when_no_read_failed() {
        let system = services(&[("kube-system/metrics", "10.96.0.9", 443, "")]);
        let denied = Observed::Unknown("denied".into());
        assert_eq!(chosen(&system, &services(&[]), "10.96.0.10"), Observed::Present(None));
        assert_eq!(chosen(&system, &Observed::NotApplicable("too old".into()), "10.96.0.10"), Observed::Present(None));
        assert_eq!(chosen(&system, &denied, "10.96.0.10").why_unknown(), Some("denied"));
        assert_eq!(chosen(&denied, &services(&[]), "10.96.0.10").why_unknown(), Some("denied"));
    }
}
