//! What all kinds of object share.

use jiff::Timestamp;
use nodenet_core::analysis::selector::Labels;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::kind::Kind;

/// The type of one kind of object.
pub trait Resource: DeserializeOwned + Send + 'static {
    const KIND: &'static Kind;
}

/// A kind of which the agent keeps a digest.
pub trait Object: Resource {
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

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object's metadata")]
pub struct Meta {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<Timestamp>,
    pub labels: Labels,
    pub owner_references: Vec<Reference>,
    /// Like every `too_large`, set by the agent's transport in place of a field that it has left out.
    pub labels_too_large: bool,
    /// Set by `why` on an object that only a file holds in this form. No controller has seen it, whatever its status says.
    pub unapplied: bool,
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

/// An object of any kind, for its name and labels.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Named {
    pub metadata: Meta,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ListMeta {
    pub resource_version: String,
    r#continue: Option<String>,
}

impl ListMeta {
    /// The token for the next page, if there is one.
    pub fn next_page(&self) -> Option<String> {
        self.r#continue.clone().filter(|token| !token.is_empty())
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, expecting = "a reference to an object")]
pub struct Reference {
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
}

impl Condition {
    pub(crate) fn find<'a>(conditions: &'a [Self], name: &str) -> Option<&'a Self> {
        conditions.iter().find(|condition| condition.r#type == name)
    }

    pub(crate) fn holds(&self) -> bool {
        self.status == "True"
    }
}
