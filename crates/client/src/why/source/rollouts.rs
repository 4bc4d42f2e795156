//! The workloads in the files whose pods do not exist yet, and the pods that those would replace.

use std::collections::BTreeSet;

use futures_util::{StreamExt, stream};
use nodenet_k8s::kind::{DAEMON_SET, DEPLOYMENT, Kind, POD, STATEFUL_SET, WORKLOADS};
use nodenet_k8s::{Meta, Pod, Reference, Workload};
use serde::Deserialize;
use serde_json::Value;

use super::apply::{apply, is_same};
use super::cluster::Cluster;
use super::manifests::{Manifests, Written};

const AT_ONCE: usize = 16;

pub struct Rollout {
    pub kind: &'static Kind,
    pub namespace: String,
    pub name: String,
    /// Over a cluster, the workload as it is and as it would be. Otherwise the files have it.
    change: Option<Box<Change>>,
}

struct Change {
    before: Workload,
    after: Workload,
    refusal: Option<&'static str>,
}

fn workloads(manifests: &Manifests) -> impl Iterator<Item = (&'static Kind, Written<'_>)> {
    WORKLOADS.into_iter().flat_map(|kind| manifests.all(kind, None).map(move |written| (kind, written)))
}

/// Those whose pods are not among the files.
pub fn in_files(manifests: &Manifests) -> Vec<Rollout> {
    let mut have_pods = BTreeSet::new();
    for pod in manifests.all(POD, None).filter_map(|pod| pod.decode::<Pod>().ok()).filter(|pod| !pod.is_finished()) {
        // An owner in between, such as a ReplicaSet, has the workload's name and a suffix.
        let owners = pod.metadata.owner_references.iter().map(|owner| owner.name.as_str());
        for name in owners.flat_map(|name| [name, name.rsplit_once('-').map_or(name, |(stem, _)| stem)]) {
            for kind in WORKLOADS {
                let Some(written) = manifests.get(kind, Some(pod.namespace()), name) else { continue };
                let key = (kind.name, written.namespace, written.name);
                if !have_pods.contains(&key) && written.decode::<Workload>().is_ok_and(|it| it.owns(kind, &pod)) {
                    have_pods.insert(key);
                }
            }
        }
    }
    let is_owned = |Meta { namespace, owner_references, .. }: Meta| {
        let is_here = |kind: &Kind, owner: &Reference| {
            kind.name == owner.kind && manifests.get(kind, Some(&namespace), &owner.name).is_some()
        };
        owner_references.iter().any(|owner| WORKLOADS.iter().any(|kind| is_here(kind, owner)))
    };
    workloads(manifests)
        .filter(|(kind, it)| {
            !have_pods.contains(&(kind.name, it.namespace, it.name)) && !it.metadata().is_ok_and(is_owned)
        })
        .map(|(kind, written)| Rollout::of(kind, written, None))
        .collect()
}

/// Those that are new, get another template, or are scaled from or to zero. One that cannot be read counts as new.
pub async fn over(cluster: Cluster<'_>) -> Vec<Rollout> {
    let each = workloads(cluster.with).map(async |(kind, written)| {
        let live: Option<Value> = cluster.get_live(kind, Some(written.namespace), written.name).await.ok().flatten();
        let applied = apply(kind, live.as_ref(), written.json());
        let before = Workload::deserialize(live.as_ref().unwrap_or(&applied)).ok()?;
        let after = Workload::deserialize(&applied).ok()?;
        let keeps = |live: &Value, key| is_same(&live["spec"][key], &applied["spec"][key]);
        let keeps_pods = live.as_ref().is_some_and(|live| keeps(live, "template") && keeps(live, "jobTemplate"))
            && before.is_scaled_to_zero() == after.is_scaled_to_zero();
        let is_immutable = [DEPLOYMENT, STATEFUL_SET, DAEMON_SET].contains(&kind);
        let refusal = match () {
            () if is_immutable && before.selector() != after.selector() => Some("a selector cannot be changed"),
            () if !after.stand_ins(kind).iter().all(|pod| after.selector().matches(&pod.metadata.labels)) => {
                Some("its selector misses its template's labels").filter(|_| is_immutable)
            }
            () => None,
        };
        let change = Change { before, after, refusal };
        (!keeps_pods || refusal.is_some()).then(|| Rollout::of(kind, written, Some(change)))
    });
    stream::iter(each).buffered(AT_ONCE).collect::<Vec<_>>().await.into_iter().flatten().collect()
}

impl Rollout {
    fn of(kind: &'static Kind, written: Written, change: Option<Change>) -> Self {
        Self { kind, namespace: written.namespace.into(), name: written.name.into(), change: change.map(Box::new) }
    }

    pub fn replaces(&self, pod: &Pod) -> bool {
        self.change.as_ref().is_some_and(|change| change.before.owns(self.kind, pod))
    }

    /// Why the API server would not take the change.
    pub fn refusal(&self) -> Option<&'static str> {
        self.change.as_ref()?.refusal
    }

    pub fn stand_ins(&self, manifests: &Manifests) -> Vec<Pod> {
        let Some(change) = &self.change else {
            let written = manifests.get(self.kind, Some(&self.namespace), &self.name);
            let workload: Workload = written.and_then(|written| written.decode().ok()).unwrap_or_default();
            let mut pods = workload.stand_ins(self.kind);
            let stopped = pods.iter_mut().filter(|_| workload.is_scaled_to_zero());
            stopped.for_each(|pod| pod.status.phase = "scaled to zero".into());
            return pods;
        };
        let mut pods = if change.after.is_scaled_to_zero() { Vec::new() } else { change.after.stand_ins(self.kind) };
        pods.iter_mut().for_each(|pod| pod.metadata.unapplied = true);
        pods
    }
}
