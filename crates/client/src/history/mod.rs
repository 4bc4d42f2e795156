//! `nodenet history`: what every node has kept, as one timeline.

pub mod agents;
mod events;
mod sources;
#[cfg(test)]
mod tests;
mod text;
mod timeline;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use jiff::Timestamp;
use nodenet_core::model::{Incident, Node, Status, WholeIncident};
use nodenet_core::prose::list;
use nodenet_io::clock;

pub use self::sources::{IncidentLists, Sources};
pub use self::timeline::{Hole, Timeline, Window};
use super::fleet::Fleet;
use super::output::Format;
use super::saved::layout::Kind;
use super::saved::{Document, Item, refusal};
use super::{Failure, cluster, fleet, output, runtime, saved};

pub const AFTER_HELP: &str = "Exit codes: 0 every node answered, 2 bad usage, 3 some node did not.";

#[derive(clap::Args)]
pub struct Args {
    /// Show only this incident; with `-o json`, all of it, as `nodenet diagnose` reads it
    #[arg(value_parser = parse_id, conflicts_with_all = ["since", "until"])]
    id: Option<String>,
    /// Leave out the incidents that ended before this: 12h, or 2026-01-02T03:00:00Z
    #[arg(long, value_name = "WHEN", value_parser = parse_time)]
    since: Option<Timestamp>,
    /// Leave out the incidents that began after this: 2h, or 2026-01-02T06:00:00Z
    #[arg(long, value_name = "WHEN", value_parser = parse_time)]
    until: Option<Timestamp>,
    /// Read this bundle, and ask no agent
    #[arg(long, value_name = "FILE", conflicts_with_all = ["selector", "namespace", "context", "kubeconfig", "agents"])]
    from: Option<PathBuf>,
    /// How to print it
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    /// Leave nothing out of the text
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    fleet: fleet::Args,
}

pub fn parse_id(text: &str) -> Result<String, &'static str> {
    let id = text.trim().to_lowercase();
    Incident::is_id(&id).then_some(id).ok_or("an id is such as 20260102-030405-3fa9c1; `nodenet history` lists them")
}

pub fn parse_time(text: &str) -> Result<Timestamp, &'static str> {
    let ago = |span| clock::now().checked_sub(span).unwrap_or(Timestamp::UNIX_EPOCH);
    let time = humantime::parse_duration(text).map(ago).or_else(|_| text.parse());
    time.map_err(|_| "give a duration such as 12h or 2d, or a time with its zone such as 2026-01-02T03:00:00Z")
}

pub fn run(args: &Args) -> Result<ExitCode, Failure> {
    if let Some((since, until)) = args.since.zip(args.until).filter(|(since, until)| since > until) {
        return Err(Failure::Usage(format!("--until ({until}) is before --since ({since})")));
    }
    let window = Window { since: args.since, until: args.until };
    match (&args.id, &args.from) {
        (None, Some(path)) => {
            let (sources, since) = Sources::saved(path, &args.fleet.node)?;
            show_timeline(args, &Timeline::of(sources, Window { since: window.since.max(since), ..window }))
        }
        (Some(id), Some(path)) => {
            let whole = saved_incident(std::slice::from_ref(path), id)?;
            show_incident(args, &whole, serde_json::to_vec(&whole))
        }
        (id, None) => runtime::command(async {
            let fleet = Fleet::connect(&args.fleet).await?;
            let members = fleet.members().await?;
            let Some(id) = id else { return show_timeline(args, &gather(&fleet, &members, window).await) };
            let (whole, json) = live_incident(&fleet, &members, id).await?;
            show_incident(args, &whole, Ok(json))
        }),
    }
}

pub async fn gather(fleet: &Fleet<'_>, members: &[fleet::Member], window: Window) -> Timeline {
    let mut sources = Sources::of_agents(fleet, members, live_facts(fleet).await, window).await;
    sources.add_events(fleet).await;
    Timeline::of(sources, window)
}

/// The Nodes, for their zones and for who has left. The incidents are worth showing without.
async fn live_facts(fleet: &Fleet<'_>) -> Vec<Node> {
    let Some(api) = fleet.api() else { return Vec::new() };
    cluster::all_nodes(api).await.unwrap_or_else(|(Failure::Unknown(why) | Failure::Usage(why))| {
        output::remark(&format!("the nodes' zones are unknown: {why}"));
        Vec::new()
    })
}

fn show_timeline(args: &Args, timeline: &Timeline) -> Result<ExitCode, Failure> {
    let status = if timeline.nodes.iter().all(|node| node.gap.is_none()) { Status::Healthy } else { Status::Unknown };
    args.output.give(status, text::Overview { timeline, from: args.from.as_deref(), verbose: args.verbose }, timeline)
}

fn show_incident(args: &Args, whole: &WholeIncident, json: serde_json::Result<Vec<u8>>) -> Result<ExitCode, Failure> {
    match args.output {
        Format::Text => output::print(text::one(&whole.incident, args.from.as_deref()))?,
        Format::Json => output::print_json(json)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// With the agent's own bytes, so that nothing is lost when it is newer than this binary.
async fn live_incident(
    fleet: &Fleet<'_>,
    members: &[fleet::Member],
    id: &str,
) -> Result<(Box<WholeIncident>, Vec<u8>), Failure> {
    let ask = async |member: &fleet::Member| (member.node.clone(), agents::whole(fleet, member, id).await);
    let answers: BTreeMap<_, _> = fleet.ask_each(members, ask).await;
    let mut unheard = Vec::new();
    for (node, answer) in answers {
        match answer.map(|json| json.map(|json| (Document::parse(&json), json))) {
            Ok(Some((Ok(Document::Incident(whole)), json))) => return Ok((whole, json.into())),
            Ok(Some((other, _))) => unheard.push(format!("{node} ({})", other.err().unwrap_or("no incident".into()))),
            Ok(None) => {}
            Err(gap) => unheard.push(format!("{node} ({})", gap.reason())),
        }
    }
    Err(match unheard.is_empty() {
        true => Failure::Usage(format!("no node that was asked has the incident {id}; `nodenet history` lists them")),
        false => Failure::Unknown(format!("the incident {id} was not found, but may be on {}", list(&unheard, 3))),
    })
}

pub fn saved_incident(paths: &[PathBuf], id: &str) -> Result<Box<WholeIncident>, Failure> {
    let mut found = None;
    for path in paths {
        saved::read(path, &|kind| kind == Kind::Incident(id), &mut |Item { name, document, .. }| {
            match document.map_err(|cause| refusal(&name, cause))? {
                Document::Incident(whole) if whole.incident.id == id => found = Some(whole),
                _ => {}
            }
            Ok(())
        })?;
    }
    found.ok_or_else(|| {
        Failure::Usage(format!("the incident {id} is not there; `nodenet history --from FILE` lists them"))
    })
}
