//! What the transport needs to know of any object.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::kind::Kind;

pub trait Object: DeserializeOwned + Send + 'static {
    const KIND: Kind;
    /// What is kept.
    type Slim: PartialEq + Send + Sync + 'static;

    fn meta(&self) -> &Meta;
    fn slim(self) -> Self::Slim;

    /// Whether a crowded mirror may leave it out until it next changes.
    fn is_dispensable(&self) -> bool {
        false
    }

    fn parse(json: &[u8]) -> serde_json::Result<Self> {
        serde_json::from_slice(json)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<Timestamp>,
    pub labels: BTreeMap<String, String>,
    pub labels_too_large: bool,
}

impl Meta {
    /// `namespace/name`, or `name` for a cluster-scoped object.
    pub fn key(&self) -> String {
        if self.namespace.is_empty() { self.name.clone() } else { format!("{}/{}", self.namespace, self.name) }
    }

    pub fn label(&self, name: &str) -> Option<&str> {
        self.labels.get(name).map(String::as_str)
    }
}
