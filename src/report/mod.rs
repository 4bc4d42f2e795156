//! A [`Report`](crate::model::Report) as text, as metrics and as a page.

pub mod metrics;
pub mod page;
mod plain;
#[cfg(test)]
pub mod samples;
pub mod style;
pub mod text;

pub use plain::plain;
