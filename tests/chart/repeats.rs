//! Outages that add up. Each case of alerts/repeats.yaml is turned into the series that Prometheus would scrape.
//!
//! Every case runs with several starts, and with and without the agent's counter. Each such trial is a cluster of its
//! own in one Prometheus, and all have the same nodes.

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::alerts::{plain_rules, read};
use crate::helm::{file_of, promtool_test};

const NODES: [&str; 5] = ["cp", "w1", "w2", "w3", "w4"];
/// The second at which a case begins. These meet the scrapes in different ways.
const STARTS: [u32; 3] = [60, 83, 97];
const END: u32 = 50 * 60;
const RESTART_TAKES: u32 = 25;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    name: String,
    findings: Vec<Finding>,
    /// When w2 cannot be scraped.
    #[serde(default)]
    unreachable: Vec<Spells>,
    /// When w2's agent restarts.
    #[serde(default)]
    restarts: Vec<u32>,
    /// Scrapes alone may miss or misjudge these outages.
    #[serde(default)]
    needs_counter: bool,
    #[serde(default)]
    pages: Vec<Page>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Finding {
    nodes: Vec<String>,
    labels: String,
    open: Vec<Spells>,
}

/// The first one's start, its length, the time from one start to the next, and their number.
#[derive(Deserialize)]
struct Spells(u32, u32, u32, u32);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Page {
    /// A matcher on the alert's labels.
    alert: String,
    fires_by: u32,
    ends_by: u32,
}

struct Trial<'a> {
    case: &'a Case,
    start: u32,
    has_counter: bool,
    scrape_interval: usize,
}

impl Trial<'_> {
    fn cluster(&self) -> String {
        format!(r#"cluster="{}, from {}, counter {}""#, self.case.name, self.start, self.has_counter)
    }

    fn is_within(&self, all: &[Spells], time: u32) -> bool {
        all.iter().any(|&Spells(first, length, period, number)| {
            time.checked_sub(self.start + first).is_some_and(|age| age / period < number && age % period < length)
        })
    }

    fn last_restart(&self, node: &str, time: u32) -> Option<u32> {
        self.case.restarts.iter().map(|at| self.start + at).rfind(|at| node == "w2" && *at <= time)
    }

    fn answers(&self, node: &str, time: u32) -> bool {
        let is_starting = self.last_restart(node, time).is_some_and(|at| time < at + RESTART_TAKES);
        !(is_starting || node == "w2" && self.is_within(&self.case.unreachable, time))
    }

    fn series(&self, name: &str, node: &str, labels: &str, value: impl Fn(u32) -> Option<usize>) -> Value {
        let mut was_there = false;
        let sample = |time| match (value(time), std::mem::replace(&mut was_there, value(time).is_some())) {
            (Some(value), _) => value.to_string(),
            (None, true) => "stale".into(),
            (None, false) => "_".into(),
        };
        let values: Vec<_> = (0..=END).step_by(self.scrape_interval).map(sample).collect();
        let series = format!(r#"{name}{{{}, job="nodenet", node="{node}", {labels}}}"#, self.cluster());
        json!({"series": series, "values": values.join(" ")})
    }

    fn input(&self) -> Vec<Value> {
        let mut input =
            NODES.map(|node| self.series("up", node, "", |time| Some(self.answers(node, time).into()))).to_vec();
        for Finding { nodes, labels, open } in &self.case.findings {
            let seconds: Vec<_> = (0..=END).filter(|time| self.is_within(open, *time)).collect();
            let before = |time| seconds.partition_point(|second| *second < time);
            for node in nodes {
                let gauge = |time| (self.answers(node, time) && self.is_within(open, time)).then_some(1);
                input.push(self.series("nodenet_finding", node, labels, gauge));
                let counter = |time| {
                    let total = before(time) - before(self.last_restart(node, time).unwrap_or(0));
                    (self.answers(node, time) && total > 0).then_some(total)
                };
                if self.has_counter {
                    input.push(self.series("nodenet_finding_open_seconds_total", node, labels, counter));
                }
            }
        }
        input
    }

    fn checks(&self) -> Vec<Value> {
        let check = |expr: String, time: u32, value: usize| {
            let samples = [json!({"labels": "{}", "value": value})];
            json!({"expr": format!("{expr} or vector(0)"), "eval_time": format!("{time}s"), "exp_samples": samples})
        };
        let firing = |labels: &str| format!(r#"ALERTS{{{}, alertstate="firing", {labels}}}"#, self.cluster());
        // An alert that fires anew has another time of beginning.
        let beginnings = format!("ALERTS_FOR_STATE{{{}}} and ignoring (alertstate) {}", self.cluster(), firing(""));
        let mut checks =
            vec![check(format!("sum(1 + changes(({beginnings})[{END}s:30s]))"), END, self.case.pages.len())];
        for Page { alert, fires_by, ends_by } in &self.case.pages {
            checks.push(check(format!("count({})", firing(alert)), self.start + fires_by, 1));
            checks.push(check(format!("count({})", firing(alert)), self.start + ends_by, 0));
        }
        checks
    }
}

fn run(scrape_interval: usize, evaluation_interval: &str) -> Result<()> {
    let file: Value = serde_saphyr::from_str(&read("tests/chart/alerts/repeats.yaml")?)?;
    let cases = Vec::<Case>::deserialize(&file["cases"])?;
    let mut trials = Vec::new();
    for case in &cases {
        for has_counter in [true, false].into_iter().filter(|has_counter| *has_counter || !case.needs_counter) {
            trials.extend(STARTS.map(|start| Trial { case, start, has_counter, scrape_interval }));
        }
    }
    // Expanding the texts of so many alerts would take most of the time.
    let mut rules = plain_rules()?;
    for rule in rules["groups"][0]["rules"].as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
        rule.remove("annotations");
    }
    let rules = file_of(&rules.to_string())?;
    promtool_test(&json!({
        "rule_files": [rules.path()],
        "evaluation_interval": evaluation_interval,
        "tests": [{
            "interval": format!("{scrape_interval}s"),
            "input_series": trials.iter().flat_map(Trial::input).collect::<Vec<_>>(),
            "promql_expr_test": trials.iter().flat_map(Trial::checks).collect::<Vec<_>>(),
        }],
    }))
}

#[test]
#[ignore = "needs promtool"]
fn with_a_scrape_every_15_seconds() -> Result<()> {
    run(15, "1m")
}

#[test]
#[ignore = "needs promtool"]
fn with_a_scrape_every_30_seconds() -> Result<()> {
    run(30, "30s")
}

#[test]
#[ignore = "needs promtool"]
fn with_a_scrape_every_60_seconds() -> Result<()> {
    run(60, "30s")
}
