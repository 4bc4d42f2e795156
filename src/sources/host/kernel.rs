//! Reads the kernel on the worker thread, and keeps what no event has touched.

use std::collections::BTreeSet;
use std::io;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use nodenet_core::model::{Host, Link, NeighbourTable, Observed, Routing, TrafficSample};

use super::proc_files::ProcFiles;
use super::traffic::{Sampler, TrafficQuery};
use super::{Clues, procfs, routing};
use crate::sources::netlink::{Client, links, neighbours, routes};
use crate::worker::Activity;

/// The net under changes that raise no event.
const FULL_REFRESH: Duration = Duration::from_secs(60);
/// The dump has a message for each pod's link, so tables that are far from full are read less often.
const NEIGHBOUR_REFRESH: Duration = Duration::from_secs(14);

#[derive(Clone, Copy, Default)]
pub struct Stale {
    pub links: bool,
    pub routes: bool,
}

impl Stale {
    pub const ALL: Self = Self { links: true, routes: true };
}

pub struct HostQuery {
    pub pod_bridge: Option<String>,
    pub node_addresses: Vec<IpAddr>,
    pub route_to: BTreeSet<IpAddr>,
    pub clues: Clues,
    pub stale: Stale,
}

pub struct Kernel {
    proc: ProcFiles,
    activity: Activity,
    client: Client,
    known: Host,
    traffic: Sampler,
    /// The one whose pods' links were counted.
    pod_bridge: Option<String>,
    refreshed: Option<Instant>,
    neighbours_read: Option<Instant>,
}

impl Kernel {
    pub fn new(proc_dir: PathBuf, activity: Activity) -> Self {
        let (client, known, traffic) = Default::default();
        Self {
            proc: ProcFiles::new(proc_dir),
            activity,
            client,
            known,
            traffic,
            pod_bridge: None,
            refreshed: None,
            neighbours_read: None,
        }
    }

    pub fn read(&mut self, query: &HostQuery) -> Host {
        self.activity.set("the kernel's tables over netlink");
        let mut stale = query.stale;
        if self.refreshed.is_none_or(|at| at.elapsed() > FULL_REFRESH) {
            self.refreshed = Some(Instant::now());
            self.proc.close_all();
            stale = Stale::ALL;
        }
        self.read_routes(&query.route_to, stale.routes);
        if stale.links || self.pod_bridge != query.pod_bridge || self.known.links.get().is_none() {
            self.read_links(query);
        }
        self.read_neighbours();
        let routing = routing::read(&mut self.client, &self.proc, &self.known, query);
        let traffic = self.read_traffic(query);

        self.activity.set(&self.proc.path("sys").to_string_lossy());
        // Only so many are read, so those that all traffic crosses come first.
        let links = self.known.links.items().iter();
        let is_main =
            |link: &&Link| query.pod_bridge.as_deref() == Some(&link.name) || is_uplink(&self.known, link, query);
        let is_tunnel = |link: &&Link| link.is_tunnel() || ["tap", "openvswitch"].contains(&link.kind.as_str());
        let watched = links.clone().filter(is_main).chain(links.filter(|link| !is_main(link) && is_tunnel(link)));
        Host {
            sysctls: procfs::sysctls(&self.proc, watched.map(|link| link.name.as_str())),
            conntrack: procfs::conntrack(&self.proc),
            routing,
            traffic,
            ..self.known.clone()
        }
    }

    fn read_routes(&mut self, route_to: &BTreeSet<IpAddr>, stale: bool) {
        if stale || self.known.default_routes.get().is_none() {
            self.known.default_routes = observed("routes", routes::defaults(&mut self.client));
        }
        let known = &mut self.known.routes;
        known.retain(|address, lookup| !stale && lookup.get().is_some() && route_to.contains(address));
        for &address in route_to {
            known.entry(address).or_insert_with(|| observed("routes", routes::look_up(&mut self.client, address)));
        }
    }

