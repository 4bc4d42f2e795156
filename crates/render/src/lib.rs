//! A [`Report`](nodenet_core::model::Report) as text and as a page, for the agent and the client alike.

pub mod incidents;
pub mod page;
mod plain;
pub mod response;
pub mod style;
pub mod text;

pub use plain::plain;
