//! Where objects come from: a cluster, or manifests.

mod documents;
mod files;
mod manifests;

use nodenet_core::analysis::selector::Selector;
use nodenet_k8s::kind::{API_GROUP, Kind, NAMESPACE};
use nodenet_k8s::{ApiGroup, Meta, Named, Pod, Resource};
use serde::Deserialize;
use serde::de::DeserializeOwned;

pub use self::manifests::Manifests;
use super::question::is_name;
use crate::api::{self, Api, ReadError};
pub use crate::api::{Read, Unread};

pub enum Source {
    Cluster(Api),
    Files(Manifests),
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

    /// A kind that is not served has no objects.
    fn listed<T>(&self, api: &Api, kind: &Kind, result: Result<Vec<T>, ReadError>) -> Read<Vec<T>> {
        match result {
            Err(error) if error.is_not_found() => Ok(Vec::new()),
            other => other.map_err(|error| Unread::of(&error, api, "list", &kind.resource(), self.namespace)),
        }
    }
}

impl Source {
    pub fn api(&self) -> Option<&Api> {
        match self {
            Self::Cluster(api) => Some(api),
            Self::Files(_) => None,
        }
    }

    pub fn is_live(&self) -> bool {
        self.api().is_some()
    }

    /// The namespace is ignored for a kind that has none.
    pub async fn get<T: Resource>(&self, namespace: &str, name: &str) -> Read<Option<T>> {
        self.get_as(T::KIND, namespace, name).await
    }

    /// The same for a type that reads several kinds.
    pub async fn get_as<T: DeserializeOwned>(&self, kind: &Kind, namespace: &str, name: &str) -> Read<Option<T>> {
        let namespace = kind.namespaced.then_some(namespace);
        match self {
            Self::Cluster(_) if !is_name(name) || !namespace.is_none_or(is_name) => Ok(None),
            Self::Cluster(api) => {
                let found = api.object(kind, namespace, name).await;
                found.map_err(|error| Unread::of(&error, api, "get", &kind.resource(), namespace))
            }
            Self::Files(manifests) => {
                Ok(manifests.get(kind, namespace, name).and_then(|json| T::deserialize(json).ok()))
            }
        }
    }

    pub async fn list<T: Resource>(&self, query: Query<'_>) -> Read<Vec<T>> {
        self.list_as(T::KIND, query).await
    }

    pub async fn list_as<T: DeserializeOwned>(&self, kind: &Kind, query: Query<'_>) -> Read<Vec<T>> {
        match self {
            Self::Cluster(api) => query.listed(api, kind, api.list_as(kind, query.for_api(), |object| object).await),
            Self::Files(manifests) => Ok(manifests.list(kind, &query).collect()),
        }
    }

    pub async fn metadata(&self, kind: &Kind, query: Query<'_>) -> Read<Vec<Meta>> {
        match self {
            Self::Cluster(api) => query.listed(api, kind, api.list_metadata(kind, query.for_api()).await),
            Self::Files(manifests) => Ok(manifests.list(kind, &query).map(|object: Named| object.metadata).collect()),
        }
    }

    /// With manifests, also the pods that their workloads would make.
    pub async fn pods(&self, namespace: &str, labels: Selector) -> Read<Vec<Pod>> {
        let mut pods: Vec<Pod> = self.list(Query::within(namespace).labels(labels.clone())).await?;
        if let Self::Files(manifests) = self {
            let is_wanted = |pod: &&Pod| pod.namespace() == namespace && labels.matches(&pod.metadata.labels);
            pods.extend(manifests.stand_ins.iter().filter(is_wanted).cloned());
        }
        Ok(pods)
    }

    pub async fn has_namespace(&self, name: &str) -> Read<bool> {
        match self {
            Self::Cluster(_) => Ok(self.get_as::<Named>(NAMESPACE, "", name).await?.is_some()),
            Self::Files(manifests) => Ok(manifests.namespaces().any(|known| known == name)),
        }
    }

    /// For a suggestion, so what cannot be read is left out.
    pub async fn names(&self, kind: &Kind, namespace: &str) -> Vec<String> {
        let query = match self {
            Self::Files(manifests) if kind == NAMESPACE => return manifests.namespaces().map(Into::into).collect(),
            _ if kind.namespaced => Query::within(namespace),
            _ => Query::everywhere(),
        };
        self.metadata(kind, query).await.unwrap_or_default().into_iter().map(|object| object.name).collect()
    }

    /// Each API group that the cluster serves, with its preferred version.
    pub async fn groups(&self) -> Vec<(String, String)> {
        #[derive(Deserialize)]
        struct Groups {
            groups: Vec<ApiGroup>,
        }
        let Some(api) = self.api() else { return Vec::new() };
        let found = api
            .get(&API_GROUP.path(None))
            .await
            .ok()
            .and_then(|reply| serde_json::from_slice::<Groups>(&reply.body).ok());
        let groups = found.into_iter().flat_map(|found| found.groups);
        groups.map(|group| (group.name, group.preferred_version.version)).collect()
    }
}
