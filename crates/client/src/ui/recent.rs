//! An answer that requests share, so that ten tabs cost the cluster no more than one, and none costs it nothing.

use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;

const SHORTEST_LIFE: Duration = Duration::from_secs(3);

pub struct Recent<T>(Mutex<Option<(Instant, Rc<T>)>>);

impl<T> Recent<T> {
    pub fn new() -> Self {
        Self(Mutex::new(None))
    }

    /// An answer is kept for as long as it took to get, which halves the load on a large cluster.
    pub async fn get(&self, ask: impl Future<Output = T>) -> Rc<T> {
        let mut kept = self.0.lock().await;
        if let Some((_, answer)) = kept.as_ref().filter(|(until, _)| Instant::now() < *until) {
            return answer.clone();
        }
        *kept = None;
        let began = Instant::now();
        let answer = Rc::new(ask.await);
        *kept = Some((Instant::now() + began.elapsed().max(SHORTEST_LIFE), answer.clone()));
        answer
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn requests_share_an_answer_until_it_is_old() {
        let (recent, askings) = (Recent::new(), Cell::new(0));
        let ask = async || {
            sleep(Duration::from_secs(10)).await;
            askings.replace(askings.get() + 1)
        };
        assert_eq!(tokio::join!(recent.get(ask()), recent.get(ask())), (Rc::new(0), Rc::new(0)));
        sleep(Duration::from_secs(9)).await;
        assert_eq!(*recent.get(ask()).await, 0);
        sleep(Duration::from_secs(2)).await;
        assert_eq!(*recent.get(ask()).await, 1);
    }
}
