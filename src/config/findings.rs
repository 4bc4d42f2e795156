//! The user's changes to findings.

use std::collections::BTreeMap;
use std::time::Duration;

use super::error::unknown;
use super::value;
use super::yaml::{Misread, Node};
use crate::diagnose::catalogue;
use crate::model::FindingOverride;

const LONGEST_HOLD: Duration = Duration::from_secs(24 * 60 * 60);

pub fn from_yaml(node: &Node) -> Result<BTreeMap<String, FindingOverride>, Misread> {
    let mut changes = BTreeMap::new();
    for (id, node) in node.entries("findings")? {
        let ids = || catalogue().map(|rule| rule.id);
        if !ids().any(|known| known == id) {
            return Err(node.blame(unknown("finding", id, ids()).at("findings")));
        }
        let mut change = FindingOverride::default();
        for (name, node) in node.entries(&format!("findings.{id}"))? {
            let key = format!("findings.{id}.{name}");
            match name.as_str() {
                "ignore" | "severity" | "hold" if node.is_null() => {}
                "ignore" => change.ignore = node.parse(&key, value::switch)?,
                "severity" => change.severity = Some(node.parse(&key, value::severity)?),
                "hold" => {
                    change.hold = Some(node.parse(&key, |text| value::duration(text, Duration::ZERO, LONGEST_HOLD))?);
                }
                _ => {
                    let error = unknown("key", name, ["ignore", "severity", "hold"]);
                    return Err(node.blame(error.at(&format!("findings.{id}"))));
                }
            }
        }
        changes.insert(id.clone(), change);
    }
    Ok(changes)
}
