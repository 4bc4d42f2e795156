//! `nodenet bundle`: every node's snapshot and incidents in one file, for a ticket.

mod collect;
mod destination;
mod rewrite;
mod writer;

use std::collections::BTreeMap;
use std::io::Seek;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use jiff::Timestamp;
use nodenet_core::prose::{count, list};

use self::destination::Destination;
use self::rewrite::Rewritten;
use self::writer::{Writer, cannot_write};
use super::saved::{Manifest, Visit};
use super::{Failure, fleet, history, output, runtime, saved};

pub const AFTER_HELP: &str = "Exit codes: 0 complete, 2 bad usage, 3 a node is missing from it or it was not written.";
/// More would bury the last line.
const MOST_REMARKS: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// Where to write it; `-` is standard output
    #[arg(short, long, value_name = "FILE.tar.gz")]
    output: PathBuf,
    /// Replace names and addresses, so that the diagnosis stays the same
    #[arg(long)]
    redact: bool,
    /// Also write what each replacement stands for, as JSON to keep to yourself
    #[arg(long, value_name = "FILE", requires = "redact")]
    originals: Option<PathBuf>,
    /// Redact this bundle, or these snapshots and incidents, and ask no agent
    #[arg(long, value_name = "FILE", num_args = 1.., requires = "redact", conflicts_with_all = ["fleet", "since"])]
    from: Vec<PathBuf>,
    /// Leave out the incidents that ended before this: 12h, or 2026-01-02T03:00:00Z
    #[arg(long, value_name = "WHEN", value_parser = history::parse_time)]
    since: Option<Timestamp>,
    #[command(flatten)]
    fleet: fleet::Args,
}

pub fn run(args: &Args) -> Result<ExitCode, Failure> {
    check_paths(args)?;
    runtime::command(async {
        let destination = Destination::open(&args.output)?;
        let originals = args.originals.as_deref().map(Destination::open).transpose()?;
        let writer = Writer::new(&destination.name, destination.stream()?);
        let manifest = if args.redact {
            let Rewritten { manifest, redactor } = Box::pin(redacted(args, &destination, writer)).await?;
            originals.map_or(Ok(()), |file| file.fill_with(&redactor.originals()))?;
            manifest
        } else {
            Box::pin(collect::run(&args.fleet, args.since, writer)).await?
        };
        let name = destination.name.clone();
        destination.finish()?;
        Ok(conclude(&name, &manifest))
    })
}

/// What is read must still be there afterwards, and the originals must not pass for the bundle.
fn check_paths(args: &Args) -> Result<(), Failure> {
    let place = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
    if let Some(stream) = args.from.iter().find(|path| *path == Path::new("-") || (path.exists() && !path.is_file())) {
        return Err(Failure::Usage(format!("--from reads twice, so it takes files, and {} is none", stream.display())));
    }
    let written: Vec<&PathBuf> = [&args.output].into_iter().chain(&args.originals).collect();
    for (index, path) in written.iter().enumerate() {
        if args.from.iter().chain(written[..index].iter().copied()).any(|other| place(other) == place(path)) {
            return Err(Failure::Usage(format!("{} is named twice; write to another file", path.display())));
        }
    }
    Ok(())
}

async fn redacted(args: &Args, destination: &Destination, writer: Writer) -> Result<Rewritten, Failure> {
    if !args.from.is_empty() {
        let paths = args.from.clone();
        let read = move |visit: &mut Visit| paths.iter().try_for_each(|path| saved::read(path, &|_| true, visit));
        return runtime::aside(move || rewrite::run(read, writer)).await?;
    }
    // It has no name, so the originals go with the process, however that ends.
    const SPOOL: &str = "a temporary file";
    let failed = |error| cannot_write(SPOOL, &error);
    let spool = tempfile::tempfile_in(destination.folder()).map_err(failed)?;
    collect::run(&args.fleet, args.since, Writer::new(SPOOL, Box::new(spool.try_clone().map_err(failed)?))).await?;
    let read = move |visit: &mut Visit| {
        (&spool).rewind().map_err(failed)?;
        saved::read_from(SPOOL, &mut &spool, &|_| true, visit)
    };
    runtime::aside(move || rewrite::run(read, writer)).await?
}

fn conclude(name: &str, manifest: &Manifest) -> ExitCode {
    let mut remarks: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for member in &manifest.nodes {
        let gap = member.gap.iter().map(|gap| format!("it is missing: {}", gap.reason()));
        gap.chain(member.notes.clone()).for_each(|remark| remarks.entry(remark).or_default().push(&member.node));
    }
    for (remark, nodes) in remarks.iter().take(MOST_REMARKS) {
        output::remark(&format!("{}: {remark}", list(nodes, 5)));
    }
    if remarks.len() > MOST_REMARKS {
        output::remark("bundle.json in the bundle says what else it lacks");
    }
    let (all, missing) = (manifest.nodes.len(), manifest.nodes.iter().filter(|member| member.gap.is_some()).count());
    let share = if missing > 0 { format!("{} of ", all - missing) } else { String::new() };
    let how = if manifest.redacted { "redacted" } else { "with their real names and addresses" };
    output::remark(&format!("wrote {name}: {share}{}, {how}", count(all, "node", "nodes")));
    if missing > 0 { output::UNKNOWN.into() } else { ExitCode::SUCCESS }
}
