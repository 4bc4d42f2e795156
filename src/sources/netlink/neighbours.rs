//! How full the ARP and NDP tables are. They are shared by every network namespace.

use std::io;

use netlink_packet_core::{NLM_F_DUMP, NLM_F_REQUEST};
use netlink_packet_route::neighbour_table::{NeighbourTableAttribute, NeighbourTableMessage};
use netlink_packet_route::{AddressFamily, RouteNetlinkMessage};

use super::Client;
use crate::model::{Family, NeighbourTable};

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
    Some(NeighbourTable { family, entries: entries?, limit: limit?, table_fulls: table_fulls? })
}
