//! The mesh's probe: a 16-byte header, and over UDP any padding, sent back at the same length.
//!
//! | Bytes | Holds |
//! |---|---|
//! | 0-5 | `nodnet` |
//! | 6 | 0 in a request, 1 in a reply, so that no reply is ever answered |
//! | 7 | in a reply, bit 0: the agent has found a fault on its own node |
//! | 8-15 | a nonce |

use std::net::SocketAddr;
use std::time::Duration;

use nodenet_core::model::{Learnt, Protocol, Reason};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{Outcome, connect, failure, io_failure, within};

pub const HEADER: usize = 16;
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
    let request = request();
    let mut reply = [0; HEADER];
    let length = if protocol == Protocol::Udp {
        let exchange = async {
            let socket = connect::udp(address).await?;
            socket.send(&request).await?;
            socket.recv(&mut reply).await
        };
        within(timeout, Reason::Timeout, async { exchange.await.map_err(io_failure) }).await?
    } else {
        let mut stream = connect::tcp(address, timeout).await?;
        let exchange = async {
            stream.write_all(&request).await?;
            stream.read_exact(&mut reply).await
        };
        // The connection was made, so a reset now is the responder's doing and not the network's.
        within(timeout, Reason::NoReply, async {
            exchange.await.map_err(|_| failure(Reason::NoReply, "connection closed"))
        })
        .await?
    };
    read_reply(&request, &reply[..length])
}
