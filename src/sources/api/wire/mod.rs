//! The API's objects with only the fields that the agent uses, and their conversion to the model.
//!
//! k8s-openapi's types would keep every field of every pod while it is parsed, and add megabytes of code.

mod node;
mod pod;
mod service;

use std::collections::BTreeMap;

use jiff::Timestamp;
pub use node::NodeObject;
pub use pod::{PodFacts, PodObject};
use serde::Deserialize;
use serde::de::DeserializeOwned;
pub use service::{Backend, ServiceCidrObject, ServiceFacts, ServiceObject, Slice, SliceObject};

use super::error::Error;
use super::query::Kind;

pub trait Object: DeserializeOwned + 'static {
    const KIND: Kind;
    /// What is kept.
    type Slim: PartialEq + Send + Sync + 'static;

    fn meta(&self) -> &Meta;
    fn slim(self) -> Self::Slim;

    fn parse(json: &[u8]) -> Result<Self, Error> {
        Ok(serde_json::from_slice(json)?)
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
}

impl Meta {
    /// `namespace/name`, or `name` for a cluster-scoped object.
    pub fn key(&self) -> String {
        if self.namespace.is_empty() { self.name.clone() } else { format!("{}/{}", self.namespace, self.name) }
    }

    fn label(&self, name: &str) -> Option<&str> {
        self.labels.get(name).map(String::as_str)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
    reason: String,
    message: String,
}

impl Condition {
    fn find<'a>(conditions: &'a [Self], name: &str) -> Option<&'a Self> {
        conditions.iter().find(|condition| condition.r#type == name)
    }

    fn holds(&self) -> bool {
        self.status == "True"
    }
}

/// Shortens free text from the cluster to a length that suits a report and an Event.
pub fn clip(text: &str) -> String {
    const MAX_BYTES: usize = 600;
    if text.len() <= MAX_BYTES {
        text.to_owned()
    } else {
        format!("{}...", &text[..text.floor_char_boundary(MAX_BYTES)])
    }
}

#[cfg(test)]
pub fn slim<T: Object>(json: serde_json::Value) -> T::Slim {
    T::parse(json.to_string().as_bytes()).unwrap().slim()
}
