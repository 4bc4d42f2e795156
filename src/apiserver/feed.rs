use std::future::pending;

use tokio::sync::watch;
use tokio::task::JoinSet;

/// A value that a task keeps current. Dropping it ends the task, and with it any watch.
pub struct Feed<T> {
    value: watch::Receiver<T>,
    _task: JoinSet<()>,
}

impl<T: Default> Feed<T> {
    pub fn spawn<F: Future<Output = ()> + Send + 'static>(keep: impl FnOnce(watch::Sender<T>) -> F) -> Self {
        let (sender, value) = watch::channel(T::default());
        let mut task = JoinSet::new();
        task.spawn(Box::pin(keep(sender)) as futures_util::future::BoxFuture<()>);
        Self { value, _task: task }
    }

    pub fn get(&self) -> watch::Ref<'_, T> {
        self.value.borrow()
    }

    pub async fn changed(&mut self) {
        changed(&mut self.value).await;
    }
}

/// Waits for a change; for ever, once there can be none.
pub async fn changed<T>(receiver: &mut watch::Receiver<T>) {
    if receiver.changed().await.is_err() {
        pending().await
    }
}

/// Waits for a change in any of `feeds`; for ever, if there is none.
pub async fn any_changed<'a, T: Default + Send + Sync + 'a>(feeds: impl IntoIterator<Item = &'a mut Feed<T>>) {
    let waits: Vec<_> = feeds.into_iter().map(|feed| Box::pin(feed.changed())).collect();
    if waits.is_empty() {
        pending().await
    } else {
        futures_util::future::select_all(waits).await;
    }
}

/// Stores `value` and says whether that changed anything.
pub fn replace<T: PartialEq>(place: &mut T, value: T) -> bool {
    let changed = *place != value;
    if changed {
        *place = value;
    }
    changed
}
