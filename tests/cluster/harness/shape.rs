//! The kinds of cluster. Starting one takes a while, so tests share them.

#[derive(Debug)]
pub struct Shape {
    /// The first part of its tests' names.
    pub name: &'static str,
    /// Variables for `tests/lab/cluster up`.
    pub variables: &'static [(&'static str, &'static str)],
    /// The chart's values as YAML, or `None` to leave the chart out.
    pub values: Option<&'static str>,
}

/// Three dual-stack nodes with direct routes and iptables. DNS runs on w1 and w2.
pub const STANDARD: Shape = Shape { name: "standard", variables: &[("NODES", "cp w1 w2")], values: Some("") };

pub const API_ONLY: Shape = Shape { name: "api-only", variables: &[("NODES", "cp"), ("API_ONLY", "1")], values: None };
