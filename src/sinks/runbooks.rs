//! The runbooks in docs/runbooks, built in.

use std::sync::LazyLock;

use crate::diagnose;

pub struct Runbook {
    pub id: &'static str,
    /// Markdown.
    pub text: &'static str,
}

macro_rules! runbooks {
    ($($id:literal),+) => {
        [$(Runbook { id: $id, text: include_str!(concat!("../../docs/runbooks/", $id, ".md")) }),+]
    };
}

/// Sorted by id.
pub static RUNBOOKS: LazyLock<Vec<Runbook>> = LazyLock::new(|| {
    let of_findings = diagnose::catalogue().map(|finding| Runbook { id: finding.id, text: finding.runbook });
    let of_alerts =
        runbooks!["agent-absent", "agent-stuck", "heartbeat", "pool-forecast", "scrapes-lost", "verdict-unknown"];
    let mut runbooks: Vec<Runbook> = of_findings.chain(of_alerts).chain(runbooks!["ipv6-client-fails"]).collect();
    runbooks.sort_by_key(|runbook| runbook.id);
    runbooks
});

impl Runbook {
    pub fn named(id: &str) -> Option<&'static Self> {
        RUNBOOKS.iter().find(|runbook| runbook.id == id)
    }

    pub fn summary(&self) -> &'static str {
        diagnose::meaning(self.text)
    }
}
