//! The agent's way to the API server. It knows nothing of what the objects mean.
//!
//! `connection` keeps one connection, `client` sends requests over it, `mirror` keeps watched objects and `status` says
//! how fresh they are. The `kube` crate only builds the requests.

pub mod addresses;
pub mod backoff;
mod by_name;
mod client;
pub mod connection;
pub mod credentials;
mod dial;
mod error;
pub mod feed;
pub mod mirror;
pub mod outbox;
pub mod query;
pub mod sockets;
mod split;
mod status;
#[cfg(test)]
mod tests;
mod trim;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use by_name::NamedServer;
pub use client::{Client, Login, Options};
pub use error::Error;

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
