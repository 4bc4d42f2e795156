//! `nodenet explain`: the runbooks, by a finding's id or an alert's name.

use std::process::ExitCode;

use clap::builder::{PossibleValue, StringValueParser, TypedValueParser};
use nodenet_client::Failure;
use nodenet_client::output::{self, Format};
use nodenet_render::style;
use nodenet_runbooks::{RUNBOOKS, Runbook};
use serde_json::{Value, json};

use super::alert_names::{Alert, alerts};

#[derive(clap::Args)]
pub struct Args {
    /// A finding or an alert, such as dns-no-endpoints or NodenetDnsFailing
    #[arg(value_parser = AnyId, hide_possible_values = true)]
    id: Option<String>,
    /// How to print it
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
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

/// What a name leads to.
enum Topic {
    Runbook(&'static Runbook),
    /// An alert that fires for several findings.
    Alert(Alert),
    All,
}

pub fn run(args: &Args) -> Result<ExitCode, Failure> {
    let topic = args.id.as_deref().map_or(Ok(Topic::All), find)?;
    match args.output {
        Format::Text => output::print(topic.text())?,
        Format::Json => output::print_json(serde_json::to_vec_pretty(&topic.json()))?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Without case or separators, so that a Node condition's reason, such as `IpForwardingOff`, is its finding's id.
fn bare(name: &str) -> String {
    name.chars().filter(|letter| !"-_".contains(*letter)).take(64).collect::<String>().to_lowercase()
}

fn find(name: &str) -> Result<Topic, Failure> {
    let wanted = bare(name);
    if let Some(runbook) = RUNBOOKS.iter().find(|runbook| bare(runbook.id) == wanted) {
        return Ok(Topic::Runbook(runbook));
    }
    let alerts = alerts();
    // The chart's `alerts.warning.ownNames` adds this ending.
    if let Some(alert) = alerts.iter().find(|alert| bare(&alert.name) == wanted.trim_end_matches("warning")) {
        return Ok(if let [runbook] = alert.runbooks[..] {
            Topic::Runbook(runbook)
        } else {
            Topic::Alert(alert.clone())
        });
    }
    let likeness = |known: &str| {
        f64::from(bare(known).contains(&wanted)) + strsim::normalized_damerau_levenshtein(&bare(known), &wanted)
    };
    let alert_names = alerts.iter().map(|alert| alert.name.as_str()).filter(|_| wanted.starts_with("nodenet"));
    let known = RUNBOOKS.iter().map(|runbook| runbook.id).chain(alert_names);
    let nearest = known.max_by(|a, b| likeness(a).total_cmp(&likeness(b))).unwrap_or_default();
    Err(Failure::Usage(format!(
        "no finding or alert is named {name:?}; did you mean {nearest:?}? `nodenet explain` lists the runbooks"
    )))
}

impl Topic {
    fn text(&self) -> String {
        match self {
            Self::Runbook(runbook) => with_bold_headings(runbook.text),
            Self::Alert(alert) => format!(
                "{} fires for these findings. The alert's label `id` says which, and `nodenet explain ID` prints its runbook.\n\n{}",
                style::bold(&alert.name),
                list(alert.runbooks.iter().copied())
            ),
            Self::All => list(RUNBOOKS.iter()),
        }
    }

    fn json(&self) -> Value {
        let entry = |runbook: &Runbook| json!({"id": runbook.id, "summary": runbook.summary()});
        match self {
            Self::Runbook(runbook) => json!({"id": runbook.id, "summary": runbook.summary(), "markdown": runbook.text}),
            Self::Alert(alert) => {
                json!({"alert": alert.name, "runbooks": Value::from_iter(alert.runbooks.iter().copied().map(entry))})
            }
            Self::All => json!({"runbooks": Value::from_iter(RUNBOOKS.iter().map(entry))}),
        }
    }
}

fn list<'a>(runbooks: impl Iterator<Item = &'a Runbook> + Clone) -> String {
    let width = runbooks.clone().map(|runbook| runbook.id.len()).max().unwrap_or_default();
    let line =
        |runbook: &Runbook| format!("{}  {}\n", style::bold(format!("{:width$}", runbook.id)), runbook.summary());
    runbooks.map(line).collect()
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
    fn every_finding_has_a_runbook_with_every_section() {
        for finding in nodenet_core::diagnose::catalogue() {
            assert!(Runbook::named(finding.id).is_some(), "write docs/runbooks/{}.md", finding.id);
        }
        for runbook in RUNBOOKS {
            let id = runbook.id;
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
