//! When conntrack's entries are worth a look, and which of the stale ones are in use.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use crate::diagnose::CONNTRACK_INSERT_FAILURES;
use crate::model::{
    CensusRequest, Family, Inspected, Inspection, Protocol, Service, Snapshot, StaleEntry, UdpService, Uptime,
    WatchedEntry,
};

/// A census is asked for at the end of a round, so these come to 5, 10 and 20 s at the default interval.
const GAP: Duration = Duration::from_secs(3);
const CROWDED_GAP: Duration = Duration::from_secs(8);
const ROUTINE_GAP: Duration = Duration::from_secs(18);
/// A census takes at most this share of the time in trouble, and a routine one the smaller share.
const DUTY_DIVISOR: u32 = 30;
const ROUTINE_DUTY_DIVISOR: u32 = 300;
/// A busy node makes even a short census take long, so it is taken to cost no more than this for each entry that it
/// read, and for every so many that the kernel walked past.
const ENTRY_COST: Duration = Duration::from_micros(10);
const SKIPPED_FOR_ONE: u64 = 20;
const FILLING_PERCENT: u64 = 80;
/// These keep the request within one line of the socket.
const MOST_SERVICES: usize = 16;
const MOST_ENDPOINTS: usize = 256;
const MOST_DEPARTED: usize = 256;
/// Each costs a watch.
const MOST_FRONTS: usize = 8;
/// How long a front or a departed pod's address is kept in mind once no entry has it.
const REMEMBERED: Duration = Duration::from_secs(300);
/// Timeouts come in whole seconds, and a census takes time.
const RENEWED_BY: Duration = Duration::from_secs(3);

#[derive(Clone, Default)]
pub struct Pace {
    request: CensusRequest,
    /// Each with the last time that it mattered.
    departed: BTreeMap<IpAddr, Uptime>,
    fronts: BTreeMap<SocketAddr, Uptime>,
    /// The addresses of the Services that are always followed.
    watched: BTreeSet<IpAddr>,
    table_entries: u64,
    not_before: Uptime,
    next_routine: Uptime,
    last: Uptime,
}

impl Pace {
    pub fn tidy(&mut self, snapshot: &Snapshot, seen: &mut Inspection) {
        let now = snapshot.uptime;
        let mut request = CensusRequest::default();
        // Without the API, whatever is known of pods and endpoints may be out of date.
        if snapshot.cluster.api.stale_since.is_none() {
            request.services = udp_services(snapshot);
            if snapshot.cluster.pods.get().is_some() {
                self.note_pods(snapshot, &mut request);
            }
        }
        seen.stale_entries.retain(|WatchedEntry { entry, .. }| request.is_stale(entry.service, entry.endpoint));
        for WatchedEntry { entry, .. } in &seen.stale_entries {
            self.departed.entry(entry.endpoint).and_modify(|at| *at = now);
        }
        if !is_filling(snapshot) {
            seen.heaviest_sources.clear();
        }
        self.request = request;
        self.table_entries = snapshot.host.conntrack.get().map_or(0, |table| table.entries);
        let services = snapshot.watched_services().chain(snapshot.canary_service());
        self.watched = services.flat_map(|service| &service.addresses).copied().collect();
    }

    fn note_pods(&mut self, snapshot: &Snapshot, request: &mut CensusRequest) {
        let pods: BTreeSet<IpAddr> = snapshot.live_pods().flat_map(|pod| &pod.addresses).copied().collect();
        // Other IPAMs ignore the pod CIDR, and so may a host-local that was given another range.
        let ranges = snapshot.pod_cidrs().iter().filter(|range| pods.iter().any(|ip| range.contains(*ip)));
        request.pod_ranges = ranges.filter(|_| snapshot.host_local().is_some()).copied().collect();
        let links = snapshot.host.links.items().iter().filter(|link| !link.is_for_ipvs());
        request.held = links.flat_map(|link| &link.addresses).map(|own| own.cidr.ip()).chain(pods).collect();

        let room = MOST_DEPARTED.saturating_sub(self.departed.len());
        self.departed.extend(self.request.held.difference(&request.held).take(room).map(|ip| (*ip, snapshot.uptime)));
        self.departed.retain(|ip, at| snapshot.uptime.since(*at) < REMEMBERED && !request.held.contains(ip));
        request.departed = self.departed.keys().copied().collect();
    }

