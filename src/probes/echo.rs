//! The mesh's probe: a 16-byte header, and over UDP any padding, sent back at the same length.
//!
//! | Bytes | Holds |
//! |---|---|
//! | 0-5 | `nodnet` |
//! | 6 | 0 in a request, 1 in a reply, so that no reply is ever answered |
//! | 7 | in a reply, bit 0: the agent has found a fault on its own node |
//! | 8-15 | a nonce |
//! | 16-19 | over UDP, where the request has room: 0, and in the reply the microseconds for which the responder held it |
//!
//! The packet has no version. A responder that sends the padding back as it came thereby says that it held nothing.

use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use nodenet_core::model::{Learnt, Protocol, Reason};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::Instant;

use super::exchange::{Answer, Exchange};
use super::{Outcome, connect, failure, io_failure, stopwatch};
use crate::patience;

pub const HEADER: usize = 16;
const WITH_HELD_TIME: usize = HEADER + 4;
const MAGIC: &[u8; 6] = b"nodnet";
const KIND: usize = 6;
const FLAGS: usize = 7;
const NONCE: usize = 8;
const REQUEST: u8 = 0;
const REPLY: u8 = 1;
const AT_FAULT: u8 = 1;

pub fn request() -> [u8; HEADER] {
    let mut packet = [0; HEADER];
    packet[..KIND].copy_from_slice(MAGIC);
    fastrand::fill(&mut packet[NONCE..]);
    packet
}

/// Turns a request into its reply, in place. False, with nothing changed, for anything else.
pub fn answer(packet: &mut [u8], at_fault: bool) -> bool {
    let is_request = packet.len() >= HEADER && packet.starts_with(MAGIC) && packet[KIND] == REQUEST;
    if is_request {
        packet[KIND] = REPLY;
        packet[FLAGS] = if at_fault { AT_FAULT } else { 0 };
    }
    is_request
}

/// Says in a reply how long ago its request came.
pub fn note_held(reply: &mut [u8], held: Duration) {
    if let Some(field) = reply.get_mut(HEADER..WITH_HELD_TIME) {
        field.copy_from_slice(&u32::try_from(held.as_micros()).unwrap_or(u32::MAX).to_be_bytes());
    }
}

fn held(reply: &[u8]) -> Duration {
    let field = reply.get(HEADER..).and_then(<[u8]>::first_chunk);
    Duration::from_micros(field.map_or(0, |field| u32::from_be_bytes(*field)).into())
}

pub fn read_reply(request: &[u8; HEADER], packet: &[u8]) -> Outcome {
    if packet.len() >= HEADER
        && packet.starts_with(MAGIC)
        && packet[KIND] == REPLY
        && packet[NONCE..HEADER] == request[NONCE..]
    {
        Ok((packet[FLAGS] & AT_FAULT != 0).then_some(Learnt::PeerAtFault))
    } else {
        Err(failure(Reason::Malformed, "something other than nodenet has the port"))
    }
}

pub async fn ask(address: SocketAddr, protocol: Protocol, timeout: Duration) -> Outcome {
    if protocol == Protocol::Udp {
        over_udp(address, timeout).await
    } else {
        Box::pin(over_tcp(address, timeout)).await
    }
}

async fn over_udp(address: SocketAddr, timeout: Duration) -> Outcome {
    let (request, mut packet) = (request(), [0; WITH_HELD_TIME]);
    packet[..HEADER].copy_from_slice(&request);
    let mut exchange = Exchange::send(address, &[packet]).await.map_err(io_failure)?;
    exchange.let_answers_gather().await;
    let reply =
        stopwatch::answer(exchange.sent(), timeout, failure(Reason::Timeout, ""), pin!(exchange.receive())).await?;
    let Answer { bytes, took } = reply.map_err(io_failure)?;
    stopwatch::note(exchange.sent(), took.saturating_sub(held(&bytes)));
    read_reply(&request, &bytes)
}

/// Its time is the handshake's alone, which the peer's kernel makes without the responder.
async fn over_tcp(address: SocketAddr, timeout: Duration) -> Outcome {
    let (request, mut reply) = (request(), [0; HEADER]);
    let mut stream = connect::tcp(address, timeout).await?;
    // The connection was made, so a reset now is the responder's doing and not the network's.
    let closed = |_| failure(Reason::NoReply, "connection closed");
    stream.write_all(&request).await.map_err(closed)?;
    let read = patience::by(Instant::now() + timeout, stream.read_exact(&mut reply)).await;
    read.ok_or_else(|| failure(Reason::NoReply, ""))?.map_err(closed)?;
    read_reply(&request, &reply)
}
