//! Reads what lies behind the routes to the probed addresses.

use std::io;
use std::net::IpAddr;

use nodenet_core::model::{Host, Link, Mac, Observed, Route, RouteLookup, Routing, TunnelEntries};

use super::kernel::{HostQuery, observed};
use super::proc_files::ProcFiles;
use super::{diversions, procfs};
use crate::sources::netlink::entries::Neighbour;
use crate::sources::netlink::{Client, entries};

pub fn read(client: &mut Client, proc: &ProcFiles, host: &Host, query: &HostQuery) -> Routing {
    let mut routing = Routing {
        diversions: Observed::NotApplicable("no probe is lost".into()),
        reverse_path_drops: procfs::reverse_path_drops(proc),
        ..Routing::default()
    };
    let pod_bridge = query.pod_bridge.as_deref();
    let link_of = |route: &Route| host.links.items().iter().find(|link| Some(link.index) == route.link);
    let routes = host.routes.iter().filter_map(|(address, lookup)| match lookup.get()? {
        RouteLookup::Found(route) => Some((*address, route, link_of(route)?)),
        _ => None,
    });
    let gateways = host.default_routes.items().iter().filter_map(|route| Some((route.gateway?, link_of(route)?)));
    let on_link = routes.clone().filter(|(_, route, _)| route.gateway.is_none()).map(|(ip, _, link)| (ip, link));
    let is_a_network = |link: &Link| link.vxlan.is_none() && pod_bridge != Some(&link.name);
    for (address, link) in on_link.chain(gateways).filter(|(_, link)| is_a_network(link)) {
        // Before Linux 5.0 no single entry can be asked for, and then none is compared.
        if let Ok(Some(Neighbour { mac, is_static: false })) = entries::neighbour(client, link.index, address) {
            routing.neighbours.insert(address, Mac::of(&mac));
        }
    }
    if !query.clues.probes_are_lost {
        return routing;
    }

    let diversions = diversions::read(client, &query.route_to, &query.clues.canary_addresses, pod_bridge);
    routing.diversions = observed("policy rules and their routes", diversions);
    for (address, route, link) in routes.filter(|(.., link)| link.vxlan.as_ref().is_some_and(|it| !it.external)) {
        let entries = tunnel_entries(client, link.index, route.gateway.unwrap_or(address));
        routing.tunnel_entries.insert(address, observed("a tunnel's entries", entries));
    }
    let receiving = host.links.items().iter().filter(|link| link.carrier && link.kind != "loopback");
    routing.strict_links = procfs::strict_links(proc, receiving.map(|link| link.name.as_str()));
    routing
}

fn tunnel_entries(client: &mut Client, link: u32, next_hop: IpAddr) -> io::Result<TunnelEntries> {
    let mac = entries::neighbour(client, link, next_hop)?.map(|entry| entry.mac);
    Ok(TunnelEntries {
        next_hop,
        remote: mac.as_ref().map_or(Ok(None), |mac| entries::remote(client, link, mac))?,
        mac: mac.as_deref().map(Mac::of),
        floods: entries::remote(client, link, &[0; 6])?.is_some(),
    })
}
