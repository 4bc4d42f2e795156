//! A node whose pods are cut off for 90 s in every 180, under the default rules and scrape interval.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::prometheus::Stack;
use crate::harness::{Lab, PATIENCE, eventually, throughout};

const SPELL: Duration = Duration::from_secs(90);
/// Only the wait for the end is shortened. It still spans the gaps.
const VALUES: &str = "alerts.repeated.hold=4m";
const UNTIL_RESOLVED: Duration = Duration::from_mins(8);

fn forward(lab: &Lab, setting: u8) -> Result<String> {
    lab.sh("w2", &format!("sysctl -qw net.ipv4.ip_forward={setting}"))
}

fn statuses(stack: &mut Stack) -> Result<Vec<Value>> {
    Ok(stack.notifications()?.iter().map(|notification| notification["status"].clone()).collect())
}

pub fn run(lab: &Lab) -> Result<()> {
    let mut stack = Stack::start(lab, VALUES, "30s")?;
    eventually("the rules are evaluated", PATIENCE, || stack.check_rules_evaluate())?;
    let _mend = lab.undo(|lab| forward(lab, 1));
    for (step, setting) in [0, 1, 0, 1, 0, 1].into_iter().enumerate() {
        forward(lab, setting)?;
        let most = usize::from(step >= 2);
        throughout("one outage is no page, and several are one", SPELL, || {
            let all = stack.notifications()?;
            ensure!(all.len() <= most, "{all:#?}");
            Ok(())
        })?;
    }
    ensure!(statuses(&mut stack)? == ["firing"], "no page after three outages");
    let alert = stack.notifications()?[0]["alerts"][0].clone();
    let labels = json!({
        "alertname": "NodenetServiceNetworkFailing", "id": "ip-forwarding-off", "node": "w2",
        "level": "critical", "severity": "critical", "namespace": "nodenet",
    });
    let description = alert["annotations"]["description"].as_str().unwrap_or_default();
    ensure!(alert["labels"] == labels && description.contains("It comes and goes"), "{alert:#}");

    let counted =
        stack.query(r#"nodenet_finding_open_seconds_total{node="w2", id="ip-forwarding-off"} > 240 < 330"#)?;
    ensure!(counted.len() == 1, "the agent has not counted three spells of 90 s");
    eventually("the one alert is resolved", UNTIL_RESOLVED, || {
        let statuses = statuses(&mut stack)?;
        ensure!(statuses == ["firing", "resolved"], "{statuses:?}");
        Ok(())
    })?;
    stack.check_rules_evaluate()
}
