//! From a healthy cluster through one fault, as Prometheus, Alertmanager and the dashboards see it.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;

use super::panels::Panels;
use super::prometheus::{Stack, check_metrics_are_clean};
use crate::harness::{Lab, PATIENCE, eventually, throughout};

/// Warnings wait no longer than critical findings here, so that a second page would show.
const QUICK_ALERTS: &str = "alerts.critical.for=8s,alerts.warning.for=8s,alerts.bridge=5s";

fn scale_dns(lab: &Lab, replicas: &str) -> Result<String> {
    lab.kubectl(&["-n", "kube-system", "scale", "deployment/coredns", "--replicas", replicas])
}

pub fn run(lab: &Lab) -> Result<()> {
    let mut stack = Stack::start(lab, QUICK_ALERTS, "2s")?;
    let healthy = eventually("the dashboards show three healthy nodes", PATIENCE, || {
        stack.check_rules_evaluate()?;
        let panels = Panels::read(&stack)?;
        panels.shows("fleet/Healthy/A", &[], "3")?;
        panels.shows("fleet/Failing/A", &[], "0")?;
        panels.shows("node/Verdict/A", &[], "1")?;
        panels.shows("fleet/The 15 fullest pools/C", &[("node", "w1"), ("cidr", "10.244.11.0/24")], "253")?;
        let alerts = stack.query("ALERTS")?;
        ensure!(alerts.is_empty(), "pending on a healthy cluster: {alerts:?}");
        ensure!(!panels.empty_queries().iter().any(|query| query.contains("DNS latency")), "no latency yet");
        Ok(panels)
    })?;
    check_metrics_are_clean(lab)?;

    let broken = break_dns(lab, &mut stack)?;
    eventually("the one alert is resolved", PATIENCE, || {
        let statuses: Vec<_> = stack.notifications()?.iter().map(|notification| &notification["status"]).collect();
        ensure!(statuses == ["firing", "resolved"], "{statuses:?}");
        Ok(())
    })?;
    let silent = block_scrapes(lab, &stack)?;
    stack.check_rules_evaluate()?;

    let mut never = healthy.empty_queries();
    never.retain(|query| broken.empty_queries().contains(query) && silent.empty_queries().contains(query));
    ensure!(never.is_empty(), "these queries never gave a series: {never:?}");
    Ok(())
}

fn break_dns(lab: &Lab, stack: &mut Stack) -> Result<Panels> {
    let _mend = lab.undo(|lab| scale_dns(lab, "2"));
    scale_dns(lab, "0")?;
    let first = eventually("a notification arrives", PATIENCE, || {
        stack.notifications()?.first().cloned().ok_or_else(|| anyhow::anyhow!("none yet"))
    })?;
    let labels = json!({"alertname": "NodenetDnsFailing", "id": "dns-no-endpoints", "level": "critical", "severity": "critical", "namespace": "nodenet"});
    let alert = &first["alerts"][0];
    ensure!(alert["labels"] == labels, "{first:#}");
    let description = alert["annotations"]["description"].as_str().unwrap_or_default();
    for part in ["w1", "has no ready pod", "No pod can resolve", "First step", "`nodenet explain dns-no-endpoints`"] {
        ensure!(description.contains(part) && alert["annotations"]["runbook_url"].is_null(), "{first:#}");
    }
    throughout("there is one notification", Duration::from_secs(10), || {
        let all = stack.notifications()?;
        ensure!(all.len() == 1, "{all:#?}");
        Ok(())
    })?;
    check_metrics_are_clean(lab)?;
    eventually("the dashboards show the cause", PATIENCE, || {
        let panels = Panels::read(stack)?;
        panels.shows("fleet/Failing/A", &[], "3")?;
        panels.shows("fleet/Healthy/A", &[], "0")?;
        panels.shows("fleet/Why, and since when/A", &[("id", "dns-no-endpoints")], "3")?;
        panels.shows("fleet/What the findings mean/A", &[("meaning", "dns-no-endpoints")], "3")?;
        panels.shows("node/Findings over time/A", &[("id", "dns-no-endpoints")], "4")?;
        panels.shows("node/Checks/A", &[("check", "dns")], "4")?;
        panels.shows("node/Verdict/A", &[], "4")?;
        Ok(panels)
    })
}

fn block_scrapes(lab: &Lab, stack: &Stack) -> Result<Panels> {
    const RULE: &str = "INPUT -i eth0 -p tcp --dport 9977 -j REJECT --reject-with tcp-reset";
    lab.sh("w1", &format!("iptables -I {RULE}"))?;
    let _mend = lab.undo(|lab| lab.sh("w1", &format!("iptables -D {RULE}")));
    eventually("a silent node is unknown", PATIENCE, || {
        let panels = Panels::read(stack)?;
        panels.shows("fleet/Unknown/A", &[], "1")?;
        panels.shows("fleet/Healthy/A", &[], "2")?;
        panels.shows("fleet/Unknown or silent/A", &[("node", "w1")], "0")?;
        panels.shows("node/Verdict/A", &[], "2")?;
        Ok(panels)
    })
}
