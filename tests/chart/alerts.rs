//! The alerts. The cases themselves are in alerts/, for promtool.

use std::fs;
use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};

use crate::helm::{EVERYTHING, ROOT, Release, file_of, items, output, text};

const CASES: [&str; 3] =
    ["tests/chart/alerts/findings.yaml", "tests/chart/alerts/incidents.yaml", "tests/chart/alerts/agents.yaml"];

fn read(path: &str) -> Result<String> {
    Ok(fs::read_to_string(format!("{ROOT}/{path}"))?)
}

fn plain_rules() -> Result<Value> {
    Ok(serde_saphyr::from_str(&read("monitoring/rules.yaml")?)?)
}

fn alerts(rules: &Value) -> Vec<&Value> {
    items(&rules["groups"][0]["rules"]).iter().filter(|rule| rule["alert"].is_string()).collect()
}

#[test]
#[ignore = "needs promtool"]
fn the_cases_pass() -> Result<()> {
    output(Command::new("promtool").args(["test", "rules"]).args(CASES)).map(drop)
}

#[test]
#[ignore = "needs promtool"]
fn the_plain_rules_pass_promtool() -> Result<()> {
    output(Command::new("promtool").args(["check", "rules", "--lint-fatal", "monitoring/rules.yaml"])).map(drop)
}

#[test]
fn every_alert_has_a_firing_case_a_runbook_and_a_line_in_the_docs() -> Result<()> {
    let (rules, docs) = (plain_rules()?, read("docs/alerts.md")?);
    let cases: String = CASES.into_iter().map(read).collect::<Result<_>>()?;
    assert!(!alerts(&rules).is_empty());
    for alert in alerts(&rules) {
        let name = text(&alert["alert"]);
        assert!(cases.contains(&format!("alertname=\"{name}\"")), "{name} fires in no case");
        assert!(docs.contains(&format!("`{name}`")), "{name} is not in the docs");
        match text(&alert["annotations"]["runbook_url"]).split_once('#') {
            Some((_, heading)) => assert!(docs.contains(&format!("### {heading}\n")), "no section {heading}"),
            None => assert_eq!(alert["annotations"]["runbook_url"], "docs/runbooks/{{ $labels.id }}.md"),
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs helm"]
fn the_prometheus_rule_and_the_plain_file_agree() -> Result<()> {
    let release = Release::with("alerts: {prometheusRule: {enabled: true}}")?;
    assert_eq!(release.get("PrometheusRule", "nodenet")["spec"], plain_rules()?);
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
    assert_eq!((&first["for"], &first["labels"]), (&json!("1m"), &json!({"severity": "page", "team": "net"})));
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
    output(Command::new("promtool").args(["test", "rules"]).arg(file_of(&case.to_string())?.path())).map(drop)
}
