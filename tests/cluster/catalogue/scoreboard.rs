//! Each case's result, saved under `LAB_SCOREBOARD`, and the tables made of them.

use std::path::PathBuf;
use std::process::ExitCode;
use std::{env, fs};

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::fault::USUAL_BOUND;

const MEDIAN_GOAL: f64 = 7.0;

#[derive(Default, Serialize, Deserialize)]
pub struct FaultRow {
    pub given: String,
    pub right: bool,
    pub named: Option<f64>,
    pub cleared: Option<f64>,
    pub bound: u64,
    /// The runbook's own commands cleared it.
    pub by_runbook: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct QuietRow {
    pub seconds: u64,
    pub findings: usize,
    pub right: bool,
}

fn seconds(value: Option<f64>) -> String {
    value.map_or("never".into(), |value| format!("{value:.1}"))
}

impl FaultRow {
    pub fn times(&self) -> String {
        format!("named {}, cleared {}", seconds(self.named), seconds(self.cleared))
    }

    fn is_in_time(&self) -> bool {
        self.named.is_some_and(|named| named <= self.bound as f64)
    }
}

fn file(name: &str) -> Option<PathBuf> {
    env::var_os("LAB_SCOREBOARD").map(|folder| PathBuf::from(folder).join(format!("{}.json", name.replace("::", "."))))
}

pub fn save(name: &str, row: &impl Serialize) -> Result<()> {
    file(name).map_or(Ok(()), |file| Ok(fs::write(file, serde_json::to_vec(row)?)?))
}

/// A case that never ran counts as wrong.
fn load<T: DeserializeOwned + Default>(name: &str) -> T {
    file(name).and_then(|file| serde_json::from_slice(&fs::read(file).ok()?).ok()).unwrap_or_default()
}

fn median_and_worst(times: impl Iterator<Item = Option<f64>>) -> (f64, f64) {
    let mut times: Vec<_> = times.map(|time| time.unwrap_or(f64::INFINITY)).collect();
    times.sort_by(f64::total_cmp);
    (times.get(times.len() / 2).copied().unwrap_or(f64::NAN), times.last().copied().unwrap_or(f64::NAN))
}

/// Prints Markdown, and fails if a goal is missed.
pub fn print(faults: &[&str], set_ups: &[&str]) -> ExitCode {
    let fault_rows: Vec<FaultRow> = faults.iter().map(|name| load(name)).collect();
    let quiet_rows: Vec<QuietRow> = set_ups.iter().map(|name| load(name)).collect();

    println!("| Fault | Finding given | Named (s) | Bound (s) | Cleared (s) | Result |\n|---|---|--:|--:|--:|---|");
    for (name, row) in faults.iter().zip(&fault_rows) {
        let result = match (row.right, row.is_in_time()) {
            (true, true) => "right",
            (true, false) => "right, **late**",
            (false, _) => "**failed**",
        };
        let (named, cleared) = (seconds(row.named), seconds(row.cleared));
        let mended = if row.by_runbook { ", mended by its runbook" } else { "" };
        println!("| {name} | {} | {named} | {} | {cleared} | {result}{mended} |", row.given, row.bound);
    }
    println!("\n| Healthy set-up | Watched (s) | Findings | Result |\n|---|--:|--:|---|");
    for (name, row) in set_ups.iter().zip(&quiet_rows) {
        println!(
            "| {name} | {} | {} | {} |",
            row.seconds,
            row.findings,
            if row.right { "quiet" } else { "**failed**" }
        );
    }

    let usual = || fault_rows.iter().filter(|row| row.bound <= USUAL_BOUND);
    let (median, worst) = median_and_worst(usual().map(|row| row.named));
    let (median_clear, worst_clear) = median_and_worst(usual().map(|row| row.cleared));
    let right = fault_rows.iter().filter(|row| row.right).count();
    let in_time = fault_rows.iter().filter(|row| row.is_in_time()).count();
    let quiet = quiet_rows.iter().filter(|row| row.right).count();
    println!("\n| Figure | Measured | Goal |\n|---|---|---|");
    println!("| Faults named rightly, first and alone | {right} of {} | all |", faults.len());
    println!("| Faults named within their bound | {in_time} of {} | all |", faults.len());
    println!(
        "| Time to name the {} with no rate or grace period | median {median:.1} s, worst {worst:.1} s | {MEDIAN_GOAL} s, {USUAL_BOUND} s |",
        usual().count()
    );
    println!("| Time to clear them | median {median_clear:.1} s, worst {worst_clear:.1} s | |");
    println!("| Healthy set-ups with no finding | {quiet} of {} | all |", set_ups.len());

    let is_met = right == faults.len() && in_time == faults.len() && quiet == set_ups.len() && median <= MEDIAN_GOAL;
    if is_met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
