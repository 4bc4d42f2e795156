//! `dns`: a cluster name over UDP and TCP, and through the search list.

use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use nodenet_core::model::{DNS_PORT, Protocol, ResolvConf};
use nodenet_core::request::{ProbeAction, Question};
use nodenet_k8s::{Pod, Service};

use crate::api::{Api, Query};
use crate::connectivity::locate::at_senders;
use crate::connectivity::report::TestId;
use crate::connectivity::rig::{Rig, Scope};
use crate::connectivity::tally::{Fault, Gap, Nodes, Tally};
use crate::connectivity::trial::{Site, Trial, Tried, Via};
use crate::connectivity::wire::{Goal, Probe};

/// The one name that every cluster has.
const NAME: &str = "kubernetes.default";
/// Nothing here is new, so this is only for a second look.
const PATIENCE: Duration = Duration::from_secs(4);
const NAMESPACE: &str = "kube-system";
const MOST_REPLICAS: usize = 16;

/// What one node's pods are told to ask, and what the answer must be.
struct Asker<'a> {
    site: &'a Rc<Site>,
    resolver: &'a ResolvConf,
    full_name: String,
    expected: IpAddr,
}

/// `cut_off` are the nodes whose pods others cannot reach.
pub async fn run(rig: &Rig<'_>, scope: &Scope, excuses: &[Gap], cut_off: &Nodes, tally: &mut Tally) {
    let askers = Vec::from_iter(scope.sites.iter().filter_map(|site| Asker::on(rig, site, tally)));
    let Some(first) = askers.first() else { return };
    let service = service(rig.workspace.api, first.resolver.nameservers[0]).await;
    let cluster_ips = service.as_ref().map(Service::cluster_ips).unwrap_or_default();
    let mut tried = rig.send(askers.iter().flat_map(|asker| asker.trials(&cluster_ips))).await;
    tally.excuse(&mut tried, excuses);
    // The search list can be blamed only where plain queries pass.
    let failed = tried.iter().filter(|it| it.failure().is_some() && it.trial.dialled.is_some());
    let unanswered = Nodes::from_iter(failed.map(|it| it.trial.from.node.clone()));
    tried.retain(|it| it.trial.dialled.is_some() || !unanswered.contains(&it.trial.from.node));
    if unanswered.is_empty() {
        return tally.record(&tried, at_senders);
    }

    let replicas = replicas(rig.workspace.api, service.as_ref()).await;
    let is_cut_off = |pod: &Pod| pod.spec.node_name.as_ref().is_some_and(|node| cut_off.contains(node));
    if !cut_off.is_empty() && replicas.as_ref().is_none_or(|replicas| replicas.iter().any(is_cut_off)) {
        let reason = "queries are lost, and pod-to-pod fails on a node that may serve them".into();
        tally.excuse(&mut tried, &[Gap { nodes: unanswered, reason, blocker: Some(TestId::PodToPod) }]);
        return tally.record(&tried, at_senders);
    }
    let found = match replicas.as_deref() {
        Some([]) => Some((unanswered.clone(), "cluster DNS has no ready pod".into())),
        Some(replicas) => broken_replicas(rig, &askers, replicas).await,
        None => None,
    };
    let Some((nodes, cause)) = found else { return tally.record(&tried, at_senders) };
    let witnesses = tried.iter().filter(|it| it.failure().is_some()).take(2).map(|it| it.trial.clone()).collect();
    tally.record(&tried, |_| Vec::new());
    tally.miss_all(&[Gap::after(TestId::Dns, &unanswered - &nodes)]);
    tally.faults.push(Fault::new(nodes, cause, witnesses));
}

impl<'a> Asker<'a> {
    fn on(rig: &'a Rig<'_>, site: &'a Rc<Site>, tally: &mut Tally) -> Option<Self> {
        let told = rig.surroundings(site)?;
        let resolver = told.resolver.as_ref().inspect_err(|why| tally.miss(&site.node, (*why).clone(), None)).ok()?;
        let Some(api) = told.api else {
            tally.miss(&site.node, "KUBERNETES_SERVICE_HOST gives pods no address".into(), None);
            return None;
        };
        let domain = resolver.search.iter().find(|domain| domain.starts_with("svc."));
        let Some(domain) = domain.filter(|_| !resolver.nameservers.is_empty()) else {
            tally.fail(&site.node, "the kubelet gives pods no cluster DNS in their resolv.conf".into());
            return None;
        };
        Some(Self { site, resolver, full_name: format!("{NAME}.{domain}."), expected: api.ip() })
    }

