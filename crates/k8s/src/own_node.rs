use std::collections::BTreeMap;

use nodenet_core::model::Node;
use serde::Deserialize;

use super::{Condition, Meta, NodeObject, Object};
use crate::condition;
use crate::condition::CONDITION_TYPE;
use crate::kind::{Kind, NODES};

/// The agent's own Node, of which it needs more than a snapshot keeps.
#[derive(Deserialize)]
pub struct OwnNodeObject(NodeObject);

#[derive(Debug, Clone, PartialEq)]
pub struct OwnNode {
    pub node: Node,
    pub labels: BTreeMap<String, String>,
    pub uid: String,
    /// The one that nodenet sets.
    pub condition: Option<condition::Condition>,
}

impl Object for OwnNodeObject {
    const KIND: Kind = NODES;
    type Slim = OwnNode;

    fn meta(&self) -> &Meta {
        self.0.meta()
    }

    fn slim(self) -> OwnNode {
        let condition = Condition::find(self.0.conditions(), CONDITION_TYPE).map(|found| condition::Condition {
            status: found.status.clone(),
            reason: found.reason.clone(),
            message: found.message.clone(),
        });
        OwnNode { labels: self.meta().labels.clone(), uid: self.meta().uid.clone(), condition, node: self.0.slim() }
    }
}
