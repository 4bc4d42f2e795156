//! Where objects come from: a cluster, or manifests.

mod documents;
mod files;
mod live;
mod manifests;

use nodenet_core::analysis::selector::Selector;
use serde::Deserialize;
use serde::de::DeserializeOwned;

pub use self::live::{Unread, call};
pub use self::manifests::Manifests;
use super::objects::{Kind, NAMESPACE, Named, POD, Pod};
use crate::api::Api;

pub type Read<T> = Result<T, Unread>;

pub enum Source {
    Cluster(Api),
    Files(Manifests),
}

pub struct Query<'a> {
    kind: &'a Kind,
    namespace: Option<&'a str>,
    labels: Selector,
    /// Only spares the API server's work: manifests ignore it, so the caller filters too.
    field: Option<String>,
    metadata_only: bool,
}

impl<'a> Query<'a> {
    pub fn everywhere(kind: &'a Kind) -> Self {
        Self { kind, namespace: None, labels: Selector::default(), field: None, metadata_only: false }
    }

    pub fn within(kind: &'a Kind, namespace: &'a str) -> Self {
        Self { namespace: Some(namespace), ..Self::everywhere(kind) }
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
    pub async fn get<T: DeserializeOwned>(&self, kind: &Kind, namespace: &str, name: &str) -> Read<Option<T>> {
        let namespace = kind.is_namespaced().then_some(namespace);
        match self {
            Self::Cluster(api) => live::get(api, kind, namespace, name).await,
            Self::Files(manifests) => {
                Ok(manifests.get(kind, namespace, name).and_then(|json| T::deserialize(json).ok()))
            }
        }
    }

    pub async fn list<T: DeserializeOwned>(&self, query: Query<'_>) -> Read<Vec<T>> {
        match self {
            Self::Cluster(api) => live::list(api, &query).await,
            Self::Files(manifests) => Ok(manifests.list(&query).filter_map(|json| T::deserialize(json).ok()).collect()),
        }
    }

    pub async fn metadata(&self, query: Query<'_>) -> Read<Vec<Named>> {
        self.list(Query { metadata_only: true, ..query }).await
    }

    /// With manifests, also the pods that their workloads would make.
    pub async fn pods(&self, namespace: &str, labels: Selector) -> Read<Vec<Pod>> {
        let mut pods: Vec<Pod> = self.list(Query::within(POD, namespace).labels(labels.clone())).await?;
        if let Self::Files(manifests) = self {
            let is_wanted = |pod: &&Pod| pod.namespace() == namespace && labels.matches(&pod.metadata.labels);
            pods.extend(manifests.stand_ins.iter().filter(is_wanted).cloned());
        }
        Ok(pods)
    }

    pub async fn has_namespace(&self, name: &str) -> Read<bool> {
        match self {
            Self::Cluster(_) => Ok(self.get::<Named>(NAMESPACE, "", name).await?.is_some()),
            Self::Files(manifests) => Ok(manifests.namespaces().any(|known| known == name)),
        }
    }

    /// For a suggestion, so what cannot be read is left out.
    pub async fn names(&self, kind: &Kind, namespace: &str) -> Vec<String> {
        let query = match self {
            Self::Files(manifests) if kind == NAMESPACE => return manifests.namespaces().map(Into::into).collect(),
            _ if kind.is_namespaced() => Query::within(kind, namespace),
            _ => Query::everywhere(kind),
        };
        self.metadata(query).await.unwrap_or_default().into_iter().map(|object| object.metadata.name).collect()
    }

    /// Each API group that the cluster serves, with its preferred version.
    pub async fn groups(&self) -> Vec<(String, String)> {
        #[derive(Deserialize)]
        struct Groups {
            groups: Vec<Group>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Group {
            name: String,
            preferred_version: Version,
        }
        #[derive(Deserialize)]
        struct Version {
            version: String,
        }
        let Some(api) = self.api() else { return Vec::new() };
        let found = api.get("/apis").await.ok().and_then(|reply| serde_json::from_slice::<Groups>(&reply.body).ok());
        let groups = found.into_iter().flat_map(|found| found.groups);
        groups.map(|group| (group.name, group.preferred_version.version)).collect()
    }
}
