use std::collections::BTreeMap;

use nodenet_core::model;
use serde::Deserialize;

use super::{Condition, Meta, Node, Object, Resource};
use crate::condition;
use crate::condition::CONDITION_TYPE;
use crate::kind::{Kind, NODE};

/// The agent's own Node, of which it needs more than a snapshot keeps.
#[derive(Deserialize)]
pub struct OwnNodeObject(Node);

#[derive(Debug, Clone, PartialEq)]
pub struct OwnNode {
    pub node: model::Node,
    pub labels: BTreeMap<String, String>,
    pub uid: String,
    /// The one that nodenet sets.
    pub condition: Option<condition::Condition>,
}

impl Resource for OwnNodeObject {
    const KIND: &'static Kind = NODE;
}

impl Object for OwnNodeObject {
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
