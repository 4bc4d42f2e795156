//! Route lookups. The table has entries for every other node, so it is never dumped.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnetwork::IpNetwork;
use netlink_packet_route::AddressFamily;
use netlink_packet_route::route::{
    RouteAddress, RouteAttribute, RouteFlags, RouteMessage, RouteProtocol, RouteType, RouteVia,
};
use nodenet_core::model::{Route, RouteLookup};
use rustix::io::Errno;

use super::Client;

/// Addresses that are unlikely to have a route of their own. They are only looked up; nothing is sent.
const FAR_AWAY: [[IpAddr; 3]; 2] = [
    [
        IpAddr::V4(Ipv4Addr::new(203, 0, 113, 254)),
        IpAddr::V4(Ipv4Addr::new(192, 88, 99, 254)),
        IpAddr::V4(Ipv4Addr::new(100, 127, 255, 254)),
    ],
    [
        IpAddr::V6(Ipv6Addr::new(0x3fff, 0xfff, 0, 0, 0, 0, 0, 1)),
        IpAddr::V6(Ipv6Addr::new(0x2001, 0xdb8, 0xffff, 0xffff, 0, 0, 0, 1)),
        IpAddr::V6(Ipv6Addr::new(0x4000, 0, 0, 0, 0, 0, 0, 1)),
    ],
];

pub fn defaults(client: &mut Client) -> io::Result<Vec<Route>> {
    let mut routes = Vec::new();
    for family in FAR_AWAY {
        for address in family {
            if let RouteLookup::Found(route) = look_up(client, address)?
                && route.destination.prefix() == 0
            {
                routes.push(route);
                break;
            }
        }
    }
    Ok(routes)
}

pub fn look_up(client: &mut Client, address: IpAddr) -> io::Result<RouteLookup> {
    let mut request = RouteMessage::default();
    let (family, length, destination) = match address {
        IpAddr::V4(address) => (AddressFamily::Inet, 32, RouteAddress::Inet(address)),
        IpAddr::V6(address) => (AddressFamily::Inet6, 128, RouteAddress::Inet6(address)),
    };
    request.header.address_family = family;
    request.header.destination_prefix_length = length;
    request.header.flags = RouteFlags::FibMatch;
    request.attributes.push(RouteAttribute::Destination(destination));

    let mut answer = None;
    let kind = match client.ask(|handle| handle.route().get(request).execute(), |reply| answer = Some(reply)) {
        Ok(()) => answer.as_ref().map_or(RouteType::Unspec, |reply| reply.header.kind),
        // The kernel reports a route that discards as the error that a sender would get.
        Err(error) => match Errno::from_io_error(&error) {
            Some(Errno::NETUNREACH | Errno::OPNOTSUPP | Errno::AFNOSUPPORT) => RouteType::Throw,
            Some(Errno::HOSTUNREACH) => RouteType::Unreachable,
            Some(Errno::INVAL) => RouteType::BlackHole,
            Some(Errno::ACCESS) => RouteType::Prohibit,
            _ => return Err(error),
        },
    };
    Ok(match kind {
        RouteType::Local => RouteLookup::Local,
        RouteType::Throw => RouteLookup::Unusable(RouteLookup::NO_ROUTE.into()),
        RouteType::Unreachable => RouteLookup::Unusable("an unreachable route".into()),
        RouteType::BlackHole => RouteLookup::Unusable("a blackhole route".into()),
        RouteType::Prohibit => RouteLookup::Unusable("a prohibit route".into()),
        _ => RouteLookup::Found(answer.as_ref().and_then(decode).ok_or(io::ErrorKind::InvalidData)?),
    })
}

/// Of several next hops, the first.
pub fn decode(message: &RouteMessage) -> Option<Route> {
    let mut destination = match message.header.address_family {
        AddressFamily::Inet => Ipv4Addr::UNSPECIFIED.into(),
        AddressFamily::Inet6 => Ipv6Addr::UNSPECIFIED.into(),
        _ => return None,
    };
    let (mut gateway, mut link) = (gateway_in(&message.attributes), None);
    for attribute in &message.attributes {
        match attribute {
            RouteAttribute::Destination(address) => destination = ip(address)?,
            RouteAttribute::Oif(index) => link = Some(*index),
            RouteAttribute::MultiPath(hops) => {
                if let Some(hop) = hops.first() {
                    (gateway, link) = (gateway_in(&hop.attributes), Some(hop.interface_index));
                }
            }
            _ => {}
        }
    }
    Some(Route {
        destination: IpNetwork::new(destination, message.header.destination_prefix_length).ok()?,
        gateway,
        link,
        learnt: matches!(message.header.protocol, RouteProtocol::Bird | RouteProtocol::Bgp | RouteProtocol::Zebra),
    })
}

fn gateway_in(attributes: &[RouteAttribute]) -> Option<IpAddr> {
    attributes.iter().find_map(|attribute| match attribute {
        RouteAttribute::Gateway(address) => ip(address),
        RouteAttribute::Via(RouteVia::Inet(address)) => Some((*address).into()),
        RouteAttribute::Via(RouteVia::Inet6(address)) => Some((*address).into()),
        _ => None,
    })
}

fn ip(address: &RouteAddress) -> Option<IpAddr> {
    match address {
        RouteAddress::Inet(address) => Some((*address).into()),
        RouteAddress::Inet6(address) => Some((*address).into()),
        _ => None,
    }
}
