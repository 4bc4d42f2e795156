//! The two calls into the kernel and the C library that no well-kept crate offers safely.
#![cfg(target_os = "linux")]

pub mod ethtool;
pub mod heap;
