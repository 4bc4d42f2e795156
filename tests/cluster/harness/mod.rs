//! Runs tests against the lab of tests/lab, one cluster at a time.

mod agent;
mod command;
mod lab;
mod poll;
mod runner;
mod server;
pub mod shape;
pub mod tenant;

pub use agent::{Finding, Report, Rule};
pub use command::output;
pub use lab::Lab;
pub use poll::{PATIENCE, eventually, throughout};
pub use runner::{Test, run};
pub use server::serving;
pub use shape::Shape;
