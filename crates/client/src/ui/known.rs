//! What has been heard of the cluster, and how far each part of it still holds.
//!
//! Ages are by the wall clock, which goes on while a laptop sleeps.

use std::collections::BTreeMap;
use std::time::Duration;

use http::StatusCode;
use jiff::Timestamp;
use nodenet_core::model::{IncidentList, Node};
use nodenet_core::prose::moment;
use nodenet_render::page::live::Freshness;

use crate::capacity::room::Room;
use crate::cluster::{AgentReport, AgentReports};
use crate::fleet::{Member, Unreached};
use crate::history::{Sources, Timeline};

/// How long an agent may take, beside twice what it took last time, before it counts as silent.
const AGENTS_PATIENCE: Duration = Duration::from_secs(5);
/// How long what a round has learnt holds, beside twice what the round took.
const SHELF_LIFE: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct Known {
    /// When the nodes were last listed.
    pub listed: Option<Timestamp>,
    /// Why the latest try to list them failed.
    pub trouble: Option<String>,
    /// Empty with `--agents`.
    pub nodes: Vec<Node>,
    /// By [`Member::node`].
    pub agents: BTreeMap<String, Agent>,
    pub round_ended: Option<Timestamp>,
    pub round_took: Duration,
    pub room: Option<Room>,
    pub timeline: Option<Timeline>,
}

pub struct Agent {
    pub member: Member,
    /// With `--agents`, its host until it has given its node's name.
    pub name: String,
    /// Since when a question is open.
    pub asked: Option<Timestamp>,
    pub answer: Option<(Timestamp, Result<AgentReport, Unreached>)>,
    /// When it last gave a report, and how long it took to.
    pub heard: Option<Timestamp>,
    pub took: Duration,
    /// The last list that it gave, or else why it has given none.
    pub incidents: Option<(Timestamp, Result<IncidentList, Unreached>)>,
    /// Of what its last report tells of its incidents.
    pub fingerprint: Option<u64>,
}

/// Also when the clock has been set back.
pub fn age(time: Timestamp, now: Timestamp) -> Duration {
    now.duration_since(time).unsigned_abs()
}

impl Known {
    /// Forgets the nodes that have gone.
    pub fn list(&mut self, members: &[Member], nodes: Vec<Node>, now: Timestamp) {
        let mut before = std::mem::take(&mut self.agents);
        for member in members {
            let agent = before.remove(&member.node).unwrap_or_else(|| Agent::new(member.clone()));
            self.agents.insert(member.node.clone(), Agent { member: member.clone(), ..agent });
        }
        (self.listed, self.trouble, self.nodes) = (Some(now), None, nodes);
    }

    /// Also by the host that it went by at first.
    pub fn agent(&self, name: &str) -> Option<&Agent> {
        self.agents.values().find(|agent| agent.name == name).or(self.agents.get(name))
    }

    /// Why there is no agent of some name.
    pub fn absence(&self) -> (StatusCode, String) {
        match (&self.trouble, self.listed) {
            (Some(why), _) => (StatusCode::BAD_GATEWAY, why.clone()),
            (None, None) => (StatusCode::SERVICE_UNAVAILABLE, "the nodes are still being listed".into()),
            (None, Some(_)) => (StatusCode::NOT_FOUND, "it is not among the nodes that are asked".into()),
        }
    }

    fn shelf_life(&self) -> Duration {
        SHELF_LIFE + self.round_took * 2
    }

    pub fn freshness(&self, now: Timestamp) -> Freshness {
        let left =
            self.listed.filter(|_| self.trouble.is_none()).map(|at| self.shelf_life().saturating_sub(age(at, now)));
        let left = left.unwrap_or_default();
        let waiting = || left.is_zero().then(|| "Waiting for the list of nodes.".into());
        let is_asking = self.timeline.is_none() || self.agents.values().any(|agent| !self.has_answer(agent));
        Freshness {
            heard: self.listed,
            left,
            trouble: self.trouble.clone().or_else(waiting),
            is_asking,
            is_blank: self.listed.is_none(),
        }
    }

    /// One that is not much older than the list of nodes. When that list is old too, the whole page says so.
    fn has_answer(&self, agent: &Agent) -> bool {
        let given = agent.answer.as_ref().map(|(given, _)| *given);
        given.zip(self.listed).is_some_and(|(given, listed)| given >= listed || age(given, listed) <= self.shelf_life())
    }

    /// Why an agent is known to be of no use just now.
    pub fn silence(&self, agent: &Agent, now: Timestamp) -> Option<Unreached> {
        let (given, answer) = agent.answer.as_ref().filter(|_| self.has_answer(agent))?;
        let is_overdue = |asked| asked > *given && age(asked, now) > AGENTS_PATIENCE + agent.took * 2;
        let overdue = || Unreached::Silent(format!("no answer since {}", moment(*given)));
        answer.as_ref().err().cloned().or_else(|| agent.asked.is_some_and(is_overdue).then(overdue))
    }

    pub fn answers(&self, now: Timestamp) -> AgentReports {
        let answer = |agent: &Agent| match (self.silence(agent, now), &agent.answer) {
            (Some(why), _) => Err(why),
            (None, Some((_, answer))) if self.has_answer(agent) => answer.clone(),
            (None, _) => Err(no_answer_yet()),
        };
        self.agents.values().map(|agent| (agent.name.clone(), answer(agent))).collect()
    }

    pub fn sources(&self, now: Timestamp) -> Sources {
        let list = |agent: &Agent| agent.incidents.clone().map_or_else(|| Err(no_answer_yet()), |(_, list)| list);
        let lists = self.agents.values().map(|agent| (agent.name.clone(), list(agent))).collect();
        Sources::new(now, lists, self.nodes.clone())
    }
}

fn no_answer_yet() -> Unreached {
    Unreached::Silent("no answer yet".into())
}

impl Agent {
    fn new(member: Member) -> Self {
        let (asked, answer, heard, took, incidents, fingerprint) = Default::default();
        Self { name: member.node.clone(), member, asked, answer, heard, took, incidents, fingerprint }
    }
}
