//! The command line, the settings, and what runs on a node. This library exists for `main` and the fuzz targets.

#[cfg(target_os = "linux")]
mod agent;
#[cfg(target_os = "linux")]
mod apiserver;
#[cfg(target_os = "linux")]
mod canary;
mod cli;
pub mod config;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
#[cfg(target_os = "linux")]
mod inspector;
#[cfg(target_os = "linux")]
mod logging;
#[cfg(target_os = "linux")]
mod patience;
#[cfg(target_os = "linux")]
mod pod_lookup;
#[cfg(target_os = "linux")]
mod probes;
#[cfg(test)]
mod released;
#[cfg(target_os = "linux")]
mod sinks;
#[cfg(target_os = "linux")]
mod sources;
#[cfg(target_os = "linux")]
mod test_pod;
#[cfg(target_os = "linux")]
mod worker;

pub use cli::main;
