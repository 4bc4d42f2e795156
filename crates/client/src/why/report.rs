//! The answer. `-o json` prints it, so field names are public.

use std::collections::BTreeSet;

use nodenet_core::model::{Advice, step};
use serde::{Serialize, Serializer};

use super::cause::FlowCause;
use super::flow::{Flow, Leg};
use crate::api::Unread;

const SCHEMA: u32 = 1;

/// Begins the disagreement about a failure that no object foretold.
pub const SURPRISE: &str = "nothing that was read shows it";

/// In the order that a connection meets them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Stage {
    Files,
    Client,
    Name,
    Door,
    Listener,
    Route,
    Service,
    Egress,
    Ingress,
    Nodes,
    Connect,
    Backend,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Ok,
    Warning,
    Failed,
    Unknown,
    Skipped,
    /// It was read as failed or unknown, and real packets showed otherwise.
    Overruled,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Basis {
    Read,
    Probed,
}

/// What a failed step does to the client, worst first. It is the text's first word.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Harm {
    Blocked,
    /// The connection opens, and every request fails.
    Failing,
    #[strum(to_string = "partly blocked")]
    PartlyBlocked,
    Unreliable,
    Slow,
}

/// The tries from one client to one address. The times are of those that did not fail, and all but one are medians.
#[derive(Serialize)]
pub struct Measurement {
    pub from: String,
    pub node: Option<String>,
    pub to: String,
    pub address: std::net::SocketAddr,
    pub tries: usize,
    pub failed: usize,
    pub stalled: usize,
    pub status: Option<u16>,
    pub median_ms: Option<f64>,
    pub worst_ms: Option<f64>,
    pub connect_ms: Option<f64>,
    pub tls_ms: Option<f64>,
    pub reply_ms: Option<f64>,
    pub body_ms: Option<f64>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Step {
    #[serde(rename = "step")]
    pub stage: Stage,
    pub state: State,
    pub source: Basis,
    pub summary: String,
    pub details: Vec<String>,
    pub cause: Option<FlowCause>,
    #[serde(flatten, serialize_with = "null_if_empty")]
    pub advice: Advice,
    /// YAML.
    pub suggested_policy: Option<String>,
    /// A connection that opens says nothing against it.
    #[serde(skip)]
    pub beyond_probes: bool,
    #[serde(skip)]
    pub concerns: Concerns,
    #[serde(skip)]
    pub harm: Harm,
    /// It is unknown only because the policies around DNS could not be read, as few users may.
    #[serde(skip)]
    pub is_unread_dns: bool,
}

/// What a step was read against, by index in the flow. No clients means all of them; no legs, all or only the lookup.
#[derive(Debug, Clone, Default)]
pub struct Concerns {
    pub clients: BTreeSet<usize>,
    pub legs: BTreeSet<usize>,
}

impl Concerns {
    pub fn legs<'a>(legs: impl Iterator<Item = (usize, &'a Leg)>) -> Self {
        let (clients, legs) = legs.map(|(index, leg)| (leg.client, index)).unzip();
        Self { clients, legs }
    }
}

fn null_if_empty<S: Serializer>(advice: &Advice, serializer: S) -> Result<S::Ok, S::Error> {
    match advice.is_empty() {
        true => serde_json::json!({"next_step": null, "steps": []}).serialize(serializer),
        false => advice.serialize(serializer),
    }
}

impl Stage {
    pub fn step(self, state: State, summary: impl Into<String>) -> Step {
        Step {
            stage: self,
            state,
            source: Basis::Read,
            summary: summary.into(),
            details: Vec::new(),
            cause: None,
            advice: Advice::default(),
            suggested_policy: None,
            beyond_probes: false,
            concerns: Concerns::default(),
            harm: Harm::Blocked,
            is_unread_dns: false,
        }
    }

    pub fn ok(self, summary: impl Into<String>) -> Step {
        self.step(State::Ok, summary)
    }

    pub fn unknown(self, summary: impl Into<String>) -> Step {
        self.step(State::Unknown, summary)
    }

    pub fn failed(self, cause: FlowCause, summary: impl Into<String>) -> Step {
        self.step(State::Failed, summary).cause(cause)
    }
}

