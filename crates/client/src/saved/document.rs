//! The JSON files that nodenet saves, told apart by their content.

use jiff::Timestamp;
use nodenet_core::model::{INCIDENT_FORMAT, IncidentList, Name, Node, SNAPSHOT_FORMAT, Snapshot, WholeIncident};
use nodenet_io::encoding;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use crate::fleet::Unreached;

/// Raised only by a change that an older reader would misread.
const BUNDLE_FORMAT: u32 = 1;

#[derive(Serialize)]
#[serde(untagged)]
pub enum Document {
    Snapshot(Box<Snapshot>),
    Incident(Box<WholeIncident>),
    List(IncidentList),
    Manifest(Manifest),
}

/// `bundle.json`. Its field names are public.
#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub bundle_format: u32,
    /// Of the command that wrote it.
    pub version: String,
    pub taken: Timestamp,
    pub redacted: bool,
    pub nodes: Vec<Member>,
}

/// A node that was to be in the bundle.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Member {
    pub node: Name,
    /// Why it has no snapshot.
    pub gap: Option<Unreached>,
    /// What else it lacks.
    pub notes: Vec<String>,
    /// Its Node, where the API server was asked.
    pub facts: Option<Node>,
}

impl Manifest {
    pub fn new(taken: Timestamp, redacted: bool, mut nodes: Vec<Member>) -> Self {
        nodes.sort_by(|one, other| one.node.cmp(&other.node));
        Self { bundle_format: BUNDLE_FORMAT, version: env!("CARGO_PKG_VERSION").into(), taken, redacted, nodes }
    }
}

#[derive(Deserialize)]
#[serde(expecting = "a snapshot")]
struct Header {
    format: Option<u64>,
    incident_format: Option<u64>,
    bundle_format: Option<u64>,
    incident: Option<IgnoredAny>,
    incidents: Option<IgnoredAny>,
    verdict: Option<IgnoredAny>,
}

impl Header {
    fn of(json: &[u8]) -> Result<Self, String> {
        serde_json::from_slice(json).map_err(|error| format!("not a snapshot: {error}"))
    }

    fn snapshot_format(&self) -> Result<u64, String> {
        self.format.ok_or_else(|| {
            let cause = match self {
                Self { verdict: Some(_), .. } => "this is a report; `nodenet snapshot` prints a snapshot",
                Self { incidents: Some(_), .. } => {
                    "this is a timeline; `nodenet history ID -o json` prints an incident"
                }
                Self { incident_format: Some(_), .. } => "this is a record; its snapshot is snapshot.json beside it",
                _ => "not a snapshot: it has no `format`",
            };
            cause.into()
        })
    }
}

/// A snapshot's format, known or not.
pub fn format_of(json: &[u8]) -> Result<u64, String> {
    Header::of(json)?.snapshot_format()
}

fn check_format(what: &str, format: u64, known: u32) -> Result<(), String> {
    match format == u64::from(known) {
        true => Ok(()),
        false => Err(format!(
            "the {what} has format {format}, and this nodenet reads format {known}; use the version that took it"
        )),
    }
}

fn typed<T: DeserializeOwned>(what: &str, format: u64, known: u32, json: &[u8]) -> Result<T, String> {
    check_format(what, format, known)?;
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(json))
        .map_err(|error| format!("the {what} is damaged: {error}"))
}

impl Document {
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let text = encoding::decode(bytes).map_err(|error| format!("not a snapshot: {error}"))?;
        let json = text.as_bytes();
        match Header::of(json)? {
            Header { bundle_format: Some(format), .. } => {
                typed("bundle", format, BUNDLE_FORMAT, json).map(Self::Manifest)
            }
            Header { incident_format: Some(format), incidents: Some(_), .. } => {
                typed("list of incidents", format, INCIDENT_FORMAT, json).map(Self::List)
            }
            Header { incident_format: Some(format), incident: Some(_), .. } => {
                let whole: Box<WholeIncident> = typed("incident", format, INCIDENT_FORMAT, json)?;
                let mut snapshots = whole.snapshot.iter().chain(&whole.worst_snapshot);
                snapshots.try_for_each(|it| check_format("snapshot", it.format.into(), SNAPSHOT_FORMAT))?;
                Ok(Self::Incident(whole))
            }
            header => typed("snapshot", header.snapshot_format()?, SNAPSHOT_FORMAT, json).map(Self::Snapshot),
        }
    }

    pub fn snapshots(&self) -> Vec<&Snapshot> {
        match self {
            Self::Incident(whole) => whole.snapshots().collect(),
            other => other.snapshot().into_iter().collect(),
        }
    }

    /// The snapshot that a diagnosis of it rests on.
    pub fn snapshot(&self) -> Option<&Snapshot> {
        match self {
            Self::Snapshot(snapshot) => Some(snapshot),
            Self::Incident(whole) => whole.replayed(),
            Self::List(_) | Self::Manifest(_) => None,
        }
    }
}
