//! The chart, its alerts and its dashboards. Tests that need helm or promtool run with `--ignored`.

mod alerts;
mod clusters;
mod dashboards;
mod helm;
mod muting;
mod platforms;
mod released;
mod rendering;
mod repeats;
mod values;
