//! What one client is told to send.

use std::net::SocketAddr;

use super::wire::Order;
use crate::why::flow::{Context, Flow};
use crate::why::report::{Record, State};

pub const MOST_BACKENDS: usize = 32;

/// A client's legs by index: those to try, and those beyond the limit. Any that something is read against come first.
pub fn legs_of(flow: &Flow, record: &Record, client: usize) -> (Vec<usize>, Vec<usize>) {
    let troubles = || record.steps.iter().filter(|step| matches!(step.state, State::Failed | State::Unknown));
    let mut legs: Vec<usize> = (0..flow.legs.len()).filter(|leg| flow.legs[*leg].client == client).collect();
    legs.sort_by_cached_key(|leg| !troubles().any(|step| step.concerns.legs.contains(leg)));
    let left_out = legs.split_off(legs.len().min(MOST_BACKENDS));
    (legs, left_out)
}

/// For the client with this index in the flow.
pub async fn of(context: &Context<'_>, client: usize) -> Order {
    let flow = &context.flow;
    let legs = legs_of(flow, &context.record, client).0.into_iter().map(|leg| &flow.legs[leg]);
    // A backend's other address shows whether it listens in one family only.
    let backends = legs
        .filter(|leg| !flow.idle && leg.address.is_some())
        .flat_map(|leg| leg.address.iter().chain(&leg.to.addresses).map(|address| SocketAddr::new(*address, leg.port)));
    let usable = |socket: &SocketAddr| flow.clients[client].address_towards(Some(socket.ip())).is_some();
    Order {
        name: flow.lookup.as_ref().map(|lookup| lookup.name.clone()),
        port: flow.port,
        transport: flow.transport,
        addresses: flow.fronts.iter().copied().chain(backends.filter(usable)).collect(),
    }
}
