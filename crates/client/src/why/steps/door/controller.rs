//! Which Service and pods serve a door. No field of Kubernetes says, so this goes by labels, addresses and names.

use nodenet_core::analysis::selector::Selector;
use nodenet_k8s::kind::{DAEMON_SET, DEPLOYMENT};
use nodenet_k8s::{Pod, Service, ServiceType, Workload};

use super::doors::{Door, Doors};
use crate::why::source::{Query, Read, Source};

/// A part of a controller's name, and the word in the names and images of what it runs. The first that fits counts.
const PRODUCTS: [(&str, &str); 8] = [
    ("traefik", "traefik"),
    ("gateway.nginx.org", "nginx-gateway"),
    ("nginx.org", "nginx-ingress"),
    ("nginx", "ingress-nginx"),
    ("haproxy.org", "kubernetes-ingress"),
    ("haproxy", "haproxy-ingress"),
    ("kong", "kong"),
    ("istio.io/ingress", "istio-ingressgateway"),
];

/// Parts of the names of controllers whose proxy is a cloud's load balancer, or a part of the CNI.
const WITHOUT_PODS: [&str; 7] =
    ["k8s.aws", "amazonaws.com", "alb", "gce", "gke", "azure/application-gateway", "cilium"];

/// Controllers that run a proxy for each Gateway put its name in one of these.
const GATEWAY_LABELS: [&str; 2] =
    ["gateway.networking.k8s.io/gateway-name", "gateway.envoyproxy.io/owning-gateway-name"];

#[derive(Default)]
pub struct Controller<'a> {
    pub service: Option<&'a Service>,
    pub pods: Vec<Pod>,
}

impl Controller<'_> {
    pub fn is_found(&self) -> bool {
        self.service.is_some() || !self.pods.is_empty()
    }
}

pub fn is_traefik(doors: &Doors, door: Door) -> bool {
    doors.controller_name(door).contains("traefik")
}

pub fn has_no_pods(doors: &Doors, door: Door) -> bool {
    WITHOUT_PODS.iter().any(|part| doors.controller_name(door).contains(part))
}

/// An Ingress of no class may be anyone's.
fn words(doors: &Doors, door: Door) -> Vec<&'static str> {
    let name = doors.controller_name(door);
    let fitting = PRODUCTS.iter().filter(|(part, _)| name.is_empty() || name.contains(part));
    fitting.map(|(_, word)| *word).take(if name.is_empty() { PRODUCTS.len() } else { 1 }).collect()
}

fn mentions(service: &Service, word: &str) -> bool {
    service.metadata.name.contains(word) || service.spec.selector.values().any(|value| value.contains(word))
}

pub fn could_be_one(service: &Service) -> bool {
    PRODUCTS.iter().any(|(_, word)| mentions(service, word))
        || GATEWAY_LABELS.iter().any(|key| service.metadata.label(key).is_some())
}

pub fn has_address(service: &Service, address: &str) -> bool {
    let mut own =
        service.balancer_ips().into_iter().chain(service.spec.external_ips.clone()).chain(service.cluster_ips());
    own.any(|own| own.to_string() == address) || service.balancer_name() == Some(address)
}

/// `None` also where two installations fit equally well.
pub fn service<'a>(doors: &'a Doors, door: Door) -> Option<&'a Service> {
    let (object, addresses, words) = (door.metadata(), door.addresses(), words(doors, door));
    let is_made_for_it = |service: &Service| {
        let namespace = service.metadata.label("gateway.envoyproxy.io/owning-gateway-namespace");
        matches!(door, Door::Gateway(_))
            && namespace.unwrap_or(&service.metadata.namespace) == object.namespace
            && GATEWAY_LABELS.iter().any(|key| service.metadata.label(key) == Some(&object.name))
    };
    let release = release_of_class(doors, door);
    let rank = |service: &Service| {
        let (is_own, is_named) = (is_made_for_it(service), words.iter().any(|word| mentions(service, word)));
        let is_published = addresses.iter().any(|address| has_address(service, address));
        let is_released = release.is_some() && service.metadata.label(RELEASE) == release;
        let is_exposed = service.spec.r#type != ServiceType::ClusterIp;
        let has_http = service.spec.ports.iter().any(|port| port.port == 80);
        let is_candidate = is_own || is_published || (is_named && (is_exposed || has_http));
        is_candidate.then_some((is_own, is_published, is_named, is_released, is_exposed, has_http))
    };
    let services = doors.services.iter().flatten().filter(|service| !service.spec.selector.is_empty());
    let ranked = Vec::from_iter(services.filter_map(|service| Some((rank(service)?, service))));
    let (top, best) = ranked.iter().max_by_key(|(rank, _)| *rank)?;
    let is_rival = |other: &Service| {
        (&other.metadata.namespace, &other.spec.selector) != (&best.metadata.namespace, &best.spec.selector)
    };
    (!ranked.iter().any(|(rank, other)| rank == top && is_rival(other))).then_some(*best)
}

/// Charts put it on the class and on the Service alike.
const RELEASE: &str = "app.kubernetes.io/instance";

fn release_of_class<'a>(doors: &'a Doors, door: Door) -> Option<&'a str> {
    match door {
        Door::Ingress(ingress) => doors.ingress_class(ingress)?.metadata.label(RELEASE),
        Door::Gateway(gateway) => doors.gateway_class(gateway)?.metadata.label(RELEASE),
    }
}

pub async fn find<'a>(source: &Source, doors: &'a Doors, door: Door<'_>) -> Read<Controller<'a>> {
    if has_no_pods(doors, door) {
        return Ok(Controller::default());
    }
    doors.services.as_ref().map_err(Clone::clone)?;
    let service = service(doors, door);
    let mut pods = match service {
        Some(service) => source.pods(&service.metadata.namespace, service.selector()).await?,
        None => without_service(source, &words(doors, door)).await?,
    };
    pods.retain(|pod| !pod.is_finished());
    if pods.iter().any(Pod::is_ready) {
        pods.retain(Pod::is_ready);
    }
    Ok(Controller { service, pods })
}

/// Such as a DaemonSet on the host network.
async fn without_service(source: &Source, words: &[&str]) -> Read<Vec<Pod>> {
    let runs_it = |pod: &Pod| pod.containers().any(|it| words.iter().any(|word| it.image.contains(word)));
    let mut found: Vec<(String, Selector)> = Vec::new();
    for kind in [DAEMON_SET, DEPLOYMENT].into_iter().filter(|_| !words.is_empty()) {
        let workloads = source.list_as::<Workload>(kind, Query::everywhere()).await?;
        let own = workloads.iter().filter(|workload| workload.stand_ins(kind).iter().any(runs_it));
        found.extend(own.map(|workload| (workload.metadata.namespace.clone(), workload.selector())));
    }
    match (&found[..], words) {
        ([(namespace, selector)], _) => source.pods(namespace, selector.clone()).await,
        ([], [word]) => source.list(Query::everywhere().label("app", word)).await,
        ([], _) => Ok(Vec::new()),
        _ => Err(format!("{} workloads could be the controller", found.len()).into()),
    }
}
