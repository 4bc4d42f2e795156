//! The incidents that ended within the last hour, which a verdict of now would otherwise hide.

use std::fmt::{self, Formatter};
use std::time::Duration;

use nodenet_core::incidents::ClusterIncident;
use nodenet_core::model::{Node, Report, Status, TimelineKind};
use nodenet_core::prose::{count, moment, span};
use nodenet_render::{incidents, style, text};
use serde::Serializer;
use serde_json::json;
use tokio::time::timeout;

use super::report::ClusterReport;
use crate::fleet::{Fleet, Member};
use crate::history::{Sources, Timeline, Window};

const LATELY: Duration = Duration::from_secs(60 * 60);
/// For the agents, and again for the Events, since what they add is only a remark.
const PATIENCE: Duration = Duration::from_secs(5);
const MOST_SHOWN: usize = 3;

/// Whom to ask. After a quiet hour that is nobody.
#[derive(Default)]
pub struct Witnesses {
    pub members: Vec<Member>,
    pub facts: Vec<Node>,
}

pub fn has_recovered_lately(report: &Report) -> bool {
    let mut closings = report.timeline.iter().filter(|entry| entry.kind == TimelineKind::Closed);
    closings.any(|entry| report.time.duration_since(entry.time).unsigned_abs() <= LATELY)
}

/// Changes no verdict. During an outage it adds nothing, since the present matters more.
pub async fn add(summary: &mut ClusterReport, fleet: &Fleet<'_>) {
    let Witnesses { members, facts } = std::mem::take(&mut summary.witnesses);
    if !matches!(summary.verdict, Status::Healthy | Status::Degraded) {
        return;
    }
    if members.is_empty() {
        summary.recent_incidents = Some(Vec::new());
        return;
    }
    let window = Window::last(LATELY, summary.time);
    let mut sources = timeout(PATIENCE, Sources::of_agents(fleet, &members, facts, window)).await.ok();
    if let Some(sources) = &mut sources {
        // Without them, the peers' records still say where a fault was.
        let _ = timeout(PATIENCE, sources.add_events(fleet)).await;
    }
    let timeline = sources.map(|sources| Timeline::of(sources, window));
    if timeline.as_ref().is_none_or(|timeline| timeline.nodes.iter().any(|node| node.gap.is_some())) {
        let nodes = count(members.len(), "node", "nodes");
        summary.notes.push(format!("findings closed on {nodes} in the last hour; see `nodenet history --since 1h`"));
    }
    let ended = |timeline: Timeline| timeline.incidents.into_iter().filter(|it| it.end.is_some()).collect();
    summary.recent_incidents = timeline.map(ended);
}

/// The worst and latest few.
pub fn write(f: &mut Formatter, recent: &[ClusterIncident]) -> fmt::Result {
    if recent.is_empty() {
        return Ok(());
    }
    let all = count(recent.len(), "incident", "incidents");
    writeln!(f, "\n{} in the last hour; see `nodenet history --since 1h`", style::bold(all))?;
    let mut shown: Vec<&ClusterIncident> = recent.iter().rev().collect();
    shown.sort_by_key(|incident| incident.severity);
    for incident in shown.into_iter().take(MOST_SHOWN) {
        let (severity, name) = (style::severity(incident.severity), text::name(&incident.finding));
        let (place, open) = (incidents::place(incident, MOST_SHOWN), span(Duration::from_secs(incident.open_seconds)));
        let end = incident.end.map(moment).unwrap_or_default();
        writeln!(f, "  - {severity} {name} {place}, for {open}, until {end}")?;
    }
    Ok(())
}

/// Without the records and the evidence, which `nodenet history` has.
pub fn in_brief<S: Serializer>(recent: &Option<Vec<ClusterIncident>>, serializer: S) -> Result<S::Ok, S::Error> {
    let Some(recent) = recent else { return serializer.serialize_none() };
    serializer.collect_seq(recent.iter().map(|it| {
        json!({
            "id": it.id, "finding": {"id": it.finding.id}, "severity": it.severity, "place": it.place, "at": it.at,
            "felt_on": it.felt_on, "start": it.start, "end": it.end, "open_seconds": it.open_seconds,
        })
    }))
}
