//! The dashboards' structure. The cluster tests run their queries.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::helm::{Release, items, promtool_test, text};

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

#[test]
#[ignore = "needs promtool"]
fn a_pool_that_grows_is_listed_and_never_looks_full() -> Result<()> {
    let case = |title: &str, query: usize, samples: &[(&str, f64)]| -> Result<Value> {
        let boards =
            DASHBOARDS.map(|(_, json)| json.replace("$cluster", "").replace("$job", "nodenet").replace("$node", "w1"));
        let boards = boards.iter().map(|json| serde_json::from_str(json)).collect::<Result<Vec<Value>, _>>()?;
        let panel = boards.iter().flat_map(|it| items(&it["panels"])).find(|it| it["title"] == title);
        let samples: Vec<_> = samples.iter().map(|(labels, value)| json!({"labels": labels, "value": value})).collect();
        Ok(json!({"expr": panel.context("no such panel")?["targets"][query]["expr"], "exp_samples": samples}))
    };
    let series = [
        ("used_addresses", r#"cidr="fixed""#, "5"),
        ("capacity_addresses", r#"cidr="fixed""#, "10"),
        ("used_addresses", r#"cidr="eni""#, "8"),
        ("capacity_addresses", r#"cidr="eni""#, "8"),
        ("may_fill", r#"cidr="eni",limit="grows""#, "1"),
    ];
    let series = series.map(|(name, labels, value)| {
        json!({"series": format!(r#"nodenet_pool_{name}{{job="nodenet",node="w1",{labels}}}"#), "values": value})
    });
    let (fixed, growing) = (r#"{node="w1",cidr="fixed"}"#, r#"{node="w1",cidr="eni"}"#);
    let cases = [
        case("The 15 fullest pools", 0, &[(fixed, 0.5)])?,
        case("The 15 fullest pools", 1, &[(fixed, 5.0), (growing, 8.0)])?,
        case("Pools", 0, &[(r#"{cidr="fixed"}"#, 0.5), (r#"{cidr="eni",limit="grows"}"#, 1.0)])?,
    ];
    promtool_test(&json!({"tests": [{"input_series": series, "promql_expr_test": cases}]}))
}
