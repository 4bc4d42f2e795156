//! Single neighbour and FDB entries. The tables have some for every other node, so they are never dumped.

use std::io;
use std::net::IpAddr;

use netlink_packet_core::NLM_F_REQUEST;
use netlink_packet_route::neighbour::{
    NeighbourAddress, NeighbourAttribute, NeighbourFlags, NeighbourMessage, NeighbourState,
};
use netlink_packet_route::{AddressFamily, RouteNetlinkMessage};
use rustix::io::Errno;

use super::Client;

pub struct Neighbour {
    pub mac: Vec<u8>,
    /// Somebody wrote it, so no machine need have answered with it.
    pub is_static: bool,
}

/// `None` also while the entry is unresolved.
pub fn neighbour(client: &mut Client, link: u32, address: IpAddr) -> io::Result<Option<Neighbour>> {
    let mut request = NeighbourMessage::default();
    request.header.family = if address.is_ipv4() { AddressFamily::Inet } else { AddressFamily::Inet6 };
    request.header.ifindex = link;
    request.attributes.push(NeighbourAttribute::Destination(address.into()));
    let entry = get(client, request)?;
    let is_static = matches!(entry.header.state, NeighbourState::Permanent | NeighbourState::Noarp);
    Ok(entry.attributes.into_iter().find_map(|attribute| match attribute {
        NeighbourAttribute::LinkLayerAddress(mac) if !mac.is_empty() => Some(Neighbour { mac, is_static }),
        _ => None,
    }))
}

/// Where a VXLAN link sends frames for this hardware address.
pub fn remote(client: &mut Client, link: u32, mac: &[u8]) -> io::Result<Option<IpAddr>> {
    let mut request = NeighbourMessage::default();
    request.header.family = AddressFamily::Bridge;
    request.header.ifindex = link;
    request.header.flags = NeighbourFlags::Own;
    request.attributes.push(NeighbourAttribute::LinkLayerAddress(mac.to_vec()));
    Ok(get(client, request)?.attributes.into_iter().find_map(|attribute| match attribute {
        NeighbourAttribute::Destination(NeighbourAddress::Other(bytes)) => {
            let ipv4 = <[u8; 4]>::try_from(&*bytes).map(IpAddr::from);
            ipv4.or_else(|_| <[u8; 16]>::try_from(&*bytes).map(IpAddr::from)).ok()
        }
        _ => None,
    }))
}

/// No attributes where there is no entry.
fn get(client: &mut Client, request: NeighbourMessage) -> io::Result<NeighbourMessage> {
    let mut found = NeighbourMessage::default();
    let asked = client.send(RouteNetlinkMessage::GetNeighbour(request), NLM_F_REQUEST, |reply| {
        if let RouteNetlinkMessage::NewNeighbour(entry) = reply {
            found = entry;
        }
    });
    match asked {
        Err(error) if Errno::from_io_error(&error) != Some(Errno::NOENT) => Err(error),
        _ => Ok(found),
    }
}
