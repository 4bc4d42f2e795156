//! `nodenet cluster`: every agent's verdict, and the causes that they share.

mod agent_report;
mod api_readiness;
mod collisions;
mod summary;
mod text;

use std::process::ExitCode;
use std::time::Duration;

pub use self::agent_report::ask;
pub use self::summary::Answer;
use self::summary::Summary;
use super::fleet::{self, Fleet};
use super::wait::Wait;
use super::{Failure, output, runtime};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    verdict: output::Verdict,
    #[command(flatten)]
    fleet: fleet::Args,
    /// Keep asking for this long, such as 5m, until the exit code would be 0
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    wait: Option<Duration>,
    /// Ask no agent, only whether the API server is ready and serves apps/v1
    #[arg(long, conflicts_with_all = ["node", "selector", "agents"])]
    api_only: bool,
}

pub fn run(args: &Args) -> Result<ExitCode, Failure> {
    runtime::command(async {
        let wait = Wait::new(args.wait);
        let fleet = Fleet::connect(&args.fleet).await?;
        if let Some(api) = fleet.api().filter(|_| args.api_only) {
            let readiness = wait.until(async || api_readiness::ask(api).await, |found| found.problem.clone()).await;
            return args.verdict.give(readiness.verdict, &readiness, &readiness);
        }
        let objection = |found: &Result<Summary, Failure>| match found {
            Ok(summary) => (!args.verdict.accepts(summary.verdict)).then(|| text::tally(summary)),
            Err(Failure::Unknown(reason)) => Some(reason.clone()),
            Err(Failure::Usage(_)) => None,
        };
        let summary = wait.until(async || survey(&fleet).await, objection).await?;
        let text = text::Text { summary: &summary, verbose: args.verdict.verbose };
        args.verdict.give(summary.verdict, text, &summary)
    })
}

async fn survey(fleet: &Fleet<'_>) -> Result<Summary, Failure> {
    let members = fleet.members().await?;
    let answers = fleet.ask_each(&members, async |member| {
        (member.node.clone(), ask(async |path| fleet.get(member, path).await).await)
    });
    let answers = answers.await;
    let nodes = match fleet.api() {
        Some(api) => collisions::all_nodes(api).await?,
        None => Vec::new(),
    };
    Ok(Summary::of(answers, &nodes))
}