    /// Pods ask the other nameservers only when the first one fails. Its Service may have an address in another family.
    fn trials(&self, cluster_ips: &[IpAddr]) -> Vec<Trial> {
        let first = self.resolver.nameservers[0];
        let twins = self.site.client.dialable(cluster_ips, DNS_PORT).into_iter().map(|twin| twin.ip());
        let twins = twins.filter(|twin| *twin != first && cluster_ips.contains(&first));
        let queries = [first].into_iter().chain(twins).flat_map(|server| {
            [(Protocol::Udp, "UDP"), (Protocol::Tcp, "TCP")]
                .map(|(protocol, name)| self.query(server, protocol, format!("{name} to {server}")))
        });
        let search =
            ProbeAction::Search { resolver: self.resolver.clone(), name: NAME.into(), expected: self.expected };
        let search = Probe::repeat(search, Goal::Open, PATIENCE);
        queries.chain([self.trial(format!("{NAME} through the search list"), None, search)]).collect()
    }

    fn query(&self, server: IpAddr, protocol: Protocol, what: String) -> Trial {
        let (server, name) = (SocketAddr::new(server, DNS_PORT), self.full_name.clone());
        let action = ProbeAction::Dns { server, protocol, name, question: Question::HasAddress(self.expected) };
        let goal = if protocol == Protocol::Udp { Goal::Steady } else { Goal::Open };
        self.trial(what, Some(server), Probe::repeat(action, goal, PATIENCE))
    }

    fn trial(&self, what: String, dialled: Option<SocketAddr>, probe: Probe) -> Trial {
        Trial { from: self.site.clone(), to: None, backend: None, via: Via::Dns, what, dialled, probe }
    }
}

/// The nameserver's, if it is in kube-system and the user may read it.
async fn service(api: &Api, nameserver: IpAddr) -> Option<Service> {
    let services: Vec<Service> = api.list(Query { namespace: Some(NAMESPACE), ..Query::default() }).await.ok()?;
    services.into_iter().find(|service| service.cluster_ips().contains(&nameserver))
}

/// The ready ones.
async fn replicas(api: &Api, service: Option<&Service>) -> Option<Vec<Pod>> {
    let labels = Vec::from_iter(service?.spec.selector.iter().map(|(key, value)| format!("{key}={value}"))).join(",");
    let labels = Some(labels).filter(|labels| !labels.is_empty())?;
    let pods: Vec<Pod> =
        api.list(Query { namespace: Some(NAMESPACE), labels: Some(labels), field: None }).await.ok()?;
    Some(pods.into_iter().filter(Pod::is_ready).collect())
}

/// Those that fail for every asker while another replica answers: their nodes, and the cause.
async fn broken_replicas(rig: &Rig<'_>, askers: &[Asker<'_>], replicas: &[Pod]) -> Option<(Nodes, String)> {
    let ask = |asker: &Asker, pod: &Pod| {
        let is_ipv4 = asker.resolver.nameservers[0].is_ipv4();
        let address = pod.addresses().into_iter().find(|address| address.is_ipv4() == is_ipv4)?;
        Some(asker.query(address, Protocol::Udp, pod.name().into()))
    };
    let replicas = &replicas[..replicas.len().min(MOST_REPLICAS)];
    let trials = askers.iter().take(3).flat_map(|asker| replicas.iter().filter_map(move |pod| ask(asker, pod)));
    let tried = rig.send(trials).await;
    let fate = |pod: &Pod| {
        let fates: Option<Vec<&str>> =
            tried.iter().filter(|it| it.trial.what == pod.name()).map(Tried::failure).collect();
        Some((pod.spec.node_name.clone()?, format!("the DNS pod {} fails: {}", pod.metadata.key(), fates?.pop()?)))
    };
    let (nodes, causes): (Nodes, Vec<String>) = replicas.iter().filter_map(fate).unzip();
    (1..replicas.len()).contains(&causes.len()).then(|| (nodes, causes.join("; ")))
}