    pub fn due(&mut self, snapshot: &Snapshot, seen: &Inspection) -> Option<CensusRequest> {
        let now = snapshot.uptime;
        let is_crowded = seen.fullest_mapping.is_some()
            || is_filling(snapshot)
            || snapshot.history.counters_rose.get(CONNTRACK_INSERT_FAILURES).is_some_and(|rose| *rose > self.last);
        let is_watching = !seen.stale_entries.is_empty() || now >= self.next_routine;
        let is_due = if is_crowded { now.since(self.last) >= CROWDED_GAP } else { is_watching };
        (is_due && now >= self.not_before).then(|| {
            // The first is whole, since ports may have run out before the agent started.
            let is_first = std::mem::replace(&mut self.last, now) == Uptime::default();
            CensusRequest { only_udp: !is_crowded && !is_first, ..self.request.clone() }
        })
    }

    /// Those that are followed keep their places for as long as they have flows.
    fn note_fronts(&mut self, busiest: &[SocketAddr], now: Uptime) {
        self.fronts.retain(|front, at| busiest.contains(front) || now.since(*at) < REMEMBERED);
        for front in busiest {
            if !self.watched.contains(&front.ip())
                && (self.fronts.len() < MOST_FRONTS || self.fronts.contains_key(front))
            {
                self.fronts.insert(*front, now);
            }
        }
    }

    pub fn answered(&mut self, seen: &mut Inspection, began: Uptime, now: Uptime, answer: Inspected) {
        let read = if let Inspected::Counted(census) = &answer { census.entries } else { u64::MAX };
        let weight = u32::try_from(read.saturating_add(self.table_entries / SKIPPED_FOR_ONE)).unwrap_or(u32::MAX);
        let took = now.since(began).min(ENTRY_COST * weight);
        self.not_before = now + GAP.max(took * DUTY_DIVISOR);
        self.next_routine = now + ROUTINE_GAP.max(took * ROUTINE_DUTY_DIVISOR);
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
            let mut watched = WatchedEntry { entry: *entry, seen: began, used: None, longest_pause: None };
            if let Some(old) = earlier(entry) {
                (watched.used, watched.longest_pause) = (old.used, old.longest_pause);
                if expiry(began, entry).since(expiry(old.seen, &old.entry)) >= RENEWED_BY && !is_led_there {
                    let pause = watched.used.replace(now).map(|before| now.since(before).as_secs());
                    watched.longest_pause = pause.max(old.longest_pause);
                }
            }
            watched
        };
        seen.stale_entries = census.stale.iter().map(watch).collect();
        self.note_fronts(&census.fronts, now);
        seen.fronts = self.fronts.keys().copied().collect();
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
fn udp_services<'s>(snapshot: &'s Snapshot) -> Vec<UdpService> {
    let fronts_of = |service: &'s Service| {
        let addresses = service.addresses.iter().filter(|ip| snapshot.link_holding(**ip).is_none());
        let ports = service.ports.iter().filter(|port| port.protocol == Protocol::Udp);
        addresses.flat_map(move |ip| ports.clone().map(move |port| (SocketAddr::new(*ip, port.port), service)))
    };
    let in_use = snapshot.cluster.owners.fronts.iter().map(|fronted| (fronted.front, &fronted.service));
    let with_endpoints = |(address, service): (SocketAddr, &Service)| {
        let listed = service.endpoints.items().iter().map(|endpoint| endpoint.address);
        let mut endpoints: Vec<_> = listed.filter(|ip| Family::of(*ip) == Family::of(address.ip())).collect();
        endpoints.sort_unstable();
        let is_known = !service.polled && (1..=MOST_ENDPOINTS).contains(&endpoints.len());
        is_known.then_some(UdpService { address, endpoints })
    };
    let all = snapshot.watched_services().flat_map(fronts_of).chain(in_use);
    all.filter_map(with_endpoints).take(MOST_SERVICES).collect()
}
