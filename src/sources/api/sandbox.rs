//! Finds out why pods here get no sandbox. Only an Event says so, and Events are too many to watch.

use std::collections::BTreeMap;
use std::time::Duration;

use nodenet_core::model::{Phase, SandboxFailure};
use nodenet_k8s::kind::EVENT;
use nodenet_k8s::{Event, PodFacts, clip};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::context::Context;
use crate::apiserver::Error;
use crate::apiserver::backoff::{about, slowing, spread};
use crate::apiserver::feed::{changed, replace};
use crate::apiserver::query::{Query, split_name};

const MAX_PODS: usize = 3;
/// Fewer than all, so that one tenant's pods cannot keep the others' from being looked into.
const MAX_PODS_OF_A_NAMESPACE: usize = 2;
const MAX_EVENTS: u32 = 25;
/// Twice what so many of the kubelet's Events weigh.
const MOST_BYTES: usize = 100 << 10;
/// Most pods have a sandbox by then.
const FIRST_LOOK: Duration = Duration::from_secs(3);
const SLOWEST_LOOK: Duration = Duration::from_secs(60);

/// Pods without a sandbox: `namespace/name` by uid.
type Waiting = BTreeMap<String, String>;

pub fn note_waiting<'a>(waiting: &watch::Sender<Waiting>, pods: impl Iterator<Item = &'a PodFacts>) {
    let stuck = pods.filter(|PodFacts { pod, has_sandbox, .. }| {
        pod.phase == Phase::Pending && !has_sandbox && !pod.host_network && !pod.terminating
    });
    let stuck = stuck.map(|facts| (facts.uid.clone(), facts.pod.name.to_string())).collect();
    waiting.send_if_modified(|waiting| replace(waiting, stuck));
}

struct EventLookup {
    uid: String,
    pod: String,
    looks: u32,
    due: Instant,
    failure: Option<SandboxFailure>,
}

pub async fn follow(context: &Context, mut waiting: watch::Receiver<Waiting>) {
    let mut lookups = Vec::new();
    loop {
        choose(&mut lookups, &waiting.borrow_and_update());
        let failures = lookups.iter().filter_map(|lookup| lookup.failure.clone()).collect();
        context.set(|cluster| &mut cluster.sandbox_failures, failures);

        let Some(lookup) = lookups.iter_mut().min_by_key(|lookup| lookup.due) else {
            changed(&mut waiting).await;
            continue;
        };
        tokio::select! {
            () = changed(&mut waiting) => continue,
            () = sleep_until(lookup.due) => {}
        }
        if let Ok(failure) = latest_failure(context, &lookup.pod, &lookup.uid).await {
            lookup.failure = failure;
        }
        lookup.looks += 1;
        // Events have no cache in the API server, so each look is a read of etcd.
        let pause = slowing(lookup.looks, FIRST_LOOK, SLOWEST_LOOK).max(about(spread(context.client.nodes(), 25)));
        lookup.due = Instant::now() + pause;
    }
}

/// Drops the pods that no longer wait, and fills their places.
fn choose(lookups: &mut Vec<EventLookup>, waiting: &Waiting) {
    lookups.retain(|lookup| waiting.contains_key(&lookup.uid));
    let mut others: Vec<_> = waiting.iter().filter(|(uid, _)| lookups.iter().all(|known| known.uid != **uid)).collect();
    fastrand::shuffle(&mut others);
    // A pod that waits for something else, such as a volume, must not keep its place from others for ever.
    if !others.is_empty() {
        lookups.retain(|lookup| lookup.failure.is_some() || lookup.looks < 5);
    }
    for (uid, pod) in others {
        let neighbours =
            |pod: &str| lookups.iter().filter(|known| split_name(&known.pod).0 == split_name(pod).0).count();
        let second_of_its_namespace = lookups.iter().rposition(|known| neighbours(&known.pod) > 1);
        match (neighbours(pod), second_of_its_namespace) {
            (MAX_PODS_OF_A_NAMESPACE.., _) => continue,
            _ if lookups.len() < MAX_PODS => {}
            // A tenant's forged failures never end, and it takes two other namespaces to show the node at fault.
            (0, Some(index)) => drop(lookups.remove(index)),
            _ => continue,
        }
        let due = Instant::now() + about(FIRST_LOOK);
        lookups.push(EventLookup { uid: uid.clone(), pod: pod.clone(), looks: 0, due, failure: None });
    }
}

async fn latest_failure(context: &Context, pod: &str, uid: &str) -> Result<Option<SandboxFailure>, Error> {
    let selector = format!("involvedObject.uid={uid},reason=FailedCreatePodSandBox");
    let query = Query::new(EVENT, split_name(pod).0).fields(selector).limit(MAX_EVENTS).at_most_bytes(MOST_BYTES);
    let (mut latest, mut count) = (None::<Event>, 0_u32);
    let mut tally = |object: &[u8]| {
        let event: Event = serde_json::from_slice(object)?;
        // Each message names another sandbox, so repeats are mostly Events of their own.
        count = count.saturating_add(event.count.max(1));
        if latest.as_ref().is_none_or(|latest| latest.last_timestamp <= event.last_timestamp) {
            latest = Some(event);
        }
        Ok(())
    };
    context.client.list(&query, &mut tally).await?;
    Ok(latest.map(|event| SandboxFailure { pod: pod.into(), message: clip(&event.message).into(), count }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_namespace_leaves_a_place_for_the_others() {
        let mut waiting: Waiting = (0..100).map(|n| (n.to_string(), format!("team/{n}"))).collect();
        let mut lookups = Vec::new();
        choose(&mut lookups, &waiting);
        waiting.insert("late".into(), "nodenet/canary".into());
        choose(&mut lookups, &waiting);
        let namespaces: Vec<_> = lookups.iter().map(|lookup| split_name(&lookup.pod).0).collect();
        assert_eq!(namespaces, ["team", "team", "nodenet"]);
        waiting.insert("later".into(), "shop/web".into());
        choose(&mut lookups, &waiting);
        let namespaces: Vec<_> = lookups.iter().map(|lookup| split_name(&lookup.pod).0).collect();
        assert_eq!(namespaces, ["team", "nodenet", "shop"]);
    }
}
