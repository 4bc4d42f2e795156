//! Sorts the kernel's events into those worth a round at once, those that only age the cache, and the rest.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use netlink_packet_route::route::RouteType;
use nodenet_core::model::{Address, Change, Host, Link, Route, Setting, TimelineKind};

use super::kernel::Stale;
use crate::sources::netlink::events::Event;
use crate::sources::netlink::links::{is_single_address, looks_like_pod_end};

/// One fault makes a handful; the rest of a storm says nothing more.
const MOST_NOTES: usize = 8;
/// Links, or addresses on one, that are remembered between two reads.
const MOST_KEPT: usize = 1024;
/// Its addresses come and go with Services.
const IPVS_LINK: &str = "kube-ipvs0";

#[derive(Default)]
pub struct Changes {
    pub stale: Stale,
    /// The links of the last read, kept current so that an event is told only if it changes something.
    links: BTreeMap<u32, Link>,
    probed: BTreeSet<IpAddr>,
    /// `Some` when a round is due.
    notes: Option<Vec<Change>>,
}

impl Changes {
    pub fn start_from(&mut self, host: &Host, probed: &BTreeSet<IpAddr>) {
        self.links = host.links.items().iter().map(|link| (link.index, link.clone())).collect();
        self.probed.clone_from(probed);
        self.stale = Stale::default();
    }

    pub fn take(&mut self) -> Option<Vec<Change>> {
        self.notes.take()
    }

    pub fn note(&mut self, event: Event) {
        match event {
            Event::Link { link, present } => self.link(link, present),
            Event::Address { link, address, present } => self.address(link, address, present),
            Event::Route { route, kind, present } => self.route(&route, kind, present),
            Event::BridgePort => self.stale.links = true,
            // Some CNIs add a rule for each pod, so this waits for the next round.
            Event::Rule => self.stale.routes = true,
            Event::Netconf { link: Some(index) } if !self.links.contains_key(&index) => {}
            Event::Netconf { .. } => _ = self.notes.get_or_insert_default(),
            Event::Lost => {
                self.stale = Stale::ALL;
                self.notes.get_or_insert_default();
            }
        }
    }

    fn tell(&mut self, kind: TimelineKind, about: Setting, text: String) {
        let notes = self.notes.get_or_insert_default();
        if notes.len() < MOST_NOTES && notes.last().is_none_or(|last| last.text != text) {
            notes.push(Change { kind, about: Some(about), text });
        }
    }

    fn link(&mut self, link: Link, present: bool) {
        // The kernel drops a link's IPv4 routes without an event for them.
        self.stale = Stale::ALL;
        let has_room = self.links.len() < MOST_KEPT;
        let change = match self.links.get_mut(&link.index) {
            Some(_) if !present => {
                self.links.remove(&link.index);
                "removed".to_owned()
            }
            Some(known) => {
                let change = difference(known, &link);
                *known = Link { addresses: std::mem::take(&mut known.addresses), ..link.clone() };
                let Some(change) = change else { return };
                change
            }
            None if present && !looks_like_pod_end(&link) && has_room => {
                self.links.insert(link.index, link.clone());
                "added".to_owned()
            }
            None => return,
        };
        self.tell(TimelineKind::Link, Setting::Link(link.name.clone()), format!("link {} {change}", link.name));
    }

    fn address(&mut self, index: u32, address: Address, present: bool) {
        let Some(link) = self.links.get_mut(&index).filter(|link| link.name != IPVS_LINK) else {
            self.stale = Stale::ALL;
            return;
        };
        // Each router advertisement repeats the addresses that it renews.
        if present && link.addresses.contains(&address) {
            return;
        }
        self.stale = Stale::ALL;
        let change = match (present, address.duplicate) {
            (_, true) => "failed duplicate detection on",
            (true, _) => "added to",
            (false, _) => "removed from",
        };
        let text = format!("address {} {change} {}", address.cidr, link.name);
        let about = Setting::Address(address.cidr);
        link.addresses.retain(|known| known.cidr != address.cidr);
        if present && link.addresses.len() < MOST_KEPT {
            link.addresses.push(address);
        }
        self.tell(TimelineKind::Address, about, text);
    }

    fn route(&mut self, route: &Route, kind: RouteType, present: bool) {
        let Route { destination, gateway, link, .. } = *route;
        // In a large cluster, routes to nodes that are not probed change all the time.
        if destination.prefix() > 0 && !self.probed.iter().any(|&address| destination.contains(address)) {
            return;
        }
        self.stale.routes = true;
        let link = link.and_then(|index| self.links.get(&index));
        let (kind, way) = match (kind, gateway, link) {
            (RouteType::BlackHole, ..) => ("blackhole ", String::new()),
            (RouteType::Unreachable, ..) => ("unreachable ", String::new()),
            (RouteType::Prohibit, ..) => ("prohibit ", String::new()),
            (_, Some(gateway), _) => ("", format!(" via {gateway}")),
            (_, None, Some(link)) => ("", format!(" dev {}", link.name)),
            // A local pod's own route.
            (_, None, None) if is_single_address(destination) => return,
            (_, None, None) => ("", String::new()),
        };
        let change = if present { "added" } else { "removed" };
        self.tell(TimelineKind::Route, Setting::Route(destination), format!("{kind}route {destination}{way} {change}"));
    }
}

fn difference(old: &Link, new: &Link) -> Option<String> {
    Some(if old.up != new.up {
        if new.up { "set up" } else { "set down" }.into()
    } else if old.carrier != new.carrier {
        if new.carrier { "gained its carrier" } else { "lost its carrier" }.into()
    } else if old.mtu != new.mtu {
        format!("changed its MTU from {} to {}", old.mtu, new.mtu)
    } else if old.name != new.name {
        format!("renamed from {}", old.name)
    } else {
        return None;
    })
}
