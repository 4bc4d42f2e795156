//! One agent's report.

use std::collections::BTreeMap;

use http::StatusCode;
use jiff::Timestamp;
use nodenet_core::model::{Check, Finding, Report, Status};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde::de::value::{Error, StrDeserializer};

use super::{links, node_pool};
use crate::api::Reply;
use crate::fleet::Unreached;
use crate::report::parse_report;

#[derive(Clone)]
pub struct AgentReport {
    pub report: Report,
    pub access: Access,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    #[serde(rename = "answered")]
    Full,
    /// `restrictRoutes` is set, so the report has no evidence.
    Restricted,
}

/// By node.
pub type AgentReports = BTreeMap<String, Result<AgentReport, Unreached>>;

impl AgentReport {
    pub fn full(report: Report) -> Self {
        Self { report, access: Access::Full }
    }

    /// Without the bulk of it, since thousands of reports are held at once.
    pub fn slim(mut self) -> Self {
        (self.report.probes, self.report.timeline) = (links::mesh_probes(&self.report.probes), Vec::new());
        self.report.topology = None;
        self
    }
}

/// The slim report. `get` gives the agent's reply for a path.
pub async fn ask(get: impl AsyncFn(&str) -> Result<Reply, Unreached>) -> Result<AgentReport, Unreached> {
    ask_whole(get).await.map(AgentReport::slim)
}

pub async fn ask_whole(get: impl AsyncFn(&str) -> Result<Reply, Unreached>) -> Result<AgentReport, Unreached> {
    let status = get("/status").await?;
    let access = if status.status == StatusCode::FORBIDDEN { Access::Restricted } else { Access::Full };
    let report = if access == Access::Restricted {
        let (health, metrics) = (get("/healthz").await?, body(get("/metrics").await?)?);
        from_open_routes(&String::from_utf8_lossy(&health.body), &String::from_utf8_lossy(&metrics)).ok_or_else(
            || Unreached::Silent(format!("/healthz and /metrics give no verdict: {}", health.complaint())),
        )?
    } else {
        parse_report(&body(status)?).map_err(Unreached::Silent)?
    };
    Ok(AgentReport { report, access })
}

fn body(reply: Reply) -> Result<bytes::Bytes, Unreached> {
    if reply.status.is_success() { Ok(reply.body) } else { Err(Unreached::Silent(reply.complaint())) }
}

/// What an agent with `restrictRoutes` gives away: the verdict from `/healthz`, the rest from `/metrics`.
pub fn from_open_routes(health: &str, metrics: &str) -> Option<Report> {
    let mut report = Report { verdict: word(health.split_once(':')?.0)?, ..Report::default() };
    let (_, families) = nom_openmetrics::parser::prometheus(metrics).ok()?;
    for sample in families.iter().flat_map(|family| &family.samples) {
        let label =
            |name| sample.labels().iter().find(|it| it.name == name).map(|it| it.value.clone()).unwrap_or_default();
        let value = sample.number() as i64;
        match sample.name() {
            "nodenet_check_status" if value == 1 => {
                report.checks.extend(word::<Check>(&label("check")).zip(word::<Status>(&label("status"))));
            }
            "nodenet_finding_since_timestamp_seconds" => report.findings.push(Finding {
                family: label("family"),
                subject: label("subject").into(),
                ..Finding::bare(
                    label("id"),
                    word(&label("level"))?,
                    word(&label("scope"))?,
                    Timestamp::from_second(value).ok()?,
                )
            }),
            name => node_pool::add_sample(&mut report.pools, name, label, value),
        }
    }
    report.findings.sort_by_key(|finding| finding.severity);
    Some(report)
}

fn word<T: DeserializeOwned>(text: &str) -> Option<T> {
    T::deserialize(StrDeserializer::<Error>::new(text)).ok()
}
