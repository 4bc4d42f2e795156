//! Where objects come from: a cluster, manifests, or manifests laid over a cluster.

mod apply;
mod checks;
mod cluster;
mod documents;
mod doubts;
mod files;
mod intake;
mod kustomize;
mod manifests;
mod normal_form;
mod rollouts;
mod unpack;
mod yaml;

use std::path::PathBuf;

use nodenet_core::analysis::selector::Selector;
use nodenet_k8s::kind::{API_GROUP, Kind, NAMESPACE, POD};
use nodenet_k8s::{ApiGroup, Meta, Named, Pod, Resource, Workload};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use self::cluster::Cluster;
pub use self::doubts::PolicyFlaw;
pub use self::manifests::Manifests;
use self::rollouts::Rollout;
use crate::api::{self, Api};
pub use crate::api::{Read, Unread};

/// The default one has no objects.
#[derive(Default)]
pub struct Source {
    api: Option<Api>,
    pub manifests: Manifests,
    rollouts: Vec<Rollout>,
}

#[derive(Default)]
pub struct Query<'a> {
    namespace: Option<&'a str>,
    labels: Selector,
    /// Only spares the API server's work: manifests ignore it, so the caller filters too.
    field: Option<String>,
}

impl<'a> Query<'a> {
    pub fn everywhere() -> Self {
        Self::default()
    }

    pub fn within(namespace: &'a str) -> Self {
        Self { namespace: Some(namespace), ..Self::default() }
    }

    pub fn labels(self, labels: Selector) -> Self {
        Self { labels, ..self }
    }

    pub fn label(self, key: &str, value: &str) -> Self {
        self.labels(Selector::of([(key.into(), value.into())].into()))
    }

    pub fn field(self, path: &str, value: impl std::fmt::Display) -> Self {
        Self { field: Some(format!("{path}={value}")), ..self }
    }

    fn for_api(&self) -> api::Query<'a> {
        let labels = (!self.labels.is_empty()).then(|| self.labels.to_string());
        api::Query { namespace: self.namespace, labels, field: self.field.clone() }
    }
}

impl Source {
    /// Objects without a namespace go into `namespace`.
    pub fn files(paths: &[PathBuf], namespace: Option<&str>) -> Result<Self, String> {
        let manifests = intake::read(paths, namespace, "default")?;
        Ok(Self { api: None, rollouts: rollouts::in_files(&manifests), manifests })
    }

    /// As it would be after `kubectl apply` of the files in `with`, if there are any.
    pub async fn cluster(api: Api, with: &[PathBuf], namespace: Option<&str>) -> Result<Self, String> {
        let usual = api.default_namespace();
        let manifests = if with.is_empty() { Manifests::default() } else { intake::read(with, namespace, usual)? };
        let rollouts = rollouts::over(Cluster { api: &api, with: &manifests }).await;
        Ok(Self { api: Some(api), manifests, rollouts })
    }

    pub fn api(&self) -> Option<&Api> {
        self.api.as_ref()
    }

    pub fn is_live(&self) -> bool {
        self.api.is_some()
    }

