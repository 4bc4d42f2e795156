//! A cluster's objects, as they would be once some manifests are applied. Nothing is written to it.

use std::collections::BTreeMap;

use nodenet_k8s::kind::Kind;
use nodenet_k8s::{Meta, Named};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::apply::apply;
use super::documents::text;
use super::{Manifests, Query, Read, Unread};
use crate::api::{Api, ReadError};
use crate::why::question::is_name;

#[derive(Clone, Copy)]
pub struct Cluster<'a> {
    pub api: &'a Api,
    pub with: &'a Manifests,
}

impl Cluster<'_> {
    pub async fn get<T: DeserializeOwned>(self, kind: &Kind, namespace: Option<&str>, name: &str) -> Read<Option<T>> {
        let Some(written) = self.with.get(kind, namespace, name) else {
            return self.get_live(kind, namespace, name).await;
        };
        let live = self.get_live(kind, namespace, name).await?;
        written.decode_as(&apply(kind, live.as_ref(), written.json())).map(Some)
    }

    pub async fn get_live<T: DeserializeOwned>(
        self,
        kind: &Kind,
        namespace: Option<&str>,
        name: &str,
    ) -> Read<Option<T>> {
        if !is_name(name) || !namespace.is_none_or(is_name) {
            return Ok(None);
        }
        match self.api.object(kind, namespace, name).await {
            // The files may bring the kind's definition too.
            Err(error) if error.is_not_found() && self.with.get(kind, namespace, name).is_some() => Ok(None),
            found => found.map_err(|error| Unread::of(&error, self.api, "get", &kind.resource(), namespace)),
        }
    }

    pub async fn list<T: DeserializeOwned>(self, kind: &Kind, query: &Query<'_>) -> Read<Vec<T>> {
        if self.with.all(kind, query.namespace).next().is_none() {
            return self.listed(kind, query, self.api.list_as(kind, query.for_api(), |object| object).await);
        }
        let key =
            |json: &Value| (text(json, "/metadata/namespace").to_owned(), text(json, "/metadata/name").to_owned());
        let live = self.api.list_as(kind, query.for_api(), |json: Value| (key(&json), json)).await;
        let mut live = BTreeMap::from_iter(self.listed(kind, query, live)?);
        let mut found = Vec::new();
        for written in self.with.all(kind, query.namespace) {
            let before = match live.remove(&(written.namespace.into(), written.name.into())) {
                Some(before) => Some(before),
                None if !query.labels.matches(&written.metadata()?.labels) => continue,
                None if query.labels.is_empty() && query.field.is_none() => None,
                None => self.get_live(kind, kind.namespaced.then_some(written.namespace), written.name).await?,
            };
            let applied = apply(kind, before.as_ref(), written.json());
            if query.labels.matches(&written.decode_as::<Named>(&applied)?.metadata.labels) {
                found.push(written.decode_as(&applied)?);
            }
        }
        for ((_, name), json) in live {
            found.push(
                T::deserialize(json).map_err(|error| format!("the {} {name} cannot be read: {error}", kind.name))?,
            );
        }
        Ok(found)
    }

    pub async fn has(self, kind: &Kind, namespace: &str, name: &str) -> Read<bool> {
        if !is_name(name) || !is_name(namespace) {
            return Ok(false);
        }
        let found = self.api.has(kind, namespace, name).await;
        found.map_err(|error| Unread::of(&error, self.api, "list", &kind.resource(), Some(namespace)))
    }

    pub async fn metadata(self, kind: &Kind, query: &Query<'_>) -> Read<Vec<Meta>> {
        let mut found = self.listed(kind, query, self.api.list_metadata(kind, query.for_api()).await)?;
        found.retain(|live| self.with.get(kind, kind.namespaced.then_some(&live.namespace), &live.name).is_none());
        found.extend(self.with.list::<Named>(kind, query)?.into_iter().map(|written| written.metadata));
        Ok(found)
    }

    /// A kind that is not served has no objects.
    fn listed<T>(self, kind: &Kind, query: &Query, result: Result<Vec<T>, ReadError>) -> Read<Vec<T>> {
        match result {
            Err(error) if error.is_not_found() => Ok(Vec::new()),
            other => other.map_err(|error| Unread::of(&error, self.api, "list", &kind.resource(), query.namespace)),
        }
    }
}
