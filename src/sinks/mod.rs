//! A [`Report`](crate::model::Report) as text, metrics, a page and Events, and the server that offers them.

#[cfg(target_os = "linux")]
pub mod condition;
pub mod events;
#[cfg(target_os = "linux")]
pub mod http;
pub mod incidents;
#[cfg(target_os = "linux")]
pub mod metrics;
pub mod page;
mod plain;
pub mod response;
pub mod runbooks;
#[cfg(test)]
pub mod samples;
pub mod style;
pub mod text;

pub use plain::plain;
