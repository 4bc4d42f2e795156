//! `--watch`: the summary again whenever it changes.

use std::io::{ErrorKind, Write};
use std::process::ExitCode;
use std::time::Duration;

use nodenet_core::prose::moment;
use tokio::time::Instant;

use super::report::{ClusterReport, NodeReport};
use super::text::Text;
use super::{Args, survey};
use crate::fleet::Fleet;
use crate::{Failure, output};

const SHORTEST_PAUSE: Duration = Duration::from_secs(2);

/// Resting as long as the asking took halves the load on a large cluster.
pub fn pause_after(began: Instant) -> Duration {
    began.elapsed().max(SHORTEST_PAUSE)
}

/// Ends when the reader has gone.
pub async fn run(fleet: &Fleet<'_>, args: &Args) -> Result<ExitCode, Failure> {
    let mut last = None;
    loop {
        let began = Instant::now();
        let mut found = match survey(fleet, None).await {
            Err(Failure::Usage(message)) if last.is_none() => return Err(Failure::Usage(message)),
            Err(Failure::Usage(reason) | Failure::Unknown(reason)) => ClusterReport::of_nothing(reason),
            Ok(summary) => summary,
        };
        found.cluster = fleet.cluster();
        let now = Some(gist(&found));
        if now != last {
            match print(&found, args, last.is_none()) {
                Err(error) if error.kind() == ErrorKind::BrokenPipe => return Ok(ExitCode::SUCCESS),
                Err(error) => return Err(output::cannot_write(&error)),
                Ok(()) => last = now,
            }
        }
        tokio::time::sleep(pause_after(began)).await;
    }
}

/// All that counts as a change. Evidence does not, since its figures differ in every round.
fn gist(summary: &ClusterReport) -> String {
    let causes: Vec<_> =
        summary.causes.iter().map(|it| (&it.id, it.severity, &it.nodes, &it.subjects, &it.affected)).collect();
    let agent = |node: &NodeReport| node.agent.as_ref().copied().map_err(std::mem::discriminant);
    let nodes: Vec<_> = summary.nodes.iter().map(|it| (&it.node, it.verdict, agent(it), it.ready)).collect();
    format!("{causes:?} {nodes:?} {:?}", summary.unmet)
}

fn print(summary: &ClusterReport, args: &Args, is_first: bool) -> std::io::Result<()> {
    if args.verdict.is_json() {
        return writeln!(std::io::stdout(), "{}", serde_json::to_string(summary)?);
    }
    let (time, text) = (moment(summary.time), Text { summary, verbose: args.verdict.verbose });
    anstream::stdout().write_all(format!("{}{time} {text}", if is_first { "" } else { "\n" }).as_bytes())
}
