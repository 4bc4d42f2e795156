//! Noticing that the socket's folder was deleted on the node.
//!
//! A container keeps the deleted folder, in which no socket can be made or found. Only a new container mounts the new one.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

const LOOK_EVERY: Duration = Duration::from_secs(10);

/// Resolves once `folder` is a mount of a deleted folder. Never, if it began as one: starting again would not help.
pub async fn deleted(folder: &Path) {
    let is_deleted = || std::fs::metadata(folder).is_ok_and(|metadata| metadata.nlink() == 0);
    if is_deleted() {
        return std::future::pending().await;
    }
    while !is_deleted() {
        tokio::time::sleep(LOOK_EVERY).await;
    }
}
