//! All that the probe does in a pod: it carries out an order, and asks the agents that the user cannot.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use futures_util::future::join_all;
use nodenet_core::diagnose::definition;
use nodenet_core::model::{Report, TimelineKind};
use serde::{Deserialize, Serialize};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::wire::{Order, Progress, Results};
use crate::api::{Reply, no_answer_in};
use crate::cluster::{Access, AgentReport, ask_whole};
use crate::fleet::Unreached;

/// Long enough for a lost SYN to be sent again.
const TO_CONNECT: Duration = Duration::from_secs(2);
const TO_ASK_AN_AGENT: Duration = Duration::from_secs(6);

#[derive(Default, Serialize, Deserialize)]
pub struct Errand {
    pub order: Option<Order>,
    /// By node, where its agent's open port may be.
    pub agents: BTreeMap<String, Vec<SocketAddr>>,
}

/// What the probe prints, as one line of JSON each.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Said {
    Progress(Progress),
    Done(Box<Done>),
}

#[derive(Serialize, Deserialize)]
pub struct Done {
    pub results: Option<Results>,
    pub agents: BTreeMap<String, Result<Told, String>>,
}

/// What any pod may learn from an agent.
#[derive(Serialize, Deserialize)]
pub struct Told {
    report: Report,
    is_restricted: bool,
}

impl Told {
    /// The ids of the findings that closed this shortly before the report.
    pub fn closed_within(&self, span: Duration) -> impl Iterator<Item = &'static str> {
        let Report { time, timeline, .. } = &self.report;
        let recent = timeline.iter().filter(move |entry| time.duration_since(entry.time).unsigned_abs() <= span);
        recent.filter_map(|entry| Some(definition(entry.text.split_whitespace().next()?)?.id))
    }
}

impl From<Told> for AgentReport {
    fn from(Told { report, is_restricted }: Told) -> Self {
        Self { report, access: if is_restricted { Access::Restricted } else { Access::Full } }
    }
}

impl Errand {
    pub fn longest(&self) -> Duration {
        self.order.as_ref().map_or(Duration::ZERO, Order::longest) + TO_ASK_AN_AGENT
    }

    /// The agents come last, so that they have had the longest to name a new fault.
    pub async fn run(&self, carry_out: impl AsyncFnOnce(&Order) -> Results) -> Done {
        let results = match &self.order {
            Some(order) => Some(carry_out(order).await),
            None => None,
        };
        let agents = self.agents.iter().map(async |(node, addresses)| {
            let asked = timeout(TO_ASK_AN_AGENT, ask(addresses)).await;
            (node.clone(), asked.unwrap_or_else(|_| Err(no_answer_in(TO_ASK_AN_AGENT))))
        });
        Done { results, agents: join_all(agents).await.into_iter().collect() }
    }
}

async fn ask(addresses: &[SocketAddr]) -> Result<Told, String> {
    let mut first_trouble = None;
    for address in addresses {
        let get = async |path: &str| {
            let stream =
                timeout(TO_CONNECT, TcpStream::connect(address)).await.map_err(|_| no_answer_in(TO_CONNECT))?;
            Reply::get(stream.map_err(|error| error.to_string())?, &address.to_string(), path).await
        };
        match ask_whole(async |path| get(path).await.map_err(Unreached::Silent)).await {
            Ok(AgentReport { mut report, access }) => {
                report.timeline.retain(|entry| entry.kind == TimelineKind::Closed);
                return Ok(Told { report, is_restricted: access == Access::Restricted });
            }
            Err(why) => drop(first_trouble.get_or_insert(format!("{address}: {why}"))),
        }
    }
    Err(first_trouble.unwrap_or_else(|| "its address is not known".into()))
}
