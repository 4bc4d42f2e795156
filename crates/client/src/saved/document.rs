//! The JSON files that nodenet saves. Each names its `kind` and its format.

use jiff::Timestamp;
use nodenet_core::model::{
    INCIDENT_FORMAT, Incident, IncidentList, Name, Node, SNAPSHOT_FORMAT, Snapshot, WholeIncident, clip,
};
use nodenet_io::encoding;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use crate::api::ClusterName;
use crate::fleet::Unreached;

/// Raised when a stored field changes its meaning.
const BUNDLE_FORMAT: u32 = 1;

#[derive(Serialize)]
#[serde(untagged)]
pub enum Document {
    Snapshot(Box<Snapshot>),
    Incident(Box<WholeIncident>),
    List(IncidentList),
    Manifest(Box<Manifest>),
}

/// `bundle.json`. Its field names are public.
#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename = "bundle")]
pub struct Manifest {
    pub bundle_format: u32,
    /// Of the command that wrote it.
    pub version: String,
    /// `None` once it is redacted, and where no API server was asked.
    pub cluster: Option<ClusterName>,
    pub taken: Timestamp,
    /// Incidents that ended before this are left out.
    pub since: Option<Timestamp>,
    pub redacted: bool,
    pub nodes: Vec<Member>,
    /// What the Events tell of nodes that gave no records.
    #[serde(default)]
    pub recovered: Vec<Incident>,
    pub why_no_events: Option<String>,
    /// Only some of the cluster's nodes were chosen.
    #[serde(default)]
    pub narrowed: bool,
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
    pub fn new(taken: Timestamp, mut nodes: Vec<Member>) -> Self {
        nodes.sort_by(|one, other| one.node.cmp(&other.node));
        let (version, (cluster, since, redacted)) = (env!("CARGO_PKG_VERSION").into(), Default::default());
        let (recovered, why_no_events, narrowed) = Default::default();
        Self {
            bundle_format: BUNDLE_FORMAT,
            version,
            cluster,
            taken,
            since,
            redacted,
            nodes,
            recovered,
            why_no_events,
            narrowed,
        }
    }
}

/// What a file says of itself.
#[derive(Deserialize)]
#[serde(expecting = "a snapshot")]
struct Header {
    kind: Option<String>,
    #[serde(alias = "incident_format", alias = "bundle_format")]
    format: Option<u64>,
    // Files that were saved before there was a `kind` are known by these.
    incident: Option<IgnoredAny>,
    incidents: Option<IgnoredAny>,
    redacted: Option<IgnoredAny>,
    verdict: Option<IgnoredAny>,
    owner: Option<IgnoredAny>,
}

#[derive(Clone, Copy, PartialEq, EnumString, Display)]
#[strum(serialize_all = "lowercase")]
enum Kind {
    Snapshot,
    Incident,
    #[strum(serialize = "incidents", to_string = "list of incidents")]
    List,
    Bundle,
}

/// A file's kind and format, whether or not this nodenet reads that format.
fn identify(json: &[u8]) -> Result<(Kind, u64), String> {
    let header: Header = serde_json::from_slice(json).map_err(|error| format!("not a snapshot: {error}"))?;
    let kind = match &header {
        Header { kind: Some(kind), .. } => {
            kind.parse().map_err(|_| format!("not a snapshot: its kind is {:?}", clip(kind)))?
        }
        Header { verdict: Some(_), .. } => return Err("this is a report; `nodenet snapshot` prints a snapshot".into()),
        Header { incidents: Some(_), format: None, .. } => {
            return Err("this is a timeline; `nodenet history ID -o json` prints an incident".into());
        }
        Header { owner: Some(_), .. } => return Err("this is a record; its snapshot is snapshot.json beside it".into()),
        Header { incident: Some(_), .. } => Kind::Incident,
        Header { incidents: Some(_), .. } => Kind::List,
        Header { redacted: Some(_), .. } => Kind::Bundle,
        _ => Kind::Snapshot,
    };
    Ok((kind, header.format.ok_or("not a snapshot: it has no `format`")?))
}

/// Passes a snapshot of any format.
pub fn check_snapshot(json: &[u8]) -> Result<(), String> {
    match identify(json)? {
        (Kind::Snapshot, _) => Ok(()),
        (other, _) => Err(format!("not a snapshot: its kind is {other}")),
    }
}

fn check_format(what: Kind, format: u64, known: u32) -> Result<(), String> {
    match format == u64::from(known) {
        true => Ok(()),
        false => Err(format!(
            "the {what} has format {format}, and this nodenet reads format {known}; use the version that took it"
        )),
    }
}

fn typed<T: DeserializeOwned>(what: Kind, format: u64, known: u32, json: &[u8]) -> Result<T, String> {
    check_format(what, format, known)?;
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(json))
        .map_err(|error| format!("the {what} is damaged: {error}"))
}

impl Document {
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let text = encoding::decode(bytes).map_err(|error| format!("not a snapshot: {error}"))?;
        let json = text.as_bytes();
        let (kind, format) = identify(json)?;
        match kind {
            Kind::Bundle => typed(kind, format, BUNDLE_FORMAT, json).map(Self::Manifest),
            Kind::List => typed(kind, format, INCIDENT_FORMAT, json).map(Self::List),
            Kind::Incident => {
                let whole: Box<WholeIncident> = typed(kind, format, INCIDENT_FORMAT, json)?;
                let mut snapshots = whole.snapshot.iter().chain(&whole.worst_snapshot);
                snapshots.try_for_each(|it| check_format(Kind::Snapshot, it.format.into(), SNAPSHOT_FORMAT))?;
                Ok(Self::Incident(whole))
            }
            Kind::Snapshot => typed(kind, format, SNAPSHOT_FORMAT, json).map(Self::Snapshot),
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

#[cfg(test)]
mod tests {
    use nodenet_core::model::Severity;
    use nodenet_sim::samples;
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn each_document_is_saved_with_its_kind_and_opens_with_or_without_it() {
        let incident = samples::incident("w1", samples::finding("a", Severity::Warning), 0, None);
        let whole = serde_json::from_value(json!({"incident_format": INCIDENT_FORMAT, "incident": incident})).unwrap();
        for (kind, document) in [
            ("snapshot", Document::Snapshot(Snapshot { format: SNAPSHOT_FORMAT, ..Snapshot::default() }.into())),
            ("incident", Document::Incident(whole)),
            ("incidents", Document::List(IncidentList { incident_format: INCIDENT_FORMAT, ..IncidentList::default() })),
            ("bundle", Document::Manifest(Manifest::new(Timestamp::UNIX_EPOCH, Vec::new()).into())),
        ] {
            let reopened = |file: &Value| json!(Document::parse(file.to_string().as_bytes()).unwrap());
            let (saved, mut released) = (json!(document), json!(document));
            assert_eq!(released.as_object_mut().unwrap().remove("kind"), Some(kind.into()));
            assert_eq!([&reopened(&saved), &reopened(&released)], [&saved; 2]);
        }
    }

    #[test]
    fn another_file_is_refused_for_what_it_is() {
        for (file, cause) in [
            (json!({"kind": "Pod", "format": 1}), r#"its kind is "Pod""#),
            (json!({"kind": "incident", "incident_format": 1}), "the incident is damaged"),
            (json!({"schema": 1, "incidents": []}), "this is a timeline"),
            (json!({"incident_format": 1, "owner": {}}), "this is a record"),
        ] {
            let refusal = Document::parse(file.to_string().as_bytes()).err().unwrap();
            assert!(refusal.contains(cause), "{refusal}");
        }
    }
}
