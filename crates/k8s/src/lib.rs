//! The API's objects with only the fields that the agent uses, and their conversion to the model.
//!
//! k8s-openapi's types would keep every field of every pod while it is parsed, and add megabytes of code.

pub mod calico;
pub mod cilium;
pub mod condition;
pub mod kind;
mod node;
mod object;
mod own_node;
mod pod;
mod service;
mod tunnel_ends;

pub use node::NodeObject;
pub use nodenet_core::model::clip;
pub use object::{Meta, Object};
pub use own_node::{OwnNode, OwnNodeObject};
pub use pod::{PodFacts, PodObject};
use serde::Deserialize;
pub use service::{Backend, ServiceCidrObject, ServiceFacts, ServiceObject, Slice, SliceObject};

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
}

impl Condition {
    fn find<'a>(conditions: &'a [Self], name: &str) -> Option<&'a Self> {
        conditions.iter().find(|condition| condition.r#type == name)
    }

    fn holds(&self) -> bool {
        self.status == "True"
    }
}

#[cfg(test)]
fn slim<T: Object>(json: serde_json::Value) -> T::Slim {
    T::parse(json.to_string().as_bytes()).unwrap().slim()
}
