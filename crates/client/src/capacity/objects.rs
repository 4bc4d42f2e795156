//! Reading objects of which most are optional: one that is absent is passed over, and one that is refused is noted.

use nodenet_k8s::kind::Kind;
use nodenet_k8s::{ConfigMap, Resource};
use serde::de::DeserializeOwned;

use crate::Failure;
use crate::api::{Api, Query};

pub struct Objects<'a> {
    api: &'a Api,
    /// What could not be seen, and why.
    pub notes: Vec<String>,
}

impl<'a> Objects<'a> {
    pub fn new(api: &'a Api) -> Self {
        Self { api, notes: Vec::new() }
    }

    /// What `keep` makes of each object of the kind.
    pub async fn list<T: DeserializeOwned, Kept>(
        &mut self,
        kind: &Kind,
        keep: impl Fn(T) -> Kept,
    ) -> Option<Vec<Kept>> {
        self.select(kind, Query::default(), keep).await
    }

    pub async fn select<T: DeserializeOwned, Kept>(
        &mut self,
        kind: &Kind,
        query: Query<'_>,
        keep: impl Fn(T) -> Kept,
    ) -> Option<Vec<Kept>> {
        match self.api.list_as(kind, query, keep).await {
            Ok(items) => return Some(items),
            Err(error) if error.is_not_found() => {}
            Err(error) => {
                let (Failure::Unknown(note) | Failure::Usage(note)) = error.about(kind.plural, self.api);
                self.notes.push(note);
            }
        }
        None
    }

    pub async fn config_map(&mut self, namespace: &str, name: &str) -> Option<ConfigMap> {
        match self.api.object(ConfigMap::KIND, Some(namespace), name).await {
            Ok(found) => return found,
            Err(error) if error.is_not_found() => {}
            Err(error) => self.notes.push(format!("cannot read the ConfigMap {namespace}/{name}: {}", error.cause)),
        }
        None
    }
}
