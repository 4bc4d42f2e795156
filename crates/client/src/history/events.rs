//! Records pieced together from the Events that agents wrote, for nodes that no longer give their own.

use std::collections::BTreeMap;

use jiff::Timestamp;
use nodenet_core::diagnose::definition;
use nodenet_core::engine::CLOSING_EVENT_DELAY;
use nodenet_core::model::{Finding, Incident, Severity, step};
use nodenet_k8s::Event;

use super::Sources;
use crate::api::{Api, Query};

/// What one Event says.
enum News {
    Opened(Finding),
    Closed(Finding),
}

pub async fn recover(api: &Api, sources: &Sources) -> Result<Vec<Incident>, String> {
    let created: BTreeMap<&str, Option<Timestamp>> = sources.facts.iter().map(|it| (&*it.name, it.created)).collect();
    let mut records = records(list(api, "source=nodenet").await?);
    // The time after which a record cannot have gone on. `None` while its node is there, and only silent.
    let made_anew = |record: &Incident| created.get(&*record.node)?.filter(|created| record.start < *created);
    let has_left = |record: &Incident| !created.contains_key(&*record.node) || made_anew(record).is_some();
    records.retain(|record| match sources.lists.get(&*record.node) {
        Some(Ok(list)) => has_left(record) && !list.incidents.iter().any(|own| tells_the_same(own, record)),
        Some(Err(_)) => true,
        None => has_left(record),
    });
    let unended: Vec<&mut Incident> = records.iter_mut().filter(|it| it.end.is_none() && has_left(it)).collect();
    let removals = if unended.is_empty() { Vec::new() } else { list(api, "reason=RemovingNode").await? };
    for record in unended {
        let of_its_node = removals.iter().filter(|event| record.node == event.involved_object.name);
        let removed = of_its_node.filter_map(|event| event.last_timestamp).filter(|time| *time >= record.start);
        record.close(removed.chain(made_anew(record)).min().unwrap_or(sources.time));
        record.end_unseen = true;
    }
    Ok(records)
}

/// A Node has no namespace, so its Events are in `default`.
async fn list(api: &Api, field: &str) -> Result<Vec<Event>, String> {
    let field = Some(format!("involvedObject.kind=Node,{field}"));
    api.list(Query { namespace: Some("default"), field, labels: None }).await.map_err(|error| error.cause)
}

fn tells_the_same(own: &Incident, recovered: &Incident) -> bool {
    own.is_of(&recovered.finding) && own.start <= recovered.start && own.lasted_until(recovered.start)
}

/// The Events go through the same steps as an agent's reports do.
fn records(mut events: Vec<Event>) -> Vec<Incident> {
    events.sort_by_key(|event| event.last_timestamp);
    let mut by_node: BTreeMap<&str, Vec<Incident>> = BTreeMap::new();
    for (event, news) in events.iter().filter_map(|event| Some((event, read(event)?))) {
        let node = &*event.involved_object.name;
        let records = by_node.entry(node).or_default();
        match news {
            News::Opened(finding) => match records.iter_mut().rfind(|record| record.is_continued_by(&finding)) {
                Some(record) => drop(record.follow(&finding, finding.since)),
                None => records.push(Incident { from_events: true, ..Incident::opened(node.into(), finding, 0) }),
            },
            News::Closed(finding) => {
                let open = records.iter_mut().filter(|record| record.end.is_none() && record.is_of(&finding));
                open.for_each(|it| it.close(finding.since.checked_sub(CLOSING_EVENT_DELAY).unwrap_or(finding.since)));
            }
        }
    }
    by_node.into_values().flatten().collect()
}

/// Reads "ID FAMILY SUBJECT: SUMMARY Evidence: A; B. Severity: S. Next: STEPS" and "ID FAMILY SUBJECT has cleared."
///
/// Others than agents may write Events, so their steps are never passed on.
fn read(event: &Event) -> Option<News> {
    let time = event.last_timestamp?;
    if event.reason == "NetworkFindingClosed" {
        return named(event.message.strip_suffix(" has cleared.")?, time).map(News::Closed);
    }
    let (name, rest) = event.message.split_once(": ").filter(|_| event.reason == "NetworkFindingOpened")?;
    let (told, severity) = rest.split_once(" Severity: ")?;
    let (summary, evidence) = told.split_once(" Evidence: ").unwrap_or((told, ""));
    let evidence = evidence.strip_suffix('.').unwrap_or(evidence).split("; ").filter(|line| !line.is_empty());
    Some(News::Opened(Finding {
        severity: if severity.starts_with("critical") { Severity::Critical } else { Severity::Warning },
        summary: summary.into(),
        evidence: evidence.map(String::from).collect(),
        ..named(name, time)?
    }))
}

fn named(name: &str, since: Timestamp) -> Option<Finding> {
    let mut words = name.split(' ').peekable();
    let definition = definition(words.next()?)?;
    Some(Finding {
        family: words.next_if(|word| ["ipv4", "ipv6"].contains(word)).unwrap_or_default().into(),
        subject: Vec::from_iter(words).join(" ").into(),
        checks: definition.checks.into(),
        advice: [step("Read the runbook.").runbook(definition.id)].into(),
        ..Finding::bare(definition.id.into(), Severity::Warning, definition.scope, since)
    })
}
