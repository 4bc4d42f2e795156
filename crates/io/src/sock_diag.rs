//! Single sockets, as `ss` sees them.

use std::cell::Cell;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;

use netlink_packet_core::{NLM_F_DUMP, NLM_F_REQUEST, NetlinkMessage, NetlinkPayload};
use netlink_packet_sock_diag::SockDiagMessage;
use netlink_packet_sock_diag::constants::{AF_INET, AF_INET6, IPPROTO_TCP};
use netlink_packet_sock_diag::inet::nlas::{Nla, TcpInfo};
use netlink_packet_sock_diag::inet::{
    ExtensionFlags, InetRequest, InetResponse, InetResponseHeader, SocketId, StateFlags,
};
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

/// The kernel's `INET_DIAG_NOCOOKIE`.
const ANY_COOKIE: [u8; 8] = [0xff; 8];

/// `None` once the socket is closed, and where the kernel lacks `tcp_diag`.
pub fn tcp_info(own: SocketAddr, far: SocketAddr) -> Option<TcpInfo> {
    let socket_id = SocketId {
        source_port: own.port(),
        destination_port: far.port(),
        source_address: own.ip(),
        destination_address: far.ip(),
        interface_id: 0,
        cookie: ANY_COOKIE,
    };
    thread_local! {
        /// Opening one costs more than the question. It is put back only once its answer is read.
        static KEPT: Cell<Option<OwnedFd>> = const { Cell::new(None) };
    }
    let socket = KEPT.take().or_else(open)?;
    let mut found = ask(&socket, socket_id, StateFlags::all(), 0)?;
    KEPT.set(Some(socket));
    let found = found.pop()?;
    // In place of a connection that is gone, the kernel may give a listener.
    (found.header.socket_id.destination_port == far.port()).then_some(())?;
    found.nlas.into_iter().find_map(|nla| if let Nla::TcpInfo(info) = nla { Some(info) } else { None })
}

pub fn listeners(port: u16) -> Vec<InetResponseHeader> {
    let listeners = [SocketId::new_v4(), SocketId::new_v6()]
        .into_iter()
        .flat_map(|any| ask(&open()?, SocketId { source_port: port, ..any }, StateFlags::LISTEN, NLM_F_DUMP))
        .flatten();
    listeners.map(|found| found.header).collect()
}

fn open() -> Option<OwnedFd> {
    net::socket_with(AddressFamily::NETLINK, SocketType::DGRAM, SocketFlags::CLOEXEC, Some(netlink::SOCK_DIAG)).ok()
}

/// The kernel has answered by the time that the request is sent, so nothing waits. A long list is cut short.
fn ask(socket: &OwnedFd, socket_id: SocketId, states: StateFlags, flags: u16) -> Option<Vec<InetResponse>> {
    let family = if socket_id.source_address.is_ipv4() { AF_INET } else { AF_INET6 };
    let request = InetRequest { family, protocol: IPPROTO_TCP, extensions: ExtensionFlags::INFO, states, socket_id };
    let mut message = NetlinkMessage::from(SockDiagMessage::InetRequest(request));
    message.header.flags = NLM_F_REQUEST | flags;
    message.finalize();
    let mut bytes = vec![0; message.buffer_len()];
    message.serialize(&mut bytes);
    net::send(socket, &bytes, SendFlags::DONTWAIT).ok()?;
    bytes.resize(if flags & NLM_F_DUMP == 0 { 1024 } else { 32 * 1024 }, 0);
    let (length, _) = net::recv(socket, &mut bytes[..], RecvFlags::DONTWAIT).ok()?;
    let (mut rest, mut found) = (bytes.get(..length)?, Vec::new());
    while let Ok(NetlinkMessage { header, payload, .. }) = NetlinkMessage::deserialize(rest)
        && let NetlinkPayload::InnerMessage(SockDiagMessage::InetResponse(response)) = payload
    {
        found.push(*response);
        rest = rest.get((header.length as usize).next_multiple_of(4)..).unwrap_or_default();
    }
    Some(found)
}