impl Unread {
    pub fn step(&self, stage: Stage) -> Step {
        let step = stage.unknown(&self.reason);
        match &self.right {
            Some(right) => step.next_command(
                "Ask for the right. This says whether you have it.",
                format!("kubectl auth can-i {right}"),
            ),
            None => step,
        }
    }
}

impl Step {
    pub fn cause(self, cause: FlowCause) -> Self {
        Self { cause: Some(cause), ..self }
    }

    /// Adds a sentence to its advice.
    pub fn next(mut self, text: impl Into<String>) -> Self {
        self.advice.extend([step(text)]);
        self
    }

    /// The same, with a command.
    pub fn next_command(mut self, text: impl Into<String>, command: impl Into<String>) -> Self {
        self.advice.extend([step(text).command(command)]);
        self
    }

    pub fn details(mut self, lines: impl IntoIterator<Item = String>) -> Self {
        self.details.extend(lines);
        self
    }

    pub fn probed(self) -> Self {
        Self { source: Basis::Probed, ..self }
    }

    pub fn is(&self, cause: &FlowCause) -> bool {
        self.cause.as_ref() == Some(cause) && self.state != State::Overruled
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum FlowVerdict {
    Reachable,
    Blocked,
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum PolicyVerdict {
    Allowed,
    Denied,
}

/// What the steps have found so far.
#[derive(Default, Serialize)]
pub struct Record {
    /// Absent when there is no backend to judge, or the policies do not decide.
    pub policy: Option<PolicyVerdict>,
    /// Whether packets were sent.
    pub probed: bool,
    pub steps: Vec<Step>,
    pub measurements: Vec<Measurement>,
    pub disagreements: Vec<String>,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct FlowReport {
    schema: u32,
    pub verdict: FlowVerdict,
    pub causes: Vec<ReportedCause>,
    #[serde(flatten)]
    pub record: Record,
}

#[derive(Serialize)]
pub struct ReportedCause {
    pub id: FlowCause,
    step: Stage,
    /// False for a warning or a suspicion.
    pub blocks: bool,
    summary: String,
}

impl Record {
    pub fn add(&mut self, step: Step) {
        self.steps.push(step);
    }

    pub fn note(&mut self, text: impl Into<String>) {
        let text = text.into();
        if !self.notes.contains(&text) {
            self.notes.push(text);
        }
    }

    /// For when an object that is read after the probe explains its failure.
    pub fn forget_surprises(&mut self) {
        self.disagreements.retain(|text| !text.starts_with(SURPRISE));
    }

    /// Where it is not known which backends a client gets, a step blocks it only if it stops them all.
    pub fn doubt_legs_that_may_be_skipped(&mut self, flow: &Flow) {
        for step in self.steps.iter_mut().filter(|step| flow.may_skip_legs && step.state == State::Failed) {
            let Concerns { clients, legs } = &step.concerns;
            let has_another_way = |client: &usize| {
                flow.legs.iter().enumerate().any(|(index, leg)| leg.client == *client && !legs.contains(&index))
            };
            if !legs.is_empty() && clients.iter().all(has_another_way) {
                step.state = State::Unknown;
            }
        }
    }

    pub fn conclude(mut self) -> FlowReport {
        self.steps.sort_by_key(|step| step.stage);
        let any = |state| self.steps.iter().any(|step| step.state == state);
        let verdict = match (any(State::Failed), any(State::Unknown)) {
            (true, _) => FlowVerdict::Blocked,
            (_, true) => FlowVerdict::Unknown,
            _ => FlowVerdict::Reachable,
        };
        let mut causes: Vec<ReportedCause> = Vec::new();
        for state in [State::Failed, State::Unknown, State::Warning] {
            for step in self.steps.iter().filter(|step| step.state == state) {
                if let Some(id) = step.cause.clone().filter(|id| causes.iter().all(|known| known.id != *id)) {
                    causes.push(ReportedCause {
                        id,
                        step: step.stage,
                        blocks: state == State::Failed,
                        summary: step.summary.clone(),
                    });
                }
            }
        }
        FlowReport { schema: SCHEMA, verdict, causes, record: self }
    }
}
