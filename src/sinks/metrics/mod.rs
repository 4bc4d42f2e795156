//! Prometheus metrics. Gauges are made afresh from the report on each scrape, so none can go stale.

mod gauges;
mod open_times;
mod probe_counters;
mod probe_labels;
mod scrape;
#[cfg(test)]
mod tests;

use jiff::Timestamp;
use nodenet_core::model::{Attempt, ProbeId, Report};
use prometheus::process_collector::ProcessCollector;
use prometheus::proto::{MetricFamily, MetricType};
use prometheus::{Registry, TextEncoder};

use self::open_times::OpenTimes;
use self::probe_counters::ProbeCounters;
use self::scrape::Scrape;

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// The most series that a node has.
const SERIES_BUDGET: usize = 400;
/// Two for each.
const KEPT_FOR_FINDINGS: usize = 12;

pub struct Metrics {
    probes: ProbeCounters,
    open_times: OpenTimes,
    /// What outlives a scrape: the probes' counters and the process's own.
    lasting: Registry,
}

impl Metrics {
    #[expect(clippy::expect_used, reason = "names and labels are constants")]
    pub fn new() -> Self {
        let build = || {
            let lasting = Registry::new();
            lasting.register(Box::new(ProcessCollector::for_self()))?;
            let probes = ProbeCounters::register(&lasting)?;
            prometheus::Result::Ok(Self { probes, open_times: OpenTimes::default(), lasting })
        };
        build().expect("metric names are valid and unique")
    }

    pub fn record(&mut self, probe: &ProbeId, attempt: &Attempt) {
        self.probes.record(probe, attempt);
    }

    pub fn record_findings(&mut self, report: &Report) {
        self.open_times.record(&report.findings);
    }

    pub fn render(&mut self, report: &Report, last_round: Option<Timestamp>) -> prometheus::Result<String> {
        TextEncoder::new().encode_to_string(&self.gather(report, last_round)?)
    }

    fn gather(&mut self, report: &Report, last_round: Option<Timestamp>) -> prometheus::Result<Vec<MetricFamily>> {
        self.probes.forget_idle();
        let mut families = self.lasting.gather();
        let mut scrape = Scrape::default();
        gauges::verdict(&scrape, report, last_round);
        gauges::probes(&scrape, report);
        gauges::outside_lookup(&scrape, report);
        gauges::pools(&scrape, report);
        gauges::families(&scrape, report);
        families.extend(scrape.take());

        // Only findings and targets have no small bound of their own.
        let room = |families: &[MetricFamily]| SERIES_BUDGET.saturating_sub(families.iter().map(series_count).sum());
        gauges::targets(&scrape, report, room(&families).saturating_sub(KEPT_FOR_FINDINGS));
        families.extend(scrape.take());
        gauges::findings(&scrape, report, room(&families));
        families.extend(scrape.take());
        families.extend(self.open_times.gather(room(&families))?);
        gauges::target_durations(&scrape, report, room(&families));
        families.extend(scrape.take());

        families.sort_by(|a, b| a.name().cmp(b.name()));
        Ok(families)
    }
}

fn series_count(family: &MetricFamily) -> usize {
    let each = match family.get_field_type() {
        // Also `+Inf`, the sum and the count.
        MetricType::HISTOGRAM => probe_counters::BUCKETS.len() + 3,
        _ => 1,
    };
    family.get_metric().len() * each
}
