//! What the probe needs to know of single sockets.

use std::net::SocketAddr;

use nodenet_io::sock_diag;

use crate::request::attempt::SocketFacts;
use crate::request::wire::Queue;

pub fn socket((own, far): (SocketAddr, SocketAddr)) -> Option<SocketFacts> {
    let info = sock_diag::tcp_info(own, far)?;
    // What the other side got twice was not lost.
    Some(SocketFacts { resent: info.total_retrans.saturating_sub(info.dsack_dups), round_trip: info.rtt.into() })
}

pub fn accept_queues(port: u16) -> Vec<Queue> {
    let listeners = sock_diag::listeners(port).into_iter();
    listeners.map(|listener| Queue { waiting: listener.recv_queue, limit: listener.send_queue }).collect()
}