    fn read_links(&mut self, query: &HostQuery) {
        // An uplink that is a veth stays in view when it loses its addresses.
        let listed: BTreeSet<u32> = self.known.links.items().iter().map(|link| link.index).collect();
        let mut pod_links = None;
        let links = links::dump(&mut self.client).map(|dump| {
            let matters = |link: &Link| {
                !links::looks_like_pod_end(link) || listed.contains(&link.index) || is_uplink(&self.known, link, query)
            };
            let pod_ends = dump.iter().filter(|it| !matters(&it.link));
            let bridge = dump.iter().find(|it| query.pod_bridge.as_deref() == Some(&it.link.name));
            let bridge = bridge.map(|it| it.link.index);
            pod_links = u32::try_from(pod_ends.filter(|it| it.leads_to_a_pod(bridge)).count()).ok();
            let mut links: Vec<Link> = dump.into_iter().map(|it| it.link).filter(matters).collect();
            links.shrink_to_fit();
            links
        });
        (self.known.links, self.known.pod_links) = (observed("links", links), pod_links);
        self.pod_bridge.clone_from(&query.pod_bridge);
    }

    fn read_neighbours(&mut self) {
        let tables = self.known.neighbour_tables.get();
        let is_roomy = |table: &NeighbourTable| table.entries.saturating_sub(table.exempt) * 2 < table.limit;
        let is_due = self.neighbours_read.is_none_or(|at| at.elapsed() > NEIGHBOUR_REFRESH);
        if !is_due && tables.is_some_and(|tables| tables.iter().all(is_roomy)) {
            return;
        }
        if is_due {
            self.neighbours_read = Some(Instant::now());
        }
        let (client, before) = (&mut self.client, self.known.neighbour_tables.items());
        let tables = neighbours::dump(client).and_then(|mut tables| {
            for table in tables.iter_mut().filter(|table| !is_roomy(table)) {
                // An overlay has a permanent entry for each node, so counting them takes a while.
                let known = before.iter().find(|old| old.family == table.family && old.exempt > 0 && !is_due);
                table.exempt = known.map_or_else(|| neighbours::exempt(client, table.family), |old| Ok(old.exempt))?;
            }
            Ok(tables)
        });
        self.known.neighbour_tables = observed("neighbour tables", tables);
    }

    fn read_traffic(&mut self, query: &HostQuery) -> Observed<Vec<TrafficSample>> {
        let Some(links) = self.known.links.get() else { return self.known.links.map(|_| Vec::new()) };
        let is_uplink = &|link: &Link| is_uplink(&self.known, link, query);
        let query = TrafficQuery { links, is_uplink, wants_pods: query.clues.link_seems_congested };
        observed("links' counters", self.traffic.read(&mut self.client, &self.proc, &query, Instant::now()))
    }
}

fn is_uplink(host: &Host, link: &Link, query: &HostQuery) -> bool {
    link.addresses.iter().any(|address| query.node_addresses.contains(&address.cidr.ip()))
        || host.default_routes.items().iter().any(|route| route.link == Some(link.index))
}

pub fn observed<T>(what: &str, result: io::Result<T>) -> Observed<T> {
    result.map_err(|error| format!("cannot read {what} over netlink: {error}")).into()
}

/// The kernel's part of a [`Host`] when the thread does not answer.
pub fn unknown(reason: &str, route_to: &BTreeSet<IpAddr>) -> Host {
    fn unknown<T>(reason: &str) -> Observed<T> {
        Observed::Unknown(reason.into())
    }
    Host {
        links: unknown(reason),
        default_routes: unknown(reason),
        routes: route_to.iter().map(|&address| (address, unknown(reason))).collect(),
        sysctls: procfs::NODE_SYSCTLS.iter().map(|&name| (name.into(), unknown(reason))).collect(),
        routing: Routing { diversions: unknown(reason), reverse_path_drops: unknown(reason), ..Routing::default() },
        conntrack: unknown(reason),
        neighbour_tables: unknown(reason),
        traffic: unknown(reason),
        ..Host::default()
    }
}
