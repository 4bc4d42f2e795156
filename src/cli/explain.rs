//! `nodenet explain`: the runbooks in docs/runbooks, built in.

use std::process::ExitCode;
use std::sync::LazyLock;

use clap::builder::{PossibleValue, StringValueParser, TypedValueParser};

use super::{Failure, output};
use crate::diagnose;
use crate::sinks::style;

/// The one runbook that belongs to no finding.
const IPV6_CLIENT_FAILS: Runbook =
    Runbook { id: "ipv6-client-fails", text: include_str!("../../docs/runbooks/ipv6-client-fails.md") };

static RUNBOOKS: LazyLock<Vec<Runbook>> = LazyLock::new(|| {
    let of_findings = diagnose::catalogue().map(|finding| Runbook { id: finding.id, text: finding.runbook });
    let mut runbooks: Vec<Runbook> = of_findings.chain([IPV6_CLIENT_FAILS]).collect();
    runbooks.sort_by_key(|runbook| runbook.id);
    runbooks
});

struct Runbook {
    id: &'static str,
    text: &'static str,
}

impl Runbook {
    fn summary(&self) -> &'static str {
        self.text.lines().skip(1).find(|line| !line.is_empty()).unwrap_or_default()
    }
}

#[derive(clap::Args)]
pub struct Args {
    /// The finding, such as dns-no-endpoints
    #[arg(value_parser = AnyId, hide_possible_values = true)]
    id: Option<String>,
}

/// Offers the ids to shell completion, and leaves a wrong one to us: clap would list all fifty.
#[derive(Clone)]
struct AnyId;

impl TypedValueParser for AnyId {
    type Value = String;

    fn parse_ref(
        &self,
        command: &clap::Command,
        arg: Option<&clap::Arg>,
        value: &std::ffi::OsStr,
    ) -> Result<String, clap::Error> {
        StringValueParser::new().parse_ref(command, arg, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(RUNBOOKS.iter().map(|runbook| runbook.id.into())))
    }
}

pub fn run(args: &Args) -> Result<ExitCode, Failure> {
    let text = match &args.id {
        Some(id) => with_bold_headings(find(id)?.text),
        None => list(),
    };
    output::print(text).map(|()| ExitCode::SUCCESS)
}

fn find(id: &str) -> Result<&'static Runbook, Failure> {
    let wanted: String = id.chars().take(64).collect::<String>().to_lowercase().replace('_', "-");
    RUNBOOKS.iter().find(|runbook| runbook.id == wanted).ok_or_else(|| {
        let likeness = |id: &str| f64::from(id.contains(&wanted)) + strsim::normalized_damerau_levenshtein(id, &wanted);
        let nearest = RUNBOOKS.iter().map(|runbook| runbook.id).max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
        let nearest = nearest.unwrap_or_default();
        Failure::Usage(format!("no finding is named {id:?}; did you mean {nearest:?}? `nodenet explain` lists them"))
    })
}

fn list() -> String {
    let width = RUNBOOKS.iter().map(|runbook| runbook.id.len()).max().unwrap_or_default();
    let line =
        |runbook: &Runbook| format!("{}  {}\n", style::bold(format!("{:width$}", runbook.id)), runbook.summary());
    RUNBOOKS.iter().map(line).collect()
}

fn with_bold_headings(markdown: &str) -> String {
    let line = |(number, line): (usize, &str)| {
        if number == 0 || line.starts_with("## ") { format!("{}\n", style::bold(line)) } else { format!("{line}\n") }
    };
    markdown.lines().enumerate().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_runbook_is_built_in_and_has_every_section() {
        for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/runbooks")).unwrap() {
            let path = entry.unwrap().path();
            let id = path.file_stem().unwrap().to_str().unwrap();
            if id == "README" {
                continue;
            }
            let runbook = find(id).unwrap();
            assert!(runbook.text.starts_with(&format!("# {id}\n")) && !runbook.summary().starts_with('#'), "{id}");
            for heading in ["What it means", "Confirm it", "Fix it", "What looks like it"] {
                let body = runbook.text.split_once(&format!("\n## {heading}\n")).map(|(_, rest)| rest.trim_start());
                assert!(
                    body.is_some_and(|body| !body.is_empty() && !body.starts_with("## ")),
                    "{id} lacks {heading:?}"
                );
            }
        }
    }
}
