//! Metadata with the parts that the agent must not keep, since tenants can make them large.

use std::collections::BTreeMap;
use std::ops::Deref;

use serde::Deserialize;

use crate::Meta;

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object's metadata")]
pub struct Annotated {
    #[serde(flatten)]
    meta: Meta,
    pub annotations: BTreeMap<String, String>,
    pub generation: Option<i64>,
}

impl Annotated {
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }
}

impl Deref for Annotated {
    type Target = Meta;

    fn deref(&self) -> &Meta {
        &self.meta
    }
}
