//! `--wait`: asking again until the answer is good.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::output;

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);

pub struct Wait {
    limit: Option<Duration>,
    started: Instant,
    last_said: String,
}

impl Wait {
    pub fn new(limit: Option<Duration>) -> Self {
        Self { limit, started: Instant::now(), last_said: String::new() }
    }

    /// The first answer to which there is no `objection`, or the last one before time ran out.
    /// The first asking always runs to its end, so that there is an answer to give.
    pub async fn until<T>(self, ask: impl AsyncFn() -> T, objection: impl Fn(&T) -> Option<String>) -> T {
        let limit = self.limit;
        let (answer, ran_out) = self.at_most(ask, objection).await;
        limit.filter(|_| ran_out).into_iter().for_each(give_up);
        answer
    }

    /// The same, with whether time ran out, which is left for the caller to tell.
    pub async fn at_most<T>(mut self, ask: impl AsyncFn() -> T, objection: impl Fn(&T) -> Option<String>) -> (T, bool) {
        let mut answer = ask().await;
        let mut took = self.started.elapsed();
        while let (Some(limit), Some(objection)) = (self.limit, objection(&answer)) {
            self.say(objection);
            let again = async {
                // Resting as long as the asking took halves the load on a large cluster.
                sleep(took.max(SHORTEST_PAUSE)).await;
                let began = Instant::now();
                (ask().await, began.elapsed())
            };
            let Ok(next) = timeout(limit.saturating_sub(self.started.elapsed()), again).await else {
                return (answer, true);
            };
            (answer, took) = next;
        }
        (answer, false)
    }

    fn say(&mut self, objection: String) {
        if objection != self.last_said {
            output::remark(&format!("waiting: {objection}"));
            self.last_said = objection;
        }
    }
}

pub fn give_up(limit: Duration) {
    output::remark(&format!("gave up after {}", humantime::format_duration(limit)));
}
