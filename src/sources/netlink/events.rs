//! The kernel's news. It is only a hint to look again, so losing some in an overrun is harmless.

use std::io;

use netlink_packet_core::{NetlinkBuffer, NetlinkMessage, NetlinkPayload};
use netlink_packet_route::route::{RouteHeader, RouteType};
use netlink_packet_route::{AddressFamily, RouteNetlinkMessage};
use nodenet_core::model::{Address, Link, Route};
use rtnetlink::MulticastGroup;
use rtnetlink::sys::protocols::NETLINK_ROUTE;
use rtnetlink::sys::{AsyncSocket, AsyncSocketExt, SocketAddr, TokioSocket};
use rustix::io::Errno;

use super::{links, routes};

/// A link's message is under 2 KiB; a longer one is cut short and counts as lost.
const LARGEST_DATAGRAM: usize = 16 * 1024;
/// The most that is read in one go, so that a storm cannot keep the runtime from its other work.
const BATCH: usize = 256;
/// netlink-packet-route does not decode these.
const RTM_NEWNETCONF: u16 = 80;
const RTM_DELNETCONF: u16 = 81;

#[derive(Debug)]
pub enum Event {
    /// Without addresses and ports.
    Link {
        link: Link,
        present: bool,
    },
    BridgePort,
    Address {
        link: u32,
        address: Address,
        present: bool,
    },
    Route {
        route: Route,
        kind: RouteType,
        present: bool,
    },
    Rule,
    /// A sysctl such as forwarding changed; `None` stands for all links.
    Netconf {
        link: Option<u32>,
    },
    Lost,
}

/// Reads the socket directly: rtnetlink's connection would queue a storm without bound.
pub struct Subscription {
    socket: TokioSocket,
    datagram: Vec<u8>,
}

impl Subscription {
    pub fn open() -> io::Result<Self> {
        use MulticastGroup::*;
        let mut socket = TokioSocket::new(NETLINK_ROUTE)?;
        socket.socket_mut().bind(&SocketAddr::new(0, 0))?;
        for group in [Link, Ipv4Ifaddr, Ipv6Ifaddr, Ipv4Route, Ipv6Route, Ipv4Rule, Ipv6Rule, Ipv4Netconf, Ipv6Netconf]
        {
            socket.socket_ref().add_membership(group as u32)?;
        }
        Ok(Self { socket, datagram: Vec::with_capacity(LARGEST_DATAGRAM) })
    }

    /// Waits for one datagram. Cancel-safe.
    pub async fn next(&mut self, mut each: impl FnMut(Event)) -> io::Result<()> {
        self.datagram.clear();
        let received = self.socket.recv(&mut self.datagram).await;
        self.hand_over(received, &mut each)
    }

    /// Hands over what has arrived, and says whether that was all.
    pub fn drain(&mut self, mut each: impl FnMut(Event)) -> io::Result<bool> {
        for _ in 0..BATCH {
            self.datagram.clear();
            match self.socket.socket_ref().recv(&mut self.datagram, 0) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(true),
                received => self.hand_over(received.map(drop), &mut each)?,
            }
        }
        Ok(false)
    }

    fn hand_over(&mut self, received: io::Result<()>, each: &mut impl FnMut(Event)) -> io::Result<()> {
        super::names::make_utf8(&mut self.datagram);
        match received {
            Ok(()) => decode_datagram(&self.datagram, each),
            Err(error) if Errno::from_io_error(&error) == Some(Errno::NOBUFS) => each(Event::Lost),
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

fn decode_datagram(mut datagram: &[u8], each: &mut impl FnMut(Event)) {
    while !datagram.is_empty() {
        let Ok(message) = NetlinkBuffer::new_checked(datagram) else { return each(Event::Lost) };
        let event = match message.message_type() {
            RTM_NEWNETCONF => Some(decode_netconf(message.payload())),
            RTM_DELNETCONF => None,
            _ => match NetlinkMessage::deserialize(datagram).map(|message| message.payload) {
                Ok(NetlinkPayload::InnerMessage(message)) => decode(message),
                _ => Some(Event::Lost),
            },
        };
        event.into_iter().for_each(&mut *each);
        datagram = datagram.get((message.length() as usize).next_multiple_of(4).max(4)..).unwrap_or_default();
    }
}

/// After a family byte, its padding and an attribute header comes the link's index, negative for `all` and `default`.
fn decode_netconf(payload: &[u8]) -> Event {
    let index = payload.get(8..).and_then(<[u8]>::first_chunk).map(|bytes| i32::from_ne_bytes(*bytes));
    Event::Netconf { link: index.and_then(|index| index.try_into().ok()) }
}

fn decode(message: RouteNetlinkMessage) -> Option<Event> {
    use RouteNetlinkMessage::*;
    const LOCAL_TABLE: u8 = 255;
    let present = matches!(message, NewLink(_) | NewAddress(_) | NewRoute(_));
    Some(match message {
        NewLink(message) | DelLink(message) if message.header.interface_family == AddressFamily::Bridge => {
            Event::BridgePort
        }
        NewLink(message) | DelLink(message) => Event::Link { link: links::decode_link(message).link, present },
        NewAddress(message) | DelAddress(message) => {
            Event::Address { link: message.header.index, address: links::decode_address(&message)?, present }
        }
        NewRoute(message) | DelRoute(message) => match message.header {
            // These follow addresses, which have their own events.
            RouteHeader { table: LOCAL_TABLE, .. } => return None,
            RouteHeader { kind, .. } => Event::Route { route: routes::decode(&message)?, kind, present },
        },
        NewRule(_) | DelRule(_) => Event::Rule,
        _ => return None,
    })
}
