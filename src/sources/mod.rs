//! Everything that the agent reads: the kernel, the node's files and the API server.

pub mod api;
pub mod cni;
mod file_watch;
mod files;
pub mod host;
pub mod kubelet;
mod netlink;
pub mod own_pod;
pub mod resolv_conf;
