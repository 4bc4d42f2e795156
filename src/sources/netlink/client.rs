//! rtnetlink requests, made on a worker thread because the kernel may wait for its network lock.
//!
//! The kernel answers within the system call, so there is nothing to wait for and no runtime is needed.

use std::cell::Cell;
use std::io;
use std::pin::pin;
use std::task::{Context, Poll};

use futures_util::{FutureExt, Stream, StreamExt, TryStreamExt, stream};
use netlink_packet_core::{NetlinkMessage, NetlinkPayload};
use netlink_packet_route::RouteNetlinkMessage;
use rtnetlink::Handle;
use rtnetlink::proto::Connection;
use rtnetlink::sys::{AsyncSocket, Socket, SocketAddr};

/// A reply takes three turns; after this many, it is lost.
const MOST_IDLE_TURNS: u32 = 32;

#[derive(Default)]
pub struct Client {
    open: Option<(Connection<RouteNetlinkMessage, PacedSocket>, Handle)>,
}

impl Client {
    /// Hands each reply to `each` as it arrives. The kernel's refusal keeps its error number.
    pub fn ask<T, Replies: Stream<Item = Result<T, rtnetlink::Error>>>(
        &mut self,
        request: impl FnOnce(Handle) -> Replies,
        mut each: impl FnMut(T),
    ) -> io::Result<()> {
        // It is put back only after a whole exchange, so no reply is ever left for the next one.
        let (mut connection, handle) = match self.open.take() {
            Some(open) => open,
            None => rtnetlink::new_connection_with_socket().map(|(connection, handle, _)| (connection, handle))?,
        };
        let mut replies = pin!(request(handle.clone()));
        let mut idle_turns = 0;
        let outcome = loop {
            match replies.next().now_or_never() {
                Some(Some(Ok(reply))) => {
                    idle_turns = 0;
                    each(reply);
                }
                Some(Some(Err(rtnetlink::Error::NetlinkError(refusal)))) => break Err(refusal.to_io()),
                Some(Some(Err(error))) => return Err(io::Error::other(error.to_string())),
                Some(None) => break Ok(()),
                None => {
                    idle_turns += 1;
                    if (&mut connection).now_or_never().is_some() || idle_turns > MOST_IDLE_TURNS {
                        return Err(io::Error::other("the kernel's reply was lost or could not be decoded"));
                    }
                }
            }
        };
        self.open = Some((connection, handle));
        outcome
    }

    /// For the requests that rtnetlink has no builder for.
    pub fn send(
        &mut self,
        request: RouteNetlinkMessage,
        flags: u16,
        mut each: impl FnMut(RouteNetlinkMessage),
    ) -> io::Result<()> {
        let mut request = NetlinkMessage::from(request);
        request.header.flags = flags;
        self.ask(
            |mut handle| {
                let replies = handle.request(request).map(|replies| {
                    replies.map(|reply| match reply.payload {
                        NetlinkPayload::Error(refusal) => Err(rtnetlink::Error::NetlinkError(refusal)),
                        payload => Ok(payload),
                    })
                });
                stream::iter([replies]).try_flatten()
            },
            |payload| {
                if let NetlinkPayload::InnerMessage(reply) = payload {
                    each(reply);
                }
            },
        )
    }
}

/// Gives one datagram a turn. rtnetlink otherwise decodes a whole dump into a queue, megabytes on a full node.
struct PacedSocket {
    socket: Socket,
    just_read: Cell<bool>,
}

impl PacedSocket {
    fn paced<T>(&self, read: impl FnOnce(&Socket) -> io::Result<T>) -> Poll<io::Result<T>> {
        if self.just_read.take() {
            return Poll::Pending;
        }
        match read(&self.socket) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Poll::Pending,
            result => {
                self.just_read.set(true);
                Poll::Ready(result)
            }
        }
    }
}

impl AsyncSocket for PacedSocket {
    fn socket_ref(&self) -> &Socket {
        &self.socket
    }

    fn socket_mut(&mut self) -> &mut Socket {
        &mut self.socket
    }

    fn new(protocol: isize) -> io::Result<Self> {
        let socket = Socket::new(protocol)?;
        socket.set_non_blocking(true)?;
        Ok(Self { socket, just_read: Cell::new(false) })
    }

    fn poll_send(&self, _: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Poll::Ready(self.socket.send(bytes, 0))
    }

    fn poll_send_to(&self, _: &mut Context, bytes: &[u8], to: &SocketAddr) -> Poll<io::Result<usize>> {
        Poll::Ready(self.socket.send_to(bytes, to, 0))
    }

    fn poll_recv<B: bytes::BufMut>(&self, _: &mut Context, buffer: &mut B) -> Poll<io::Result<()>> {
        self.paced(|socket| socket.recv(buffer, 0).map(drop))
    }

    fn poll_recv_from<B: bytes::BufMut>(&self, _: &mut Context, buffer: &mut B) -> Poll<io::Result<SocketAddr>> {
        self.paced(|socket| {
            let mut datagram = Vec::with_capacity(buffer.chunk_mut().len());
            let (_, from) = socket.recv_from(&mut datagram, 0)?;
            super::names::make_utf8(&mut datagram);
            buffer.put_slice(&datagram);
            Ok(from)
        })
    }

    fn poll_recv_from_full(&self, _: &mut Context) -> Poll<io::Result<(Vec<u8>, SocketAddr)>> {
        self.paced(Socket::recv_from_full)
    }
}
