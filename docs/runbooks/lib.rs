//! The runbooks, built in. This folder is a crate because a package can hold only the files below its own folder.

pub struct Runbook {
    pub id: &'static str,
    /// Markdown, without the front matter, which is for the chart's alerts.
    pub text: &'static str,
}

/// Every runbook in this folder, sorted by id.
pub static RUNBOOKS: &[Runbook] = &include!(concat!(env!("OUT_DIR"), "/runbooks.rs"));

impl Runbook {
    pub fn named(id: &str) -> Option<&'static Self> {
        RUNBOOKS.iter().find(|runbook| runbook.id == id)
    }

    /// The sentence under the title.
    pub fn summary(&self) -> &'static str {
        self.text.lines().skip(1).find(|line| !line.is_empty()).unwrap_or_default()
    }
}
