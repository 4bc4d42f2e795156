//! What nodenet knows. Nothing here touches a socket, a file or a clock, so a saved snapshot replays anywhere.
//!
//! Imports point one way: `prose`, `model`, then `analysis` and `request`, then `diagnose`, then the rest.

pub mod analysis;
pub mod correlate;
pub mod diagnose;
pub mod engine;
pub mod hide;
pub mod impact;
pub mod incidents;
pub mod model;
pub mod prose;
pub mod request;
