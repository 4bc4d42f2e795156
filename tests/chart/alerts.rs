//! The alerts. The cases themselves are in alerts/, for promtool.

use std::fs;

use anyhow::Result;
use nodenet_testkit::Command;
use regex_lite::Regex;
use serde_json::{Value, json};

use crate::helm::{EVERYTHING, ROOT, Release, file_of, items, output, promtool_test, template, text};

pub const CASES: [&str; 3] =
    ["tests/chart/alerts/findings.yaml", "tests/chart/alerts/incidents.yaml", "tests/chart/alerts/agents.yaml"];

pub fn read(path: &str) -> Result<String> {
    Ok(fs::read_to_string(format!("{ROOT}/{path}"))?)
}

pub fn plain_rules() -> Result<Value> {
    Ok(serde_saphyr::from_str(&read("monitoring/rules.yaml")?)?)
}

pub fn alerts(rules: &Value) -> Vec<&Value> {
    items(&rules["groups"][0]["rules"]).iter().filter(|rule| rule["alert"].is_string()).collect()
}

#[test]
#[ignore = "needs promtool"]
fn the_cases_pass() -> Result<()> {
    output(Command::new("promtool").args(["test", "rules"]).args(CASES).arg("tests/chart/alerts/clusters.yaml"))
        .map(drop)
}

#[test]
#[ignore = "needs promtool"]
fn the_plain_rules_pass_promtool() -> Result<()> {
    output(Command::new("promtool").args(["check", "rules", "--lint-fatal", "monitoring/rules.yaml"])).map(drop)
}

#[test]
fn every_alert_has_a_firing_case_a_runbook_and_a_line_in_the_docs() -> Result<()> {
    let (rules, docs) = (plain_rules()?, read("docs/reference/alerts.md")?);
    let cases: String = CASES.into_iter().map(read).collect::<Result<_>>()?;
    assert!(!alerts(&rules).is_empty());
    for alert in alerts(&rules) {
        let name = text(&alert["alert"]);
        assert!(cases.contains(&format!("alertname=\"{name}\"")), "{name} fires in no case");
        assert!(docs.contains(&format!("`{name}`")), "{name} is not in the docs");
        assert!(text(&alert["annotations"]["description"]).contains("Runbook: `nodenet explain "), "{name}");
        assert!(alert["annotations"]["runbook_url"].is_null(), "{name} has a URL that nobody gave");
        output(Command::new(env!("CARGO_BIN_EXE_nodenet")).args(["explain", name]))?;
    }
    Ok(())
}

#[test]
#[ignore = "needs helm"]
fn the_prometheus_rule_and_the_plain_file_agree() -> Result<()> {
    let release = Release::with("alerts: {prometheusRule: {enabled: true}}")?;
    let in_nodenet = release.get("PrometheusRule", "nodenet")["spec"].to_string();
    let in_nodenet = in_nodenet.replace("\"watch\"", "\"nodenet\"").replace("-n watch", "-n nodenet");
    assert_eq!(serde_json::from_str::<Value>(&in_nodenet)?, plain_rules()?);
    Ok(())
}

#[test]
#[ignore = "needs helm and promtool"]
fn labels_durations_and_thresholds_are_values() -> Result<()> {
    let release = Release::with(
        "alerts:
  configMap: {enabled: true}
  selector: job=~'net.*'
  docsUrl: https://wiki.example/nodenet/
  labels: {team: net}
  critical: {for: 1m, labels: {severity: page}}
  widespreadNodes: 17
  disabled: [NodenetPoolLeaking]",
    )?;
    let file = text(&release.get("ConfigMap", "nodenet-rules")["data"]["nodenet.yaml"]);
    output(Command::new("promtool").args(["check", "rules"]).arg(file_of(file)?.path()))?;
    assert!(file.contains(">= 17") && !file.contains("job=\"nodenet\"") && !file.contains("NodenetPoolLeaking"));
    let rules = serde_saphyr::from_str(file)?;
    let first = alerts(&rules)[0];
    let labels = json!({"severity": "page", "team": "net", "namespace": "watch"});
    assert_eq!((&first["for"], &first["labels"]), (&json!("1m"), &labels));
    assert_eq!(first["annotations"]["runbook_url"], "https://wiki.example/nodenet/runbooks/{{ $labels.id }}.md");
    Ok(())
}

