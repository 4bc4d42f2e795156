//! Where the agent's report goes: HTTP, metrics, Events and the Node's condition.

pub mod condition;
pub mod events;
pub mod http;
pub mod metrics;
