//! Everything that the agent reads: the kernel, the node's files and the API server.

pub mod api;
