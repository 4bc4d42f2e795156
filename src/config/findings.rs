//! The user's changes to findings.

use std::collections::BTreeMap;
use std::time::Duration;

use nodenet_core::diagnose::catalogue;
use nodenet_core::model::FindingOverride;

use super::error::unknown;
use super::value;
use super::yaml::{Misread, Node};

pub const LONGEST_HOLD: Duration = Duration::from_secs(24 * 60 * 60);

pub fn from_yaml(node: &Node) -> Result<BTreeMap<String, FindingOverride>, Misread> {
    let mut changes = BTreeMap::new();
    for (id, node) in node.entries("findings")? {
        let ids = || catalogue().map(|rule| rule.id);
        if !ids().any(|known| known == id) {
            return Err(node.blame(unknown("finding", "", id, ids()).at("findings")));
        }
        let key = format!("findings.{id}");
        let [ignore, severity, hold] = node.fields(&key, ["ignore", "severity", "hold"])?;
        let change = FindingOverride {
            ignore: ignore.parse(value::switch)?.unwrap_or_default(),
            severity: severity.parse(value::severity)?,
            hold: hold.parse(|text| value::duration(text, Duration::ZERO, LONGEST_HOLD))?,
        };
        changes.insert(id.clone(), change);
    }
    Ok(changes)
}
