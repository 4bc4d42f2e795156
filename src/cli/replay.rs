//! `nodenet snapshot` and `nodenet diagnose`.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde::Deserialize;

use super::{Failure, local_agent, output, runtime, standpoint};
use crate::config::Settings;
use crate::model::{SNAPSHOT_FORMAT, Snapshot};
use crate::sinks::text::Text;
use crate::{agent, diagnose, encoding};

/// Several times a snapshot with a full /16 of leases.
pub const LARGEST_SNAPSHOT: usize = 32 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// What `nodenet snapshot` printed; `-` reads standard input
    file: PathBuf,
    #[command(flatten)]
    verdict: output::Verdict,
}

pub fn save(mut settings: Settings) -> Result<ExitCode, Failure> {
    runtime::command(async {
        // The agent's own bytes are passed on, so that nothing is lost when it is newer than this binary.
        let from_agent = local_agent::get(settings.port, "/snapshot", |json| format_of(json).map(|_| json.to_vec()));
        let json = match from_agent.await {
            Ok(Some(json)) => Ok(json),
            unanswered => {
                let why = unanswered.err().unwrap_or_else(|| "no agent listens on this node".into());
                output::remark(&format!("{why}; taking a single look instead"));
                let (spot, kubelet) = standpoint::locate(&mut settings);
                let surroundings = standpoint::surroundings(spot, &kubelet, None, &mut settings).await?;
                serde_json::to_vec(&agent::look_once(settings, surroundings).await)
            }
        };
        output::print_json(json).map(|()| ExitCode::SUCCESS)
    })
}

pub fn run(args: &Args) -> Result<ExitCode, Failure> {
    let snapshot = read(&args.file).map_err(|error| error.to_string()).and_then(|json| parse(&json));
    let snapshot = snapshot.map_err(|cause| Failure::Usage(format!("{}: {cause}", args.file.display())))?;
    let report = diagnose::diagnose(&snapshot);
    args.verdict.give(report.verdict, Text { report: &report, check: None, verbose: args.verdict.verbose }, &report)
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> =
        if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut json = Vec::new();
    source.take(LARGEST_SNAPSHOT as u64 + 1).read_to_end(&mut json)?;
    if json.len() > LARGEST_SNAPSHOT {
        return Err(io::Error::other(format!("a snapshot is at most {} MiB", LARGEST_SNAPSHOT >> 20)));
    }
    Ok(json)
}

fn parse(bytes: &[u8]) -> Result<Snapshot, String> {
    let text = encoding::decode(bytes).map_err(|error| format!("not a snapshot: {error}"))?;
    let json = text.as_bytes();
    let format = format_of(json)?;
    if format != u64::from(SNAPSHOT_FORMAT) {
        return Err(format!(
            "the snapshot has format {format}, and this nodenet reads format {SNAPSHOT_FORMAT}; use the version that took it"
        ));
    }
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(json))
        .map_err(|error| format!("the snapshot is damaged: {error}"))
}

fn format_of(json: &[u8]) -> Result<u64, String> {
    #[derive(Deserialize)]
    #[serde(expecting = "a snapshot")]
    struct Header {
        format: Option<u64>,
        verdict: Option<String>,
    }
    match serde_json::from_slice(json).map_err(|error| format!("not a snapshot: {error}"))? {
        Header { format: Some(format), .. } => Ok(format),
        Header { verdict: Some(_), .. } => Err("this is a report; `nodenet snapshot` prints a snapshot".into()),
        Header { .. } => Err("not a snapshot: it has no `format`".into()),
    }
}
