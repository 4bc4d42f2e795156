//! The ARP and NDP tables: how full they are, which every network namespace shares, and who is behind a link.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::IpAddr;

use netlink_packet_core::{NLM_F_DUMP, NLM_F_REQUEST};
use netlink_packet_route::neighbour::{
    NeighbourAddress, NeighbourAttribute, NeighbourFlags, NeighbourMessage, NeighbourState,
};
use netlink_packet_route::neighbour_table::{NeighbourTableAttribute, NeighbourTableMessage};
use netlink_packet_route::{AddressFamily, RouteNetlinkMessage};
use nodenet_core::model::{Family, NeighbourTable};

use super::Client;

pub fn dump(client: &mut Client) -> io::Result<Vec<NeighbourTable>> {
    let request = RouteNetlinkMessage::GetNeighbourTable(NeighbourTableMessage::default());
    let mut tables = Vec::new();
    client.send(request, NLM_F_REQUEST | NLM_F_DUMP, |reply| {
        if let RouteNetlinkMessage::NewNeighbourTable(message) = reply {
            tables.extend(decode(&message));
        }
    })?;
    if tables.is_empty() { Err(io::Error::other("the kernel described none")) } else { Ok(tables) }
}

/// The entries of this network namespace that the kernel neither collects nor counts against its limit.
pub fn exempt(client: &mut Client, family: Family) -> io::Result<u64> {
    let family = if family == Family::Ipv4 { AddressFamily::Inet } else { AddressFamily::Inet6 };
    let mut count = 0;
    each_entry(client, family, |NeighbourMessage { header, .. }| {
        count +=
            u64::from(header.state == NeighbourState::Permanent || header.flags.contains(NeighbourFlags::ExtLearned));
    })?;
    Ok(count)
}

/// The addresses that were seen behind these links, whether each is routed or a bridge's port.
pub fn behind(client: &mut Client, links: &BTreeSet<u32>) -> io::Result<BTreeMap<u32, Vec<IpAddr>>> {
    // A pod has one of each in each family. One that forges more gets no more room.
    const MOST: usize = 4;
    let mac = |entry: &NeighbourMessage| {
        entry.attributes.iter().find_map(|attribute| match attribute {
            NeighbourAttribute::LinkLayerAddress(mac) => Some(mac.clone()),
            _ => None,
        })
    };
    let mut ports = BTreeMap::new();
    each_entry(client, AddressFamily::Bridge, |entry| {
        let is_learnt = entry.header.state != NeighbourState::Permanent;
        if is_learnt && links.contains(&entry.header.ifindex) && ports.len() < links.len() * MOST {
            ports.extend(mac(&entry).map(|mac| (mac, entry.header.ifindex)));
        }
    })?;
    let mut found: BTreeMap<u32, Vec<IpAddr>> = BTreeMap::new();
    each_entry(client, AddressFamily::Unspec, |entry| {
        let address = entry.attributes.iter().find_map(|attribute| match attribute {
            NeighbourAttribute::Destination(NeighbourAddress::Inet(ip)) => Some(IpAddr::from(*ip)),
            NeighbourAttribute::Destination(NeighbourAddress::Inet6(ip)) if !ip.is_unicast_link_local() => {
                Some(IpAddr::from(*ip))
            }
            _ => None,
        });
        let link = mac(&entry).and_then(|mac| ports.get(&mac).copied()).unwrap_or(entry.header.ifindex);
        if links.contains(&link) && entry.header.state != NeighbourState::Noarp {
            let addresses = found.entry(link).or_default();
            addresses.extend(address.filter(|_| addresses.len() < MOST));
        }
    })?;
    Ok(found)
}

fn each_entry(client: &mut Client, family: AddressFamily, mut each: impl FnMut(NeighbourMessage)) -> io::Result<()> {
    let mut request = NeighbourMessage::default();
    request.header.family = family;
    client.send(RouteNetlinkMessage::GetNeighbour(request), NLM_F_REQUEST | NLM_F_DUMP, |reply| {
        if let RouteNetlinkMessage::NewNeighbour(entry) = reply {
            each(entry);
        }
    })
}

/// `None` for the messages that hold one link's parameters.
fn decode(message: &NeighbourTableMessage) -> Option<NeighbourTable> {
    let family = match message.header.family {
        AddressFamily::Inet => Family::Ipv4,
        AddressFamily::Inet6 => Family::Ipv6,
        _ => return None,
    };
    let (mut entries, mut limit, mut table_fulls) = (None, None, None);
    for attribute in &message.attributes {
        match attribute {
            NeighbourTableAttribute::Config(config) => entries = Some(config.entries.into()),
            NeighbourTableAttribute::Threshold3(threshold) => limit = Some((*threshold).into()),
            NeighbourTableAttribute::Stats(stats) => table_fulls = Some(stats.table_fulls),
            _ => {}
        }
    }
    Some(NeighbourTable { family, entries: entries?, exempt: 0, limit: limit?, table_fulls: table_fulls? })
}

#[cfg(test)]
mod tests {
    use nix::sched::{CloneFlags, unshare};
    use nodenet_testkit::Command;

    use super::*;

    #[test]
    #[ignore = "needs root; `make test` runs it"]
    fn in_a_namespace_only_entries_that_are_never_collected_are_exempt() {
        unshare(CloneFlags::CLONE_NEWNET).unwrap();
        let script = "ip link add name near up type veth peer name far
            add() { ip neigh add $1 lladdr 02:00:00:00:00:01 dev near $2; }
            add 192.0.2.1 'nud permanent'; add 192.0.2.2 'nud stale extern_learn'; add 192.0.2.3 'nud stale'
            add 2001:db8::1 'nud permanent'";
        assert!(Command::new("sh").args(["-ec", script]).status().unwrap().success());
        let client = &mut Client::default();
        assert_eq!(Family::ALL.map(|family| exempt(client, family).unwrap()), [2, 1]);
    }
}
