//! The chart's alerts, and the runbooks behind each.

use nodenet_core::diagnose;
use nodenet_runbooks::{RUNBOOKS, Runbook};
use regex_lite::Regex;
use serde::Deserialize;

#[derive(Clone)]
pub struct Alert {
    pub name: String,
    pub runbooks: Vec<&'static Runbook>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct File {
    alerts: Vec<Declared>,
    agent_alerts: Vec<Declared>,
}

#[derive(Deserialize)]
struct Declared {
    name: String,
    /// A regular expression.
    ids: String,
}

pub fn alerts() -> Vec<Alert> {
    let file: File = serde_saphyr::from_str(include_str!("../../chart/alerts.yaml")).unwrap_or_default();
    let in_the_template = [("NodenetScrapesLost", "scrapes-lost"), ("NodenetHeartbeat", "heartbeat")];
    let in_the_template = in_the_template.map(|(name, ids)| Declared { name: name.into(), ids: ids.into() });
    let is_finding = |runbook: &Runbook| diagnose::definition(runbook.id).is_some();
    let alert = |Declared { name, ids }, of_findings: bool| {
        let pattern = Regex::new(&format!("^(?:{ids})$")).ok()?;
        let is_behind = |runbook: &&Runbook| is_finding(runbook) == of_findings && pattern.is_match(runbook.id);
        Some(Alert { name, runbooks: RUNBOOKS.iter().filter(is_behind).collect() })
    };
    let on_agents = file.agent_alerts.into_iter().chain(in_the_template).filter_map(|declared| alert(declared, false));
    let mut alerts: Vec<_> =
        file.alerts.into_iter().filter_map(|declared| alert(declared, true)).chain(on_agents).collect();
    let has_alert = |id| alerts.iter().flat_map(|alert| &alert.runbooks).any(|runbook| runbook.id == id);
    let runbooks = RUNBOOKS.iter().filter(|runbook| is_finding(runbook) && !has_alert(runbook.id)).collect();
    alerts.push(Alert { name: "NodenetOtherFinding".into(), runbooks });
    alerts
}
