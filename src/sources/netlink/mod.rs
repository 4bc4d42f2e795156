//! The kernel's links, queues, routes and neighbour tables, and its news of them.

mod client;
pub mod entries;
pub mod events;
pub mod links;
mod names;
pub mod neighbours;
pub mod queues;
pub mod routes;
pub mod rules;
pub mod statistics;

pub use client::Client;
