//! `new-service`: a new ClusterIP, hairpin, a headless name, and an endpoint that is removed.

use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use nodenet_core::request::ProbeAction;

use super::seconds;
use crate::api::Read;
use crate::connectivity::locate::at_senders;
use crate::connectivity::objects::{Role, ServicePlan};
use crate::connectivity::rig::{Rig, Scope};
use crate::connectivity::tally::{Fault, Gap, Tally};
use crate::connectivity::trial::{Site, TestPod, Trial, Tried, Via};
use crate::connectivity::wire::{Goal, Probe, WEB_PORT};

/// kube-proxy's longest usual pause between two syncs is 10 s, and a sync takes a while in a large cluster.
pub const PATIENCE: Duration = Duration::from_secs(25);
/// Its rules come with those that were just seen to work.
const HAIRPIN_PATIENCE: Duration = Duration::from_secs(12);
/// CoreDNS may keep a "no such name" for 30 s.
const NAME_PATIENCE: Duration = Duration::from_secs(35);

pub struct Services {
    backend: Rc<Site>,
    cluster_ips: Vec<IpAddr>,
    hairpin_ips: Vec<IpAddr>,
    headless_name: String,
}

/// The ClusterIP alone, since other tests rest on it.
pub async fn begin(rig: &Rig<'_>, scope: &Scope, tally: &mut Tally) -> Option<Services> {
    let backend = best_backend(scope.sites.iter())?;
    let made = Services::create(rig, backend).await;
    let services = made.inspect_err(|unread| scope.give_up(tally, &unread.reason)).ok()?;
    let tried = rig.send(services.trials(scope, "a new ClusterIP", backend, &backend.server)).await;
    tally.record(&tried, at_proxies);
    note(tally, "a new ClusterIP worked", &tried);
    Some(services)
}

/// The first that has the most families.
pub fn best_backend<'a>(sites: impl DoubleEndedIterator<Item = &'a Rc<Site>>) -> Option<&'a Rc<Site>> {
    sites.rev().max_by_key(|site| site.server.addresses.len())
}

fn at_proxies(tried: &[Tried]) -> Vec<Fault> {
    let hint = format!("for {} s; look at kube-proxy, or what does its job", PATIENCE.as_secs());
    at_senders(tried).into_iter().map(|fault| Fault { cause: format!("{}, {hint}", fault.cause), ..fault }).collect()
}

fn note(tally: &mut Tally, what: &str, tried: &[Tried]) {
    // A pod's clock starts when the order arrives, which is all but at once.
    let Some(slowest) = tried.iter().filter_map(Tried::passed_after).max() else { return };
    let note = format!("{what} after {}", seconds(slowest));
    tally.detail = Some(Vec::from_iter(tally.detail.take().into_iter().chain([note])).join(", "));
}

impl Services {
    async fn create(rig: &Rig<'_>, backend: &Rc<Site>) -> Read<Self> {
        let (workspace, number) = (rig.workspace, backend.number);
        let headless = workspace.create_service(ServicePlan::Headless(number)).await?;
        let hairpin = workspace.create_service(ServicePlan::Hairpin).await?;
        let plain = workspace.create_service(ServicePlan::ClusterIp(Role::Server, number)).await?;
        Ok(Self {
            backend: backend.clone(),
            cluster_ips: plain.cluster_ips(),
            hairpin_ips: hairpin.cluster_ips(),
            headless_name: headless.metadata.name,
        })
    }

    fn trials(&self, scope: &Scope, what: &str, to: &Rc<Site>, pod: &TestPod) -> Vec<Trial> {
        let (ips, probe) = (self.served_by(pod), |address| Probe::reaches(address, pod, PATIENCE));
        let from = |site| Trial::each(site, Some(to), (Via::Service, what), (&ips, WEB_PORT), probe);
        scope.sites.iter().flat_map(from).collect()
    }

    /// The ClusterIPs in the families that this backend has.
    fn served_by(&self, pod: &TestPod) -> Vec<IpAddr> {
        pod.dialable(&self.cluster_ips, WEB_PORT).iter().map(|socket| socket.ip()).collect()
    }

    pub async fn finish(&self, rig: &Rig<'_>, scope: &Scope, nameless: &Gap, tally: &mut Tally) {
        tally.miss_all(std::slice::from_ref(nameless));
        let named = scope.sites.iter().filter(|site| !nameless.nodes.contains(&site.node));
        let (hairpins, names, moved) = tokio::join!(
            rig.send(scope.sites.iter().flat_map(|site| self.hairpin(site))),
            rig.send(named.flat_map(|site| self.headless(rig, site))),
            self.replace_endpoint(rig, scope),
        );
        tally.record(&hairpins, at_senders);
        tally.record(&names, at_senders);
        match moved {
            Ok(tried) => {
                tally.record(&tried, at_proxies);
                note(tally, "a removed endpoint got no more traffic", &tried);
            }
            Err(unread) => scope.give_up(tally, &unread.reason),
        }
    }

    fn hairpin(&self, site: &Rc<Site>) -> Vec<Trial> {
        let probe = |address| Probe::reaches(address, &site.client, HAIRPIN_PATIENCE);
        let what = "hairpin, from a pod to itself through a Service";
        Trial::each(site, Some(site), (Via::Hairpin, what), (&self.hairpin_ips, WEB_PORT), probe)
    }

    fn headless(&self, rig: &Rig<'_>, site: &Rc<Site>) -> Vec<Trial> {
        let resolver = rig.surroundings(site).and_then(|told| told.resolver.clone().ok()).unwrap_or_default();
        let probe = |address: SocketAddr| {
            let (resolver, name) = (resolver.clone(), self.headless_name.clone());
            Probe::repeat(ProbeAction::Search { resolver, name, expected: address.ip() }, Goal::Open, NAME_PATIENCE)
        };
        // Only the families that Services have get records.
        let server = &self.backend.server;
        let is_served = |own: &&IpAddr| self.cluster_ips.iter().any(|ip| ip.is_ipv4() == own.is_ipv4());
        let addresses = Vec::from_iter(server.addresses.iter().filter(is_served).copied());
        Trial::each(site, Some(&self.backend), (Via::Dns, "a new headless name"), (&addresses, WEB_PORT), probe)
    }

    /// The old endpoint goes on answering, so a rule that still leads there shows.
    async fn replace_endpoint(&self, rig: &Rig<'_>, scope: &Scope) -> Read<Vec<Tried>> {
        let (role, site, pod) = match best_backend(scope.sites.iter().filter(|site| site.node != self.backend.node)) {
            Some(other) => (Role::Server, other, &other.server),
            None => (Role::Client, &self.backend, &self.backend.client),
        };
        rig.workspace.redirect(ServicePlan::ClusterIp(role, site.number)).await?;
        Ok(rig.send(self.trials(scope, "a Service whose endpoint was replaced", site, pod)).await)
    }
}
