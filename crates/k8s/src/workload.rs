//! Anything that makes pods from a template.

use nodenet_core::analysis::selector::Selector;
use serde::Deserialize;
use serde_json::Value;

use crate::kind::{CRON_JOB, JOB, Kind, STATEFUL_SET};
use crate::{Meta, Pod, Reference};

/// A StatefulSet's pods each have a name and labels of their own.
const MOST_STAND_INS: u32 = 64;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Workload {
    pub metadata: Meta,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a workload's spec")]
struct Spec {
    replicas: Option<u32>,
    /// Plain labels in the older kinds.
    selector: Value,
    service_name: Option<String>,
    template: Pod,
    job_template: Option<Box<Workload>>,
}

impl Workload {
    fn template(&self) -> &Pod {
        self.spec.job_template.as_ref().map_or(&self.spec.template, |job| &job.spec.template)
    }

    pub fn is_scaled_to_zero(&self) -> bool {
        self.spec.replicas == Some(0)
    }

    pub fn selector(&self) -> Selector {
        let selector = Selector::deserialize(&self.spec.selector).ok().filter(|selector| !selector.is_empty());
        let plain = || Deserialize::deserialize(&self.spec.selector).ok().map(Selector::of);
        selector.or_else(plain).unwrap_or_else(|| Selector::of(self.template().metadata.labels.clone()))
    }

    /// Selectors may overlap, so the owner counts too. One in between, such as a ReplicaSet, has our name and a suffix.
    pub fn owns(&self, kind: &Kind, pod: &Pod) -> bool {
        let is_ours = |owner: &Reference| match owner.name.rsplit_once('-') {
            _ if owner.kind == kind.name => owner.name == self.metadata.name,
            Some((stem, _)) => stem == self.metadata.name && (owner.kind == JOB.name) == (kind == CRON_JOB),
            None => false,
        };
        pod.namespace() == self.metadata.namespace
            && self.selector().matches(&pod.metadata.labels)
            && pod.metadata.owner_references.iter().any(is_ours)
    }

    /// The pods that it would make.
    pub fn stand_ins(&self, kind: &Kind) -> Vec<Pod> {
        let name = &self.metadata.name;
        let mut pod = Pod { stand_in: true, ..self.template().clone() };
        pod.metadata.name = format!("{}/{name}", kind.short);
        pod.metadata.namespace.clone_from(&self.metadata.namespace);
        if kind == JOB {
            pod.metadata
                .labels
                .extend(["job-name", "batch.kubernetes.io/job-name"].map(|key| (key.into(), name.clone())));
        }
        if kind != STATEFUL_SET {
            return vec![pod];
        }
        let numbered = |index: u32| {
            let mut pod = pod.clone();
            pod.metadata.name = format!("{name}-{index}");
            pod.metadata.labels.insert("statefulset.kubernetes.io/pod-name".into(), pod.metadata.name.clone());
            pod.metadata.labels.insert("apps.kubernetes.io/pod-index".into(), index.to_string());
            pod.spec.hostname = Some(pod.metadata.name.clone());
            pod.spec.subdomain.clone_from(&self.spec.service_name);
            pod
        };
        (0..self.spec.replicas.unwrap_or(1).clamp(1, MOST_STAND_INS)).map(numbered).collect()
    }
}
