//! `nodenet cluster`: every agent's verdict, and the causes that they share.

pub mod agent_report;
mod api_readiness;
pub mod causes;
mod collisions;
mod gate;
pub mod grid;
pub mod links;
pub mod node_pool;
pub mod recent;
pub mod report;
#[cfg(test)]
mod tests;
pub mod text;
mod watch;
mod zones;

use std::cell::RefCell;
use std::process::ExitCode;

pub use self::agent_report::{Access, AgentReport, AgentReports, ask, ask_whole, from_open_routes};
pub use self::collisions::all_nodes;
use self::gate::Gate;
use self::report::ClusterReport;
use super::fleet::Fleet;
use super::wait::Wait;
use super::{Failure, fleet, output, runtime};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    verdict: output::VerdictArgs,
    #[command(flatten)]
    fleet: fleet::Args,
    #[command(flatten)]
    gate: gate::Args,
    /// Print the verdict again whenever it changes, until interrupted
    #[arg(short, long, conflicts_with_all = ["gate", "api_only"])]
    watch: bool,
    /// Ask no agent, only whether the API server is ready and serves apps/v1
    #[arg(long, conflicts_with_all = ["node", "selector", "agents", "stable_for", "min_nodes"])]
    api_only: bool,
}

pub fn run(args: &Args) -> Result<ExitCode, Failure> {
    let gate = Gate::new(&args.gate, &args.verdict)?;
    runtime::command(async {
        let fleet = Fleet::connect(&args.fleet).await?;
        if let Some(api) = fleet.api().filter(|_| args.api_only) {
            let readiness = Wait::new(args.gate.wait)
                .until(async || api_readiness::ask(api).await, |found| found.problem.clone())
                .await;
            return args.verdict.give(readiness.verdict, &readiness, &readiness);
        }
        if args.watch {
            return watch::run(&fleet, args).await;
        }
        let mut summary = Box::pin(gate.run(&fleet)).await?;
        Box::pin(recent::add(&mut summary, &fleet)).await;
        give(&summary, &args.verdict)
    })
}

pub async fn report(fleet: &Fleet<'_>) -> Result<ClusterReport, Failure> {
    survey(fleet, None).await
}

pub fn give(summary: &ClusterReport, verdict: &output::VerdictArgs) -> Result<ExitCode, Failure> {
    verdict.give(summary.verdict, text::Text { summary, verbose: verdict.verbose }, summary)
}

async fn survey(fleet: &Fleet<'_>, gate: Option<&Gate<'_>>) -> Result<ClusterReport, Failure> {
    let members = fleet.members().await?;
    let recovered = RefCell::new(Vec::new());
    let answers = fleet.ask_each(&members, async |member| {
        let answer = agent_report::ask_whole(async |path| fleet.get(member, path).await).await;
        gate.inspect(|gate| gate.see(&member.node, &answer));
        if answer.as_ref().is_ok_and(|answer| recent::has_recovered_lately(&answer.report)) {
            recovered.borrow_mut().push(member.clone());
        }
        (member.node.clone(), answer.map(AgentReport::slim))
    });
    let answers = answers.await;
    let nodes = match fleet.api() {
        Some(api) => collisions::all_nodes(api).await?,
        None => Vec::new(),
    };
    let mut summary = ClusterReport::of(answers, &nodes);
    summary.cluster = fleet.cluster();
    summary.witnesses = recent::Witnesses { members: recovered.into_inner(), facts: nodes };
    Ok(summary)
}
