//! How full the ARP and NDP tables are. They are shared by every network namespace.

use std::io;

use netlink_packet_core::{NLM_F_DUMP, NLM_F_REQUEST};
use netlink_packet_route::neighbour::{NeighbourFlags, NeighbourMessage, NeighbourState};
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
    let mut request = NeighbourMessage::default();
    request.header.family = if family == Family::Ipv4 { AddressFamily::Inet } else { AddressFamily::Inet6 };
    let mut count = 0;
    client.send(RouteNetlinkMessage::GetNeighbour(request), NLM_F_REQUEST | NLM_F_DUMP, |reply| {
        if let RouteNetlinkMessage::NewNeighbour(NeighbourMessage { header, .. }) = reply {
            count += u64::from(
                header.state == NeighbourState::Permanent || header.flags.contains(NeighbourFlags::ExtLearned),
            );
        }
    })?;
    Ok(count)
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
