//! The rules and the dashboards in a Prometheus that holds many clusters.

use anyhow::Result;
use regex_lite::Regex;
use serde_json::{Value, json};

use crate::alerts::{CASES, read};
use crate::helm::{Release, file_of, items, promtool_test, text};

/// Not the default, so that a name which the templates spell out would show.
const LABEL: &str = "site";
const VALUES: &str = "
dashboards: {enabled: true}
alerts: {clusterLabel: site, prometheusRule: {enabled: true}, heartbeat: {enabled: true}}";

fn rules(release: &Release) -> &Value {
    &release.get("PrometheusRule", "nodenet")["spec"]
}

#[test]
#[ignore = "needs helm"]
fn every_grouping_and_match_of_every_rule_keeps_the_cluster() -> Result<()> {
    let release = Release::with(VALUES)?;
    let lists = Regex::new(r"\b(by|on|without|ignoring) \(([^)]*)\)")?;
    let over_all = Regex::new(r"\b(sum|min|max|avg|count|group|topk|bottomk|quantile|scalar|vector|absent\w*) ?\(")?;
    let all = items(&rules(&release)["groups"][0]["rules"]);
    assert!(all.len() > 40);
    for rule in all {
        let mut expr = text(&rule["expr"]);
        if rule["alert"] == "NodenetScrapesLost" {
            // Its last part is for a Prometheus that knows of no cluster at all.
            expr = expr.split("or absent(").next().unwrap_or_default();
        }
        assert!(!over_all.is_match(expr) && !expr.contains("cluster,"), "{expr}");
        for list in lists.captures_iter(expr) {
            let is_named = list[2].split(", ").any(|label| label == LABEL);
            assert_eq!(is_named, ["by", "on"].contains(&&list[1]), "{} in {expr}", &list[0]);
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs helm"]
fn every_selector_of_every_panel_names_the_chosen_cluster() -> Result<()> {
    let release = Release::with(VALUES)?;
    let selectors = Regex::new(r#"\b(?:nodenet_\w+|kube_\w+|process_\w+|up)\b(\{site="\$cluster")?"#)?;
    for name in ["fleet", "node"] {
        let map = release.get("ConfigMap", &format!("nodenet-dashboard-{name}"));
        let dashboard: Value = serde_json::from_str(text(&map["data"][format!("nodenet-{name}.json")]))?;
        let variables = items(&dashboard["templating"]["list"]);
        assert_eq!(variables[1]["name"], "cluster");
        assert_eq!(variables[1]["query"], "label_values(nodenet_build_info, site)");
        let panels = items(&dashboard["panels"]).iter().flat_map(|panel| items(&panel["targets"]));
        for query in panels.map(|target| &target["expr"]).chain(variables[2..].iter().map(|it| &it["query"])).map(text)
        {
            assert!(selectors.is_match(query), "{query}");
            assert!(selectors.captures_iter(query).all(|selector| selector.get(1).is_some()), "{query}");
        }
        let json = dashboard.to_string();
        assert_eq!(json.matches("var-node=").count(), json.matches("${cluster:queryparam}").count());
    }
    Ok(())
}

/// They share their nodes' names, and each must give the alerts that it gives alone.
#[test]
#[ignore = "needs helm and promtool"]
fn the_cases_pass_side_by_side_as_clusters_of_one_prometheus() -> Result<()> {
    let (mut input, mut checks) = (Vec::new(), Vec::new());
    for path in CASES {
        let file: Value = serde_saphyr::from_str(&read(path)?)?;
        // Among others, a cluster that never had an agent is not known to lack one.
        for case in items(&file["tests"]).iter().filter(|case| case["name"] != "no agent is discovered") {
            let cluster = format!("{{{LABEL}={}, ", case["name"]);
            let within = |selector: &Value| text(selector).replacen('{', &cluster, 1);
            let series = |it: &Value| json!({"series": within(&it["series"]), "values": it["values"]});
            input.extend(items(&case["input_series"]).iter().map(series));
            for check in items(&case["promql_expr_test"]) {
                let sample = |it: &Value| json!({"labels": within(&it["labels"]), "value": it["value"]});
                let samples: Vec<_> = items(&check["exp_samples"]).iter().map(sample).collect();
                let expr = within(&check["expr"]).replace("namespace=\"nodenet\"", "severity!=\"none\"");
                checks.push(json!({"expr": expr, "eval_time": check["eval_time"], "exp_samples": samples}));
            }
        }
    }
    assert!(checks.len() > 50);
    let rules = file_of(&rules(&Release::with(VALUES)?).to_string())?;
    let test = json!({"interval": "1m", "input_series": input, "promql_expr_test": checks});
    promtool_test(&json!({"rule_files": [rules.path()], "tests": [test]}))
}
