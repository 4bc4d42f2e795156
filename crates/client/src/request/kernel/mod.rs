//! What Linux tells any process of its own network, without a capability.

mod counters;
mod link;
mod sockets;

pub use self::counters::counters;
pub use self::link::test_link;
pub use self::sockets::{accept_queues, socket};

/// A file below `/proc`, or nothing. These never wait for a disk.
fn read(path: &str) -> String {
    std::fs::read_to_string(format!("/proc/{path}")).unwrap_or_default()
}
