//! The dashboards' structure. The cluster tests run their queries.

use anyhow::Result;
use serde_json::Value;

use crate::helm::{Release, items, text};

const DASHBOARDS: [(&str, &str); 2] = [
    ("fleet", include_str!("../../chart/dashboards/fleet.json")),
    ("node", include_str!("../../chart/dashboards/node.json")),
];

#[test]
fn they_link_to_each_other_and_name_no_data_source() -> Result<()> {
    for ((name, json), other) in DASHBOARDS.into_iter().zip(["node", "fleet"]) {
        let dashboard: Value = serde_json::from_str(json)?;
        assert_eq!(dashboard["uid"], format!("nodenet-{name}"));
        assert_eq!(dashboard["links"][0]["url"], format!("/d/nodenet-{other}"));
        assert_eq!(dashboard["templating"]["list"][0]["type"], "datasource");
        for panel in items(&dashboard["panels"]) {
            assert_eq!(panel["datasource"]["uid"], "${datasource}", "{}", panel["title"]);
        }
    }
    Ok(())
}

#[test]
fn green_is_only_for_what_is_known_to_be_well() -> Result<()> {
    for (_, json) in DASHBOARDS {
        for panel in items(&serde_json::from_str::<Value>(json)?["panels"]) {
            let defaults = &panel["fieldConfig"]["defaults"];
            // The first step colours a missing value.
            assert_eq!(defaults["thresholds"]["steps"][0]["color"], "#808080", "{}", panel["title"]);
            for word in defaults["mappings"][0]["options"].as_object().into_iter().flat_map(|words| words.values()) {
                assert_eq!(word["color"] == "green", word["text"] == "healthy", "{}", panel["title"]);
            }
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs helm"]
fn the_sidecar_gets_the_same_json() -> Result<()> {
    let release = Release::with("dashboards: {enabled: true}")?;
    for (name, json) in DASHBOARDS {
        let map = release.get("ConfigMap", &format!("nodenet-dashboard-{name}"));
        assert_eq!(map["metadata"]["labels"]["grafana_dashboard"], "1");
        assert_eq!(text(&map["data"][format!("nodenet-{name}.json")]).trim(), json.trim());
    }
    Ok(())
}
