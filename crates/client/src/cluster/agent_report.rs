//! One agent's report.

use http::StatusCode;
use jiff::Timestamp;
use nodenet_core::model::{Check, Finding, Report, Status};
use serde::de::DeserializeOwned;
use serde::de::value::{Error, StrDeserializer};

use super::summary::Answer;
use super::{links, node_pool};
use crate::api::Reply;
use crate::fleet::Unreached;
use crate::report::parse_report;

/// `get` gives the agent's reply for a path.
pub async fn ask(get: impl AsyncFn(&str) -> Result<Reply, Unreached>) -> Answer {
    slim(ask_whole(get).await)
}

/// Thousands of reports are held at once, and the summary has no use for the bulk of each.
pub fn slim(mut answer: Answer) -> Answer {
    if let Answer::Report { report, .. } = &mut answer {
        (report.probes, report.timeline) = (links::telling_probes(&report.probes), Vec::new());
    }
    answer
}

pub async fn ask_whole(get: impl AsyncFn(&str) -> Result<Reply, Unreached>) -> Answer {
    fetch(get).await.unwrap_or_else(|unreached| match unreached {
        Unreached::Missing(why) => Answer::Missing(why),
        Unreached::Silent(why) => Answer::Silent(why),
        Unreached::Denied(why) => Answer::Denied(why),
    })
}

async fn fetch(get: impl AsyncFn(&str) -> Result<Reply, Unreached>) -> Result<Answer, Unreached> {
    let status = get("/status").await?;
    let restricted = status.status == StatusCode::FORBIDDEN;
    let report = if restricted {
        let (health, metrics) = (get("/healthz").await?, body(get("/metrics").await?)?);
        from_open_routes(&String::from_utf8_lossy(&health.body), &String::from_utf8_lossy(&metrics)).ok_or_else(
            || Unreached::Silent(format!("/healthz and /metrics give no verdict: {}", health.complaint())),
        )?
    } else {
        parse_report(&body(status)?).map_err(Unreached::Silent)?
    };
    Ok(Answer::Report { report: Box::new(report), restricted })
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
                id: label("id"),
                severity: word(&label("level"))?,
                scope: word(&label("scope"))?,
                family: label("family"),
                subject: label("subject").into(),
                since: Timestamp::from_second(value).ok()?,
                summary: String::new(),
                evidence: Vec::new(),
                next_step: String::new(),
                explains: Vec::new(),
                checks: Vec::new(),
                change: None,
                path: Vec::new(),
                breaks: Vec::new(),
                firewall: Vec::new(),
                flapping: false,
                unverifiable: false,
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
