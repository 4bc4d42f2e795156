//! Noticing that the socket's folder was deleted on the node.
//!
//! A container keeps the deleted folder, in which no socket can be made or found. Only a new container mounts the new one.

use std::future::{pending, poll_fn};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::task::Poll;
use std::time::{Duration, Instant};

const SHORTEST_GAP: Duration = Duration::from_secs(4);

/// Resolves once `folder` is a mount of a deleted folder. Never, if it began as one: starting again would not help.
///
/// It sets no timer, and looks when its task is awake anyway: at each round, and at each try to connect.
pub async fn deleted(folder: &Path) {
    let is_deleted = || std::fs::metadata(folder).is_ok_and(|metadata| metadata.nlink() == 0);
    if is_deleted() {
        return pending().await;
    }
    let mut looked = Instant::now();
    poll_fn(|_| {
        if looked.elapsed() < SHORTEST_GAP {
            return Poll::Pending;
        }
        looked = Instant::now();
        if is_deleted() { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}
