//! The kernel's links, routes and neighbour tables, and its news of them.

mod client;
pub mod events;
pub mod links;
pub mod neighbours;
pub mod routes;

pub use client::Client;
