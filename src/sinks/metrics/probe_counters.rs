//! Counts of every try.

use std::collections::BTreeMap;
use std::time::Duration;

use nodenet_core::model::{Attempt, ProbeId, Reason};
use prometheus::core::Collector;
use prometheus::{HistogramOpts, HistogramVec, IntCounterVec, Opts, Registry};
use strum::IntoEnumIterator;
use tokio::time::Instant;

use super::probe_labels::ProbeLabels;

pub const BUCKETS: [f64; 5] = [0.001, 0.005, 0.025, 0.1, 0.5];

/// Longer than any probe waits for its turn, so that only one that is no longer planned loses its series.
pub const FORGET_AFTER: Duration = Duration::from_mins(15);

pub struct ProbeCounters {
    tries: IntCounterVec,
    errors: IntCounterVec,
    durations: HistogramVec,
    last_tried: BTreeMap<ProbeLabels, Instant>,
}

impl ProbeCounters {
    pub fn register(registry: &Registry) -> prometheus::Result<Self> {
        let tries = Opts::new("nodenet_probes_total", "Tries, by their result.");
        let errors = Opts::new("nodenet_probe_errors_total", "Failed tries, by their reason.");
        let durations = HistogramOpts::new("nodenet_probe_duration_seconds", "The time taken by tries that passed.");
        let try_labels = ["probe", "vantage", "family", "protocol", "result"];
        Ok(Self {
            tries: registered(registry, IntCounterVec::new(tries, &try_labels)?)?,
            errors: registered(registry, IntCounterVec::new(errors, &["probe", "reason"])?)?,
            durations: registered(
                registry,
                HistogramVec::new(durations.buckets(BUCKETS.into()), &["probe", "vantage"])?,
            )?,
            last_tried: BTreeMap::new(),
        })
    }

    pub fn record(&mut self, probe: &ProbeId, attempt: &Attempt) {
        let Some(labels) = ProbeLabels::of(probe.kind, probe.vantage, probe.family, probe.protocol) else { return };
        if self.last_tried.insert(labels, Instant::now()).is_none() {
            // `rate()` misses the first rise of a counter that was not seen at zero.
            for result in ["ok", "fail"] {
                self.tries.with_label_values(&labels.with_result(result));
            }
        }
        if let Some(failure) = &attempt.failure {
            self.tries.with_label_values(&labels.with_result("fail")).inc();
            // Each value of the label costs a series for every probe.
            let reason = if failure.reason == Reason::NoData { Reason::Malformed } else { failure.reason };
            self.errors.with_label_values(&[labels.probe, reason.into()]).inc();
            return;
        }
        self.tries.with_label_values(&labels.with_result("ok")).inc();
        if labels.is_timed() {
            let seconds = Duration::from_micros(attempt.micros).as_secs_f64();
            self.durations.with_label_values(&[labels.probe, labels.vantage]).observe(seconds);
        }
    }

    pub fn forget_idle(&mut self) {
        let idle: Vec<_> = self.last_tried.extract_if(.., |_, tried| tried.elapsed() > FORGET_AFTER).collect();
        // Removing fails only for a series that was never made.
        for (gone, _) in idle {
            for result in ["ok", "fail"] {
                let _ = self.tries.remove_label_values(&gone.with_result(result));
            }
            let mut same_probe = self.last_tried.keys().filter(|live| live.probe == gone.probe).peekable();
            if same_probe.peek().is_none() {
                for reason in Reason::iter() {
                    let _ = self.errors.remove_label_values(&[gone.probe, reason.into()]);
                }
            }
            if !same_probe.any(|live| live.vantage == gone.vantage) {
                let _ = self.durations.remove_label_values(&[gone.probe, gone.vantage]);
            }
        }
    }
}

fn registered<C: Collector + Clone + 'static>(registry: &Registry, collector: C) -> prometheus::Result<C> {
    registry.register(Box::new(collector.clone()))?;
    Ok(collector)
}
