//! `nodenet cluster`: every agent's verdict, fetched through the API server.

mod agent_report;
mod api_readiness;
mod collisions;
mod inventory;
mod progress;
mod summary;
mod text;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use futures_util::{StreamExt, stream};

pub use self::inventory::{AGENTS, Agent};
use self::progress::Progress;
pub use self::summary::Answer;
use self::summary::Summary;
use super::wait::Wait;
use super::{Failure, output, runtime};
use crate::cli::api::Api;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    verdict: output::Verdict,
    /// Ask only this node; may be repeated, or comma-separated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    node: Vec<String>,
    /// Ask only the nodes with these labels, such as topology.kubernetes.io/zone=a
    #[arg(short = 'l', long, value_name = "LABELS")]
    selector: Option<String>,
    /// Where nodenet is installed [default: wherever its agents are found]
    #[arg(short, long)]
    namespace: Option<String>,
    /// The kubeconfig's context [default: its current one]
    #[arg(long)]
    context: Option<String>,
    /// The kubeconfig to use [default: $KUBECONFIG, else ~/.kube/config, else the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Keep asking for this long, such as 5m, until the exit code would be 0
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    wait: Option<Duration>,
    /// Ask no agent, only whether the API server is ready and serves apps/v1
    #[arg(long, conflicts_with_all = ["node", "selector"])]
    api_only: bool,
    /// How many agents to ask at once
    #[arg(long, value_name = "COUNT", default_value_t = 16, value_parser = clap::value_parser!(u16).range(1..=256))]
    concurrency: u16,
    /// How long one request, or a credential plugin, may take
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = humantime::parse_duration)]
    request_timeout: Duration,
}

pub fn run(args: &Args) -> Result<ExitCode, Failure> {
    runtime::command(async {
        let wait = Wait::new(args.wait);
        let api = Api::connect(args.kubeconfig.as_deref(), args.context.clone(), args.request_timeout).await?;
        if args.api_only {
            let readiness = wait.until(async || api_readiness::ask(&api).await, |found| found.problem.clone()).await;
            return args.verdict.give(readiness.verdict, &readiness, &readiness);
        }
        let objection = |found: &Result<Summary, Failure>| match found {
            Ok(summary) => (!args.verdict.accepts(summary.verdict)).then(|| text::tally(summary)),
            Err(Failure::Unknown(reason)) => Some(reason.clone()),
            Err(Failure::Usage(_)) => None,
        };
        let summary = wait.until(async || survey(&api, args).await, objection).await?;
        let text = text::Text { summary: &summary, verbose: args.verdict.verbose };
        args.verdict.give(summary.verdict, text, &summary)
    })
}

async fn survey(api: &Api, args: &Args) -> Result<Summary, Failure> {
    let nodes = inventory::nodes(api, args).await?;
    let mut agents = inventory::agents(api, args).await?;
    let mut progress = Progress::new(nodes.len());
    let answers = stream::iter(nodes)
        .map(|node| {
            let agent = agents.remove(&node);
            async move { (node, ask(api, agent).await) }
        })
        .buffer_unordered(args.concurrency.into())
        .inspect(|_| progress.advance());
    let answers = answers.collect().await;
    let collisions = collisions::findings(&collisions::all_nodes(api).await?, &answers);
    Ok(Summary::of(answers).with(collisions))
}

pub async fn ask(api: &Api, agent: Option<Agent>) -> Answer {
    match agent {
        None => Answer::Missing("no agent pod is on the node".into()),
        Some(Agent { not_running: Some(why), .. }) => Answer::Missing(format!("the agent pod is not running: {why}")),
        Some(agent) => agent_report::fetch(api, &agent).await,
    }
}
