//! The gauges of one scrape. A registry would check and hash each name and label anew, for a single use.

use std::cell::RefCell;
use std::collections::BTreeMap;

use nodenet_render::plain;
use prometheus::proto::{self, LabelPair, Metric, MetricFamily, MetricType};

#[derive(Default)]
pub struct Scrape(RefCell<Vec<Family>>);

struct Family {
    name: &'static str,
    help: &'static str,
    /// By their labels, each a name and a value.
    series: BTreeMap<Vec<(&'static str, String)>, f64>,
}

/// With `N` labels.
pub struct Gauge<'a, const N: usize> {
    scrape: &'a Scrape,
    place: usize,
    labels: [&'static str; N],
}

impl Scrape {
    pub fn gauge<const N: usize>(
        &self,
        name: &'static str,
        help: &'static str,
        labels: [&'static str; N],
    ) -> Gauge<'_, N> {
        let mut families = self.0.borrow_mut();
        families.push(Family { name, help, series: BTreeMap::new() });
        Gauge { scrape: self, place: families.len() - 1, labels }
    }

    /// Those set since the last call.
    pub fn take(&mut self) -> impl Iterator<Item = MetricFamily> + use<> {
        self.0.take().into_iter().filter(|family| !family.series.is_empty()).map(|Family { name, help, series }| {
            let mut family = MetricFamily::default();
            family.set_name(name.into());
            family.set_help(help.into());
            family.set_field_type(MetricType::GAUGE);
            family.set_metric(series.into_iter().map(metric).collect());
            family
        })
    }
}

fn metric((labels, value): (Vec<(&str, String)>, f64)) -> Metric {
    let pair = |(name, value): (&str, String)| {
        let mut pair = LabelPair::default();
        pair.set_name(name.into());
        pair.set_value(value);
        pair
    };
    let (mut metric, mut gauge) = (Metric::from_label(labels.into_iter().map(pair).collect()), proto::Gauge::default());
    gauge.set_value(value);
    metric.set_gauge(gauge);
    metric
}

impl<const N: usize> Gauge<'_, N> {
    pub fn set(&self, values: [&str; N], value: impl Into<i64>) {
        self.set_fraction(values, value.into() as f64);
    }

    pub fn set_fraction(&self, values: [&str; N], value: f64) {
        let mut labels: Vec<_> = self.labels.into_iter().zip(values.map(|text| plain(text).into_owned())).collect();
        labels.sort_unstable_by_key(|(name, _)| *name);
        self.scrape.0.borrow_mut()[self.place].series.insert(labels, value);
    }

    pub fn set_all_passed<'a>(&self, results: impl Iterator<Item = ([&'a str; N], bool)>) {
        let mut all_passed = BTreeMap::new();
        for (labels, passed) in results {
            *all_passed.entry(labels).or_insert(true) &= passed;
        }
        for (labels, passed) in all_passed {
            self.set(labels, passed);
        }
    }
}
