//! How long each finding has been open in all, so that alerts count outages which fall between two scrapes.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use nodenet_core::hide::Public;
use nodenet_core::model::{Finding, Severity};
use nodenet_render::plain;
use prometheus::core::Collector;
use prometheus::proto::MetricFamily;
use prometheus::{CounterVec, Opts};
use tokio::time::Instant;

use super::probe_counters::FORGET_AFTER;

#[derive(Default)]
pub struct OpenTimes(BTreeMap<Labels, OpenTime>);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Labels {
    level: Severity,
    id: String,
    scope: &'static str,
    subject: String,
}

struct OpenTime {
    total: Duration,
    counted_until: Instant,
    is_open: bool,
}

impl OpenTimes {
    /// These findings are open from now until the next call.
    pub fn record(&mut self, findings: &[Finding]) {
        let now = Instant::now();
        for time in self.0.values_mut().filter(|time| time.is_open) {
            *time = OpenTime { total: time.total + (now - time.counted_until), counted_until: now, is_open: false };
        }
        // Every audience gets the same counters.
        for finding in findings.iter().filter(|finding| Public::shows(&finding.subject)) {
            let (id, subject) = (plain(&finding.id).into_owned(), plain(&finding.subject).into_owned());
            let labels = Labels { level: finding.severity, id, scope: finding.scope.into(), subject };
            let total = self.0.get(&labels).map_or(Duration::ZERO, |time| time.total);
            self.0.insert(labels, OpenTime { total, counted_until: now, is_open: true });
        }
        self.0.retain(|_, time| now - time.counted_until <= FORGET_AFTER);
    }

    /// At most `room` series: critical findings first, and then those that were open last.
    pub fn gather(&self, room: usize) -> prometheus::Result<Vec<MetricFamily>> {
        if self.0.is_empty() || room == 0 {
            return Ok(Vec::new());
        }
        let name = Opts::new("nodenet_finding_open_seconds_total", "How long a finding has been active, in all.");
        let counters = CounterVec::new(name, &["id", "level", "scope", "subject"])?;
        let mut ranked: Vec<_> = self.0.iter().collect();
        ranked.sort_by_key(|(labels, time)| (labels.level, Reverse(time.counted_until)));
        for (labels, time) in ranked.into_iter().take(room) {
            let values = [labels.id.as_str(), labels.level.into(), labels.scope, labels.subject.as_str()];
            counters.get_metric_with_label_values(&values)?.inc_by(time.total.as_secs_f64());
        }
        Ok(counters.collect())
    }
}
