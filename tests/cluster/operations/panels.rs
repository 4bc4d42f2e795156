//! The dashboards' queries, run as Grafana would run them for node w1.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::prometheus::Stack;

const DASHBOARDS: [(&str, &str); 2] = [
    ("fleet", include_str!("../../../chart/dashboards/fleet.json")),
    ("node", include_str!("../../../chart/dashboards/node.json")),
];

/// Each query's series, under `dashboard/panel/letter`.
pub struct Panels(BTreeMap<String, Vec<Value>>);

impl Panels {
    pub fn read(stack: &Stack) -> Result<Self> {
        let mut results = BTreeMap::new();
        for (name, json) in DASHBOARDS {
            let variables = [("$cluster", ""), ("$job", "nodenet"), ("$node", "w1"), ("$__rate_interval", "30s")];
            let json = variables.iter().fold(json.to_owned(), |json, (name, value)| json.replace(name, value));
            for panel in serde_json::from_str::<Value>(&json)?["panels"].as_array().context("no panels")? {
                for target in panel["targets"].as_array().context("no queries")? {
                    let key = format!("{name}/{}/{}", panel["title"], target["refId"]).replace('"', "");
                    let mut series = stack.query(target["expr"].as_str().context("no expression")?)?;
                    series.retain(|series| series["value"][1] != "NaN");
                    results.insert(key, series);
                }
            }
        }
        Ok(Self(results))
    }

    /// The query has a series with these labels and this value.
    pub fn shows(&self, query: &str, labels: &[(&str, &str)], value: &str) -> Result<()> {
        let all = self.0.get(query).with_context(|| format!("no query {query}"))?;
        let has_labels = |series: &&Value| labels.iter().all(|(label, text)| series["metric"][label] == *text);
        ensure!(all.iter().filter(has_labels).any(|series| series["value"][1] == value), "{query} gives {all:?}");
        Ok(())
    }

    pub fn empty_queries(&self) -> Vec<&String> {
        self.0.iter().filter(|(_, series)| series.is_empty()).map(|(query, _)| query).collect()
    }
}
