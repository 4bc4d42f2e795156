//! Delivers Events, at a rate that neither one node nor all of them together can turn into a flood.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use nodenet_core::model::Severity;
use nodenet_k8s::kind::EVENT;
use serde_json::Value;
use tokio::sync::Notify;
use tokio::time::sleep;

use super::backoff::{Backoff, Budget, spread, up_to};
use super::client::Client;
use super::error::Error;
use super::lock;
use super::query::Query;

const MAX_QUEUED: usize = 32;
/// An API server that is starting denies everything for a moment.
const MAX_REFUSALS: u32 = 5;
/// An earlier try got through.
const CONFLICT: u16 = 409;
const BURST: f64 = 20.0;
const PER_MINUTE: f64 = 1.0;
/// When every node has Events to write, each waits half the spread on average, so together they write 20 a second.
const FLEET_PER_SECOND: u32 = 10;
/// Assumed where the mesh is off, which leaves the cluster's size unknown.
const ASSUMED_NODES: usize = 500;

#[derive(Default)]
pub struct Outbox {
    /// Each with its finding's severity.
    queue: Mutex<VecDeque<(Severity, Value)>>,
    filled: Notify,
}

impl Outbox {
    /// When full, it drops the oldest of the least grave, because the newest say how things stand.
    pub fn push(&self, severity: Severity, event: Value) {
        let mut queue = lock(&self.queue);
        queue.push_back((severity, event));
        if queue.len() > MAX_QUEUED {
            let oldest_warning = queue.iter().position(|(severity, _)| *severity == Severity::Warning);
            queue.remove(oldest_warning.unwrap_or(0));
        }
        self.filled.notify_one();
    }

    /// Each Event has its own time, so a critical one may overtake.
    fn pop(&self) -> Option<Value> {
        let mut queue = lock(&self.queue);
        let oldest_critical = queue.iter().position(|(severity, _)| *severity == Severity::Critical);
        queue.remove(oldest_critical.unwrap_or(0)).map(|(_, event)| event)
    }

    /// The next Event, once this node's rate and the whole cluster's allow it.
    async fn next(&self, budget: &mut Budget, nodes: impl Fn() -> usize) -> Value {
        loop {
            if lock(&self.queue).is_empty() {
                self.filled.notified().await;
                continue;
            }
            budget.available().await;
            let nodes = if nodes() == 0 { ASSUMED_NODES } else { nodes() };
            sleep(up_to(spread(nodes, FLEET_PER_SECOND))).await;
            if let Some(event) = self.pop() {
                budget.spend(1);
                return event;
            }
        }
    }
}

fn node_budget() -> Budget {
    Budget::new(PER_MINUTE / 60.0, BURST - 1.0)
}

pub async fn deliver(client: Arc<Client>, outbox: Arc<Outbox>) {
    // The API takes Events about a Node only here and in kube-system.
    let query = Query::new(EVENT, "default");
    let mut budget = node_budget();
    loop {
        let event = outbox.next(&mut budget, || client.nodes()).await.to_string();
        let mut backoff = Backoff::default();
        let mut refusals = 0;
        while let Err(error) = client.create(&query, event.clone().into_bytes()).await {
            refusals += u32::from(!error.is_passing() || matches!(error, Error::Status(400..500)));
            if refusals == MAX_REFUSALS
                || matches!(error, Error::NotFound | Error::Unsupported | Error::Status(CONFLICT))
            {
                break;
            }
            client.pause_after(&error, &mut backoff).await;
            sleep(up_to(spread(client.nodes(), FLEET_PER_SECOND))).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;
    use serde_json::json;
    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_flapping_node_writes_a_burst_and_then_one_a_minute() {
        let (outbox, mut budget, started) = (Outbox::default(), node_budget(), Instant::now());
        (0..100).for_each(|number| outbox.push(Severity::Warning, json!(number)));
        let mut written = Vec::new();
        for _ in 0..MAX_QUEUED {
            written.push((outbox.next(&mut budget, || 1).await, started.elapsed().as_secs()));
        }
        assert_eq!(written[0].0, json!(68), "the oldest are dropped");
        assert!(written[19].1 < 3, "{written:?}");
        assert_eq!(written[31], (json!(99), 12 * 60));
    }

    #[test]
    fn a_critical_event_is_neither_dropped_nor_held_up_by_warnings() {
        let outbox = Outbox::default();
        for number in 0..100 {
            outbox.push(if number % 90 == 0 { Severity::Critical } else { Severity::Warning }, json!(number));
        }
        assert_eq!([outbox.pop(), outbox.pop()], [Some(json!(0)), Some(json!(90))]);
    }

    #[tokio::test(start_paused = true)]
    async fn five_thousand_nodes_failing_at_once_are_no_flood() {
        fastrand::seed(1);
        let started = Instant::now();
        let node = || async {
            let outbox = Outbox::default();
            outbox.push(Severity::Critical, Value::Null);
            outbox.next(&mut node_budget(), || 5000).await;
            started.elapsed().as_secs() as usize
        };
        let mut per_second = [0; 501];
        for second in join_all((0..5000).map(|_| node())).await {
            per_second[second] += 1;
        }
        assert!(per_second.iter().all(|&count| count <= 25), "{per_second:?}");
    }
}