#[test]
#[ignore = "needs helm and promtool"]
fn the_heartbeat_beats_only_while_an_agent_is_scraped() -> Result<()> {
    let rules = file_of(&Release::with(EVERYTHING)?.get("PrometheusRule", "nodenet")["spec"].to_string())?;
    let beats = r#"count(ALERTS{alertname="NodenetHeartbeat", alertstate="firing"})"#;
    let case = json!({"rule_files": [rules.path()], "tests": [{
        "interval": "1m",
        "input_series": [{"series": r#"up{job="nodenet", node="w1"}"#, "values": "1 1 0 0"}],
        "promql_expr_test": [
            {"expr": beats, "eval_time": "1m", "exp_samples": [{"labels": "{}", "value": 1}]},
            {"expr": beats, "eval_time": "3m"},
        ],
    }]});
    promtool_test(&case)
}

/// By the docs, which another test holds against the code.
fn findings() -> Result<Vec<String>> {
    let docs = read("docs/reference/findings.md")?;
    let ids: Vec<_> =
        docs.lines().filter_map(|row| Some(row.strip_prefix("| [`")?.split_once('`')?.0.into())).collect();
    assert!(ids.len() > 60);
    Ok(ids)
}

#[test]
fn every_finding_has_one_alert_and_a_text() -> Result<()> {
    const ONLY_THE_OTHER: [&str; 3] = ["canary-missing", "check-blind", "unexplained-failure"];
    let file: Value = serde_saphyr::from_str(&read("chart/alerts.yaml")?)?;
    let patterns = items(&file["alerts"]).iter().map(|alert| Regex::new(&format!("^(?:{})$", text(&alert["ids"]))));
    let patterns = patterns.collect::<Result<Vec<_>, _>>()?;
    for id in findings()? {
        let alerts = patterns.iter().filter(|pattern| pattern.is_match(&id)).count();
        assert_eq!(
            alerts,
            usize::from(!ONLY_THE_OTHER.contains(&&*id)),
            "name an `alert` in {id}'s runbook, and run `make generate`"
        );
        let says = &file["findings"][&id];
        assert!(
            says["cause"].is_string() && says["hurts"].is_string(),
            "give {id}'s runbook `cause` and `hurts`, and run `make generate`"
        );
    }
    Ok(())
}

#[test]
#[ignore = "needs promtool"]
fn every_finding_fires_at_each_level_with_its_own_text() -> Result<()> {
    let (file, ids): (Value, _) = (serde_saphyr::from_str(&read("chart/alerts.yaml")?)?, findings()?);
    let case = |level: &str| {
        let series =
            |id| format!(r#"nodenet_finding{{job="nodenet", node="w1", id="{id}", level="{level}", scope="node"}}"#);
        let input = ids.iter().map(series).chain([r#"up{job="nodenet", node="w1"}"#.into()]);
        json!({
            "interval": "1m",
            "input_series": input.map(|series| json!({"series": series, "values": "1x20"})).collect::<Vec<_>>(),
            "promql_expr_test": [{
                "expr": r#"count by (id) (ALERTS{alertstate="firing", namespace="nodenet"})"#,
                "eval_time": "16m",
                "exp_samples": ids.iter().map(|id| json!({"labels": format!(r#"{{id="{id}"}}"#), "value": 1})).collect::<Vec<_>>(),
            }],
        })
    };
    let run = |tests: Vec<Value>| {
        promtool_test(&json!({"rule_files": [format!("{ROOT}/monitoring/rules.yaml")], "tests": tests}))
    };
    run(vec![case("critical"), case("warning")])?;

    // promtool prints alerts only where it expected none.
    let rules = plain_rules()?;
    let mut printing = case("critical");
    let unexpected = |alert: &&Value| json!({"eval_time": "16m", "alertname": alert["alert"]});
    printing["alert_rule_test"] = alerts(&rules).iter().map(unexpected).collect();
    let printed = run(vec![printing]).unwrap_err().to_string();
    for id in &ids {
        let says = &file["findings"][id];
        let start = format!("Node: w1. {}. {}. First step", text(&says["cause"]), text(&says["hurts"]));
        let line = printed.lines().find(|line| line.contains(&format!("Runbook: `nodenet explain {id}`")));
        assert!(line.is_some_and(|line| line.contains(&start) && !line.contains("NODE")), "{id}: {line:?}");
    }
    Ok(())
}

#[test]
#[ignore = "needs helm"]
fn the_former_default_of_docs_url_gives_no_link() -> Result<()> {
    let rendered = template("nodenet", "alerts: {docsUrl: docs, prometheusRule: {enabled: true}}")?;
    assert!(rendered.contains("nodenet explain") && !rendered.contains("runbook_url"));
    Ok(())
}
