//! Reading objects of which most are optional: one that is absent is passed over, and one that is refused is noted.

use std::collections::BTreeMap;

use http::StatusCode;
use kube::api::ListParams;
use kube::core::Request;
use nodenet_k8s::Object;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

use crate::Failure;
use crate::api::Api;
use crate::fleet::inventory;
use crate::fleet::inventory::ListError;

pub struct Objects<'a> {
    api: &'a Api,
    /// What could not be seen, and why.
    pub notes: Vec<String>,
}

/// Drops the bulk of an object as soon as it is read.
pub struct Slim<T: Object>(pub T::Slim);

impl<'de, T: Object> Deserialize<'de> for Slim<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(deserializer).map(|object| Self(object.slim()))
    }
}

impl<'a> Objects<'a> {
    pub fn new(api: &'a Api) -> Self {
        Self { api, notes: Vec::new() }
    }

    async fn pages<T: DeserializeOwned>(&self, path: String, params: ListParams) -> Result<Vec<T>, ListError> {
        inventory::list(self.api, params, |params| Request::new(&path).list(params)).await
    }

    pub async fn required<T: DeserializeOwned>(&self, prefix: &str, plural: &str) -> Result<Vec<T>, Failure> {
        let listed = self.pages(format!("{prefix}/{plural}"), ListParams::default()).await;
        listed.map_err(|error| error.about(plural, self.api))
    }

    pub async fn list<T: DeserializeOwned>(&mut self, prefix: &str, plural: &str) -> Option<Vec<T>> {
        self.select(prefix, plural, ListParams::default()).await
    }

    pub async fn select<T: DeserializeOwned>(
        &mut self,
        prefix: &str,
        plural: &str,
        params: ListParams,
    ) -> Option<Vec<T>> {
        match self.pages(format!("{prefix}/{plural}"), params).await {
            Ok(items) => return Some(items),
            Err(error) if error.status == Some(StatusCode::NOT_FOUND) => {}
            Err(error) => {
                let (Failure::Unknown(note) | Failure::Usage(note)) = error.about(plural, self.api);
                self.notes.push(note);
            }
        }
        None
    }

    pub async fn config_map(&mut self, namespace: &str, name: &str) -> Option<BTreeMap<String, String>> {
        #[derive(Deserialize)]
        struct ConfigMap {
            data: Option<BTreeMap<String, String>>,
        }
        let cause = match self.api.get(&format!("/api/v1/namespaces/{namespace}/configmaps/{name}")).await {
            Ok(reply) if reply.status == StatusCode::NOT_FOUND => return None,
            Ok(reply) if reply.status.is_success() => match serde_json::from_slice::<ConfigMap>(&reply.body) {
                Ok(found) => return found.data,
                Err(_) => "it is not a ConfigMap".into(),
            },
            Ok(reply) => reply.complaint(),
            Err(cause) => cause.to_string(),
        };
        self.notes.push(format!("cannot read the ConfigMap {namespace}/{name}: {cause}"));
        None
    }
}