    fn live(&self) -> Option<Cluster<'_>> {
        self.api().map(|api| Cluster { api, with: &self.manifests })
    }

    /// The namespace is ignored for a kind that has none.
    pub async fn get<T: Resource>(&self, namespace: &str, name: &str) -> Read<Option<T>> {
        self.get_as(T::KIND, namespace, name).await
    }

    /// The same for a type that reads several kinds.
    pub async fn get_as<T: DeserializeOwned>(&self, kind: &Kind, namespace: &str, name: &str) -> Read<Option<T>> {
        let namespace = kind.namespaced.then_some(namespace);
        match self.live() {
            Some(cluster) => cluster.get(kind, namespace, name).await,
            None => self.manifests.get(kind, namespace, name).map(|written| written.decode()).transpose(),
        }
    }

    pub async fn list<T: Resource>(&self, query: Query<'_>) -> Read<Vec<T>> {
        self.list_as(T::KIND, query).await
    }

    pub async fn list_as<T: DeserializeOwned>(&self, kind: &Kind, query: Query<'_>) -> Read<Vec<T>> {
        match self.live() {
            Some(cluster) => cluster.list(kind, &query).await,
            None => self.manifests.list(kind, &query),
        }
    }

    pub async fn metadata(&self, kind: &Kind, query: Query<'_>) -> Read<Vec<Meta>> {
        match self.live() {
            Some(cluster) => cluster.metadata(kind, &query).await,
            None => Ok(self.manifests.list::<Named>(kind, &query)?.into_iter().map(|it| it.metadata).collect()),
        }
    }

    /// Nothing of the object itself leaves the API server, so it may be a Secret.
    pub async fn has(&self, kind: &Kind, namespace: &str, name: &str) -> Read<bool> {
        let is_written = self.manifests.get(kind, Some(namespace), name).is_some();
        match self.live() {
            Some(cluster) if !is_written => cluster.has(kind, namespace, name).await,
            _ => Ok(is_written),
        }
    }

    fn rollouts_in<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a Rollout> {
        self.rollouts.iter().filter(move |rollout| rollout.namespace == namespace)
    }

    fn stand_ins<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = Pod> {
        self.rollouts_in(namespace).flat_map(|rollout| rollout.stand_ins(&self.manifests))
    }

    /// With those that the files' workloads would make, and without those that they would replace.
    pub async fn pods(&self, namespace: &str, labels: Selector) -> Read<Vec<Pod>> {
        let mut pods: Vec<Pod> = self.list(Query::within(namespace).labels(labels.clone())).await?;
        pods.retain(|pod| !self.rollouts_in(namespace).any(|rollout| rollout.replaces(pod)));
        pods.extend(self.stand_ins(namespace).filter(|pod| labels.matches(&pod.metadata.labels)));
        Ok(pods)
    }

    /// The pod of this name, or the one that would take its place.
    pub async fn pod(&self, namespace: &str, name: &str) -> Read<Option<Pod>> {
        let namesake = || self.stand_ins(namespace).find(|pod| pod.name() == name);
        let Some(pod) = self.get::<Pod>(namespace, name).await? else { return Ok(namesake()) };
        let rollout = self.rollouts_in(namespace).find(|rollout| rollout.replaces(&pod));
        let successor = rollout.and_then(|rollout| namesake().or_else(|| rollout.stand_ins(&self.manifests).pop()));
        Ok(successor.or(Some(pod)))
    }

    /// Those that have not finished. Never empty: a workload without pods gives those that it would make.
    pub async fn pods_of(&self, kind: &Kind, workload: &Workload) -> Read<Vec<Pod>> {
        let Meta { namespace, name, .. } = &workload.metadata;
        let mut pods = match self.rollouts_in(namespace).find(|it| it.kind == kind && it.name == *name) {
            Some(rollout) if self.is_live() => rollout.stand_ins(&self.manifests),
            _ => self.list(Query::within(namespace).labels(workload.selector())).await?,
        };
        pods.retain(|pod| pod.stand_in || (workload.owns(kind, pod) && !pod.is_finished()));
        Ok(if pods.is_empty() { workload.stand_ins(kind) } else { pods })
    }

    /// It stands for a workload that has no pods in the cluster, and that no file would give any.
    pub fn is_absent(&self, pod: &Pod) -> bool {
        self.is_live() && pod.stand_in && !pod.metadata.unapplied
    }

    /// Whether the files would add, replace or relabel pods in this namespace, and so outdate its EndpointSlices.
    pub fn changes_pods_in(&self, namespace: &str) -> bool {
        self.rollouts_in(namespace).next().is_some() || self.manifests.all(POD, Some(namespace)).next().is_some()
    }

    /// What the API server would say against the files' workloads.
    pub fn refusals(&self) -> impl Iterator<Item = String> {
        self.rollouts.iter().filter_map(|it| Some(format!("{}/{}: {}", it.kind.short, it.name, it.refusal()?)))
    }

    pub async fn has_namespace(&self, name: &str) -> Read<bool> {
        let is_written = self.manifests.namespaces.contains(name);
        Ok(is_written || self.get_as::<Named>(NAMESPACE, "", name).await?.is_some())
    }

    /// For a suggestion, so what cannot be read is left out.
    pub async fn names(&self, kind: &Kind, namespace: &str) -> Vec<String> {
        if kind == NAMESPACE && !self.is_live() {
            return self.manifests.namespaces.iter().cloned().collect();
        }
        let query = if kind.namespaced { Query::within(namespace) } else { Query::everywhere() };
        self.metadata(kind, query).await.unwrap_or_default().into_iter().map(|object| object.name).collect()
    }

    /// Each API group that the cluster serves, with its preferred version, and each other that the files use.
    pub async fn groups(&self) -> Vec<(String, String)> {
        #[derive(Deserialize)]
        struct Groups {
            groups: Vec<ApiGroup>,
        }
        let mut versions = self.manifests.versions.clone();
        if let Some(api) = self.api() {
            let reply = api.get(&API_GROUP.path(None)).await.ok();
            let served = reply.and_then(|reply| serde_json::from_slice::<Groups>(&reply.body).ok());
            let groups = served.into_iter().flat_map(|served| served.groups);
            versions.extend(groups.map(|group| (group.name, group.preferred_version.version)));
        }
        versions.into_iter().collect()
    }
}
