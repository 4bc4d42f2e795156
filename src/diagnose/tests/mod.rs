//! The rules against set-ups that the lab cannot make. What it can make is replayed from tests/snapshots.

mod causes;
mod engine;
mod properties;
mod quiet;
pub mod scene;
