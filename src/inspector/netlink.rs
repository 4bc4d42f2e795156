//! A blocking netfilter socket, with a deadline on every wait.

use std::io;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use netlink_packet_core::{
    NLM_F_APPEND, NLM_F_CREATE, NLM_F_DUMP, NLM_F_REQUEST, NLMSG_DONE, NLMSG_ERROR, NetlinkBuffer, NetlinkMessage,
};
use netlink_packet_netfilter::nftables::NfTablesMessage;
use netlink_packet_netfilter::none::ControlMessage;
use netlink_packet_netfilter::{NetfilterHeader, NetfilterMessage, NetfilterMessageInner};
use rtnetlink::sys::Socket;
use rtnetlink::sys::protocols::NETLINK_NETFILTER;
use rustix::net::RecvFlags;
use rustix::net::sockopt::{self, Timeout};

pub const INET: u8 = 1;
pub const IPV4: u8 = 2;
pub const NETDEV: u8 = 5;
pub const BRIDGE: u8 = 7;
pub const IPV6: u8 = 10;

const NFNL_SUBSYS_NFTABLES: u16 = 10;
const NFNLGRP_NFTRACE: u32 = 9;
/// The kernel fills at most 32 KiB of a dump at a time.
const DATAGRAM: usize = 64 * 1024;
/// A burst of probes makes thousands of events at once.
const TRACE_QUEUE: usize = 4 * 1024 * 1024;
const REPLY_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Netfilter {
    socket: Socket,
    buffer: Vec<u8>,
}

/// The payload starts with netfilter's own four bytes.
pub struct Message<'a> {
    pub kind: u16,
    pub payload: &'a [u8],
}

pub fn messages(mut datagram: &[u8]) -> impl Iterator<Item = Message<'_>> {
    std::iter::from_fn(move || {
        let buffer = NetlinkBuffer::new_checked(datagram).ok()?;
        let length = buffer.length() as usize;
        let message = Message { kind: buffer.message_type(), payload: buffer.payload() };
        datagram = datagram.get(length.next_multiple_of(4)..).unwrap_or_default();
        Some(message)
    })
}

impl<'a> Message<'a> {
    pub fn attributes(&self) -> &'a [u8] {
        self.payload.get(4..).unwrap_or_default()
    }

    fn refusal(&self) -> io::Result<()> {
        let code = self.payload.first_chunk().map_or(0, |code| i32::from_ne_bytes(*code));
        if [NLMSG_ERROR, NLMSG_DONE].contains(&self.kind) && code < 0 {
            return Err(io::Error::from_raw_os_error(code.saturating_neg()));
        }
        Ok(())
    }
}

fn append(bytes: &mut Vec<u8>, header: NetfilterHeader, inner: impl Into<NetfilterMessageInner>, flags: u16) {
    let mut message = NetlinkMessage::from(NetfilterMessage::new(header, inner));
    message.header.flags = NLM_F_REQUEST | flags;
    message.finalize();
    let start = bytes.len();
    bytes.resize(start + message.buffer_len(), 0);
    message.serialize(&mut bytes[start..]);
}

impl Netfilter {
    pub fn open() -> io::Result<Self> {
        let mut socket = Socket::new(NETLINK_NETFILTER)?;
        socket.bind_auto()?;
        Ok(Self { socket, buffer: Vec::with_capacity(DATAGRAM) })
    }

    pub fn subscribe_to_traces(&self) -> io::Result<()> {
        self.socket.add_membership(NFNLGRP_NFTRACE)?;
        // Forcing is refused inside a user namespace, where the machine's limit has to do.
        sockopt::set_socket_recv_buffer_size_force(&self.socket, TRACE_QUEUE)
            .or_else(|_| sockopt::set_socket_recv_buffer_size(&self.socket, TRACE_QUEUE))?;
        Ok(())
    }

    /// `None` once the deadline has passed and nothing is queued.
    pub fn receive(&mut self, deadline: Instant) -> io::Result<Option<&[u8]>> {
        let left = deadline.saturating_duration_since(Instant::now());
        let flags = if left.is_zero() { RecvFlags::DONTWAIT } else { RecvFlags::empty() };
        sockopt::set_socket_timeout(&self.socket, Timeout::Recv, Some(left.max(Duration::from_millis(1))))?;
        self.buffer.clear();
        match self.socket.recv(&mut self.buffer, flags.bits().cast_signed()) {
            Ok(_) => Ok(Some(&self.buffer)),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => Ok(Some(&[])),
            Err(error) => Err(error),
        }
    }

    /// One transaction: the kernel makes all of these or none.
    pub fn create(&mut self, family: u8, objects: impl IntoIterator<Item = NfTablesMessage>) -> io::Result<()> {
        let batch = || NetfilterHeader::new(0.into(), 0, NFNL_SUBSYS_NFTABLES);
        let mut bytes = Vec::new();
        append(&mut bytes, batch(), ControlMessage::BatchBegin, 0);
        for object in objects {
            append(&mut bytes, NetfilterHeader::new(family.into(), 0, 0), object, NLM_F_CREATE | NLM_F_APPEND);
        }
        append(&mut bytes, batch(), ControlMessage::BatchEnd, 0);
        self.socket.send(&bytes, 0)?;
        // The kernel answers within the call, and only to refuse.
        let mut outcome = Ok(());
        while let Some(datagram) = self.receive(Instant::now())? {
            outcome = outcome.and(messages(datagram).try_for_each(|message| message.refusal()));
        }
        outcome
    }

    /// The attributes of one object.
    pub fn get(&mut self, family: u8, request: NfTablesMessage) -> io::Result<Vec<u8>> {
        self.ask(family, request, 0)?;
        let reply = self.receive(Instant::now() + REPLY_TIMEOUT)?.and_then(|datagram| messages(datagram).next());
        let reply = reply.ok_or(io::ErrorKind::TimedOut)?;
        reply.refusal().map(|()| reply.attributes().to_vec())
    }

    /// Hands over each message as it comes. It has a socket of its own, so that it can be left halfway.
    pub fn dump(
        family: u8,
        request: impl Into<NetfilterMessageInner>,
        mut each: impl FnMut(Message) -> ControlFlow<()>,
    ) -> io::Result<()> {
        let mut socket = Self::open()?;
        socket.ask(family, request, NLM_F_DUMP)?;
        loop {
            for message in messages(socket.receive(Instant::now() + REPLY_TIMEOUT)?.ok_or(io::ErrorKind::TimedOut)?) {
                message.refusal()?;
                if message.kind == NLMSG_DONE || each(message).is_break() {
                    return Ok(());
                }
            }
        }
    }

    fn ask(&self, family: u8, request: impl Into<NetfilterMessageInner>, flags: u16) -> io::Result<()> {
        let mut bytes = Vec::new();
        append(&mut bytes, NetfilterHeader::new(family.into(), 0, 0), request, flags);
        self.socket.send(&bytes, 0).map(drop)
    }
}

/// Says what a refusal means for the user. `needs` is what the kernel must have.
pub fn explained(error: io::Error, needs: &str) -> io::Error {
    use rustix::io::Errno;
    match Errno::from_io_error(&error) {
        Some(Errno::PERM | Errno::ACCESS) => {
            io::Error::other(format!("it lacks CAP_NET_ADMIN, or a security policy withholds it: {error}"))
        }
        Some(Errno::OPNOTSUPP | Errno::INVAL | Errno::NOENT | Errno::PROTONOSUPPORT | Errno::AFNOSUPPORT) => {
            io::Error::other(format!("this kernel lacks {needs}: {error}"))
        }
        _ => error,
    }
}
