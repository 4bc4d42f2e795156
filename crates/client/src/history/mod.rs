//! `nodenet history`: what every node has kept, as one timeline.

pub mod agents;
#[cfg(test)]
mod tests;
mod text;
mod timeline;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use jiff::Timestamp;
use nodenet_core::model::{INCIDENT_FORMAT, Incident, IncidentList, Node, Status, WholeIncident};
use nodenet_core::prose::list;
use nodenet_io::clock;

use self::timeline::{IncidentLists, Timeline};
use super::fleet::{Fleet, Unreached};
use super::output::Format;
use super::saved::layout::Kind;
use super::saved::{Document, Item, layout, refusal};
use super::{Failure, cluster, fleet, output, runtime, saved};

pub const AFTER_HELP: &str = "Exit codes: 0 every node answered, 2 bad usage, 3 some node did not.";

#[derive(clap::Args)]
pub struct Args {
    /// Show only this incident; with `-o json`, all of it, as `nodenet diagnose` reads it
    #[arg(value_parser = parse_id, conflicts_with = "since")]
    id: Option<String>,
    /// Leave out the incidents that ended before this: 12h, or 2026-01-02T03:00:00Z
    #[arg(long, value_name = "WHEN", value_parser = parse_since)]
    since: Option<Timestamp>,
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

pub fn parse_since(text: &str) -> Result<Timestamp, &'static str> {
    let ago = |span| clock::now().checked_sub(span).unwrap_or(Timestamp::UNIX_EPOCH);
    let time = humantime::parse_duration(text).map(ago).or_else(|_| text.parse());
    time.map_err(|_| "give a duration such as 12h or 2d, or a time with its zone such as 2026-01-02T03:00:00Z")
}

pub fn run(args: &Args) -> Result<ExitCode, Failure> {
    match (&args.id, &args.from) {
        (None, Some(path)) => {
            let (lists, facts) = saved_lists(path, &args.fleet.node)?;
            show_timeline(args, lists, &facts)
        }
        (Some(id), Some(path)) => {
            let whole = saved_incident(std::slice::from_ref(path), id)?;
            show_incident(args, &whole, serde_json::to_vec(&whole))
        }
        (id, None) => runtime::command(async {
            let fleet = Fleet::connect(&args.fleet).await?;
            let members = fleet.members().await?;
            let Some(id) = id else {
                let ask = async |member: &fleet::Member| {
                    (member.node.clone(), agents::list(&fleet, member, args.since).await.map(|(list, _)| list))
                };
                let lists = fleet.ask_each(&members, ask).await;
                return show_timeline(args, lists, &live_facts(&fleet).await);
            };
            let (whole, json) = live_incident(&fleet, &members, id).await?;
            show_incident(args, &whole, Ok(json))
        }),
    }
}

/// The Nodes, for their zones. The incidents are worth showing without.
async fn live_facts(fleet: &Fleet<'_>) -> Vec<Node> {
    let Some(api) = fleet.api() else { return Vec::new() };
    cluster::all_nodes(api).await.unwrap_or_else(|(Failure::Unknown(why) | Failure::Usage(why))| {
        output::remark(&format!("the nodes' zones are unknown: {why}"));
        Vec::new()
    })
}

fn show_timeline(args: &Args, heard: IncidentLists, facts: &[Node]) -> Result<ExitCode, Failure> {
    let timeline = Timeline::of(heard, facts, args.since);
    let status = if timeline.complete { Status::Healthy } else { Status::Unknown };
    let text = text::Overview { timeline: &timeline, from: args.from.as_deref(), verbose: args.verbose };
    args.output.give(status, text, &timeline)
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

/// The lists of the `chosen` nodes, or of all, and every Node that the bundle has.
fn saved_lists(path: &Path, chosen: &[String]) -> Result<(IncidentLists, Vec<Node>), Failure> {
    let (mut heard, mut members) = (IncidentLists::new(), Vec::new());
    saved::read(path, &|kind| kind == Kind::List, &mut |Item { name, folder, document }| {
        match (document, folder) {
            (Ok(Document::Manifest(manifest)), _) => members = manifest.nodes,
            (Ok(Document::List(list)), folder) => drop(heard.insert(folder.unwrap_or(list.node.to_string()), Ok(list))),
            (Ok(Document::Incident(whole)), _) => {
                let (node, incidents) = (whole.incident.node.clone(), vec![whole.incident]);
                let list = IncidentList { incident_format: INCIDENT_FORMAT, node, incidents, notes: Vec::new() };
                heard.insert(list.node.to_string(), Ok(list));
            }
            (Err(cause), folder) => drop(heard.insert(folder.unwrap_or(name), Err(Unreached::Silent(cause)))),
            (Ok(Document::Snapshot(_)), _) => {
                return Err(refusal(&name, "a snapshot holds no incidents; a bundle does"));
            }
        }
        saved::check_nodes(heard.len().max(members.len()))
    })?;
    let mut facts = Vec::new();
    for member in members {
        facts.extend(member.facts);
        let why = member.notes.first().cloned().unwrap_or("the bundle has no list of its incidents".into());
        let list = heard.remove(&layout::folder_of(&member.node));
        heard.insert(member.node.into(), list.unwrap_or(Err(member.gap.unwrap_or(Unreached::Missing(why)))));
    }
    if let Some(absent) = chosen.iter().find(|node| !heard.contains_key(*node)) {
        return Err(refusal(&path.display().to_string(), format!("it has no node named {absent}")));
    }
    heard.retain(|node, _| chosen.is_empty() || chosen.contains(node));
    match heard.is_empty() {
        true => Err(refusal(&path.display().to_string(), "it has no nodes")),
        false => Ok((heard, facts)),
    }
}
