//! One node's critical alert beside another's warning, in an Alertmanager with kube-prometheus's inhibit rule.

use anyhow::{Context, Result};
use nodenet_testkit::Command;
use serde_json::{Value, json};

use crate::alerts::{alerts, read};
use crate::helm::{Release, items, output, text};

/// Runs in an empty network namespace, and prints the alerts once both are known.
const SESSION: &str = r#"
ip link set lo up
prometheus-alertmanager --config.file="$1/config.yaml" --storage.path="$1" --web.listen-address=127.0.0.1:9093 \
  --cluster.listen-address= 2>"$1/log" &
trap 'kill $!' EXIT
api() { curl -sSf --noproxy '*' --max-time 30 --retry 60 --retry-delay 1 --retry-connrefused "$@" 127.0.0.1:9093/api/v2/alerts; }
api -H 'content-type: application/json' -d "@$1/alerts.json"
for _ in $(seq 600); do
  api | jq -e 'any(.labels.alertname == "Other" and .status.state == "suppressed")' >/dev/null && api && exit
  sleep 0.1
done
exit 1"#;

fn is_warning_muted(values: &str, inhibit_rules: &Value) -> Result<bool> {
    let release = Release::with(&format!("alerts: {{prometheusRule: {{enabled: true}}, {values}}}"))?;
    let rules = alerts(&release.get("PrometheusRule", "nodenet")["spec"]);
    let firing = |rule: &Value, node: &str| {
        let mut labels = rule["labels"].clone();
        (labels["alertname"], labels["node"]) = (rule["alert"].clone(), node.into());
        json!({"labels": labels})
    };
    // A pair that any of the rules mutes. It comes last, so once it is muted, the others have been weighed.
    let control = |severity: &str| json!({"labels": {"alertname": "Other", "namespace": "a", "severity": severity}});
    let sent = json!([firing(rules[0], "w1"), firing(rules[1], "w2"), control("critical"), control("warning")]);
    let config =
        json!({"route": {"receiver": "none"}, "receivers": [{"name": "none"}], "inhibit_rules": inhibit_rules});
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("config.yaml"), config.to_string())?;
    std::fs::write(folder.path().join("alerts.json"), sent.to_string())?;
    let mut session = Command::new("unshare");
    session.args(["--map-root-user", "--net", "sh", "-euc", SESSION, "sh"]).arg(folder.path());
    let seen: Value = serde_json::from_str(&output(&mut session)?)?;
    let warning = items(&seen).iter().find(|alert| alert["labels"]["node"] == "w2").context("the warning is lost")?;
    Ok(text(&warning["status"]["state"]) == "suppressed")
}

#[test]
#[ignore = "needs helm, Alertmanager and unshare"]
fn either_remedy_keeps_another_nodes_warning_audible() -> Result<()> {
    let usual = json!([{
        "source_matchers": ["severity = critical"],
        "target_matchers": ["severity =~ warning|info"],
        "equal": ["namespace", "alertname"],
    }]);
    let docs = read("docs/reference/alerts.md")?;
    let block =
        docs.split("```yaml\n").find(|block| block.starts_with("inhibit_rules")).context("no documented rule")?;
    let documented: Value = serde_saphyr::from_str(block.split("```").next().unwrap_or_default())?;

    assert!(is_warning_muted("", &usual)?, "the usual rule no longer mutes, so the remedies prove nothing");
    assert!(!is_warning_muted("warning: {ownNames: true}", &usual)?);
    assert!(!is_warning_muted("", &documented["inhibit_rules"])?);
    Ok(())
}
