//! When conntrack's entries are worth a look, and which of the stale ones are in use.

use std::net::SocketAddr;
use std::time::Duration;

use crate::diagnose::CONNTRACK_INSERT_FAILURES;
use crate::model::{
    CensusRequest, Family, Inspected, Inspection, Protocol, Snapshot, StaleEntry, UdpService, Uptime, WatchedEntry,
};

/// The seconds after an endpoint has gone. kube-proxy has cleared up by the first.
const AFTER_A_CHANGE: [u64; 3] = [10, 30, 70];
const GAP: Duration = Duration::from_secs(10);
/// A census takes at most this share of the time.
const DUTY_DIVISOR: u32 = 30;
const FILLING_PERCENT: u64 = 80;
const MOST_SERVICES: usize = 16;
/// These keep the request within one line of the socket.
const MOST_ENDPOINTS: usize = 256;
/// Timeouts come in whole seconds, and a census takes time.
const RENEWED_BY: Duration = Duration::from_secs(3);

#[derive(Clone, Default)]
pub struct Pace {
    services: Vec<UdpService>,
    /// The latest first.
    planned: Vec<Uptime>,
    not_before: Uptime,
    last: Uptime,
}

impl Pace {
    pub fn tidy(&mut self, snapshot: &Snapshot, seen: &mut Inspection) {
        let services = udp_services(snapshot);
        let may_have_left_entries = |service: &UdpService| {
            let before = self.services.iter().find(|before| before.address == service.address);
            before.is_none_or(|before| before.endpoints.iter().any(|ip| !service.endpoints.contains(ip)))
        };
        if services.iter().any(may_have_left_entries) {
            let later = AFTER_A_CHANGE.iter().rev().map(|seconds| snapshot.uptime + Duration::from_secs(*seconds));
            // Endpoints that never stop changing must not put it off for ever.
            self.planned = later.chain(self.planned.last().copied()).collect();
            self.planned.sort_by(|one, other| other.cmp(one));
        }
        seen.stale_entries.retain(|WatchedEntry { entry, .. }| {
            services
                .iter()
                .any(|service| service.address == entry.service && !service.endpoints.contains(&entry.endpoint))
        });
        if !is_filling(snapshot) {
            seen.heaviest_sources.clear();
        }
        self.services = services;
    }

    pub fn due(&mut self, snapshot: &Snapshot, seen: &Inspection) -> Option<CensusRequest> {
        let now = snapshot.uptime;
        let is_due = self.planned.last().is_some_and(|at| *at <= now)
            || !seen.stale_entries.is_empty()
            || seen.fullest_mapping.is_some()
            || is_filling(snapshot)
            || snapshot.history.counters_rose.get(CONNTRACK_INSERT_FAILURES).is_some_and(|rose| *rose > self.last);
        (is_due && now >= self.not_before).then(|| {
            self.planned.retain(|at| *at > now);
            self.last = now;
            CensusRequest { services: self.services.clone() }
        })
    }

    pub fn answered(&mut self, seen: &mut Inspection, began: Uptime, now: Uptime, answer: Inspected) {
        let took = now.since(began);
        self.not_before = now + GAP.max(took * DUTY_DIVISOR);
        let census = match answer {
            Inspected::Counted(census) => census,
            other => {
                seen.census_trouble = Some(other.trouble().into());
                return;
            }
        };
        let before = std::mem::take(&mut seen.stale_entries);
        let earlier = |entry: &StaleEntry| {
            let key = |entry: &StaleEntry| (entry.client, entry.service, entry.endpoint);
            before.iter().find(|watched| key(&watched.entry) == key(entry))
        };
        let expiry = |at: Uptime, entry: &StaleEntry| at + Duration::from_secs(entry.seconds_left.into());
        let watch = |entry: &StaleEntry| {
            // Where new entries still lead there, it is the rules that do it.
            let is_led_there =
                census.stale.iter().any(|other| other.endpoint == entry.endpoint && earlier(other).is_none());
            let used = earlier(entry).and_then(|old| {
                let is_renewed = expiry(began, entry).since(expiry(old.seen, &old.entry)) >= RENEWED_BY;
                if is_renewed && !is_led_there { Some(now) } else { old.used }
            });
            WatchedEntry { entry: *entry, seen: began, used }
        };
        seen.stale_entries = census.stale.iter().map(watch).collect();
        seen.fullest_mapping = census.fullest_mapping.filter(|mapping| mapping.is_exhausted());
        (seen.heaviest_sources, seen.census_is_partial) = (census.heaviest_sources, census.is_partial);
        seen.census_trouble = None;
    }
}

fn is_filling(snapshot: &Snapshot) -> bool {
    let table = snapshot.host.conntrack.get().filter(|table| table.limit > 0);
    table.is_some_and(|table| table.entries.saturating_mul(100) >= table.limit.saturating_mul(FILLING_PERCENT))
}

/// Those whose endpoints are all known and current. A cache on the node may hold a Service's address, and answer it.
fn udp_services(snapshot: &Snapshot) -> Vec<UdpService> {
    let mut all = Vec::new();
    for service in snapshot.watched_services().filter(|service| !service.polled) {
        for ip in service.addresses.iter().filter(|ip| snapshot.link_holding(**ip).is_none()) {
            let listed = service.endpoints.items().iter().map(|endpoint| endpoint.address);
            let mut endpoints: Vec<_> = listed.filter(|endpoint| Family::of(*endpoint) == Family::of(*ip)).collect();
            endpoints.sort_unstable();
            let ports = service.ports.iter().filter(|port| port.protocol == Protocol::Udp);
            let ports = ports.filter(|_| (1..=MOST_ENDPOINTS).contains(&endpoints.len()));
            all.extend(
                ports.map(|port| UdpService { address: SocketAddr::new(*ip, port.port), endpoints: endpoints.clone() }),
            );
        }
    }
    all.truncate(if snapshot.cluster.api.stale_since.is_none() { MOST_SERVICES } else { 0 });
    all
}
