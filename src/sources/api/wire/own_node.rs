use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Meta, NodeObject, Object};
use crate::kube::query::{Kind, NODES};
use crate::model::Node;

/// The agent's own Node, of which it needs more than a snapshot keeps.
#[derive(Deserialize)]
pub struct OwnNodeObject(NodeObject);

#[derive(Debug, Clone, PartialEq)]
pub struct OwnNode {
    pub node: Node,
    pub labels: BTreeMap<String, String>,
}

impl Object for OwnNodeObject {
    const KIND: Kind = NODES;
    type Slim = OwnNode;

    fn meta(&self) -> &Meta {
        self.0.meta()
    }

    fn slim(self) -> OwnNode {
        OwnNode { labels: self.meta().labels.clone(), node: self.0.slim() }
    }
}
