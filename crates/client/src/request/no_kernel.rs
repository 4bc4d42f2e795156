//! Outside Linux the kernel is not asked, and the clock alone tells of a stall.

use std::net::SocketAddr;

use super::attempt::SocketFacts;
use crate::request::wire::{Counters, Queue, Silence};

pub fn socket(_ends: (SocketAddr, SocketAddr)) -> Option<SocketFacts> {
    None
}

pub fn accept_queues(_port: u16) -> Vec<Queue> {
    Vec::new()
}

pub fn counters() -> Option<Counters> {
    None
}

pub async fn test_link() -> Option<Silence> {
    None
}
