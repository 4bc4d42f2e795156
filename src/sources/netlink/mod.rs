//! The kernel's links, routes and neighbour tables, and its news of them.

mod client;
pub mod entries;
pub mod events;
pub mod links;
mod names;
pub mod neighbours;
pub mod routes;
pub mod rules;

pub use client::Client;
