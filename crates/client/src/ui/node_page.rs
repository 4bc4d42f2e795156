//! One node's page, as its agent would show it, with what only the cluster knows and a way back.

use std::time::Duration;

use http::StatusCode;
use jiff::Timestamp;
use maud::{Markup, html};
use nodenet_core::model::{IncidentList, Report, Status};
use nodenet_io::clock;
use nodenet_render::page::live::{self, Freshness, Page};
use nodenet_render::{page, plain};
use tokio::time::timeout;

use super::known::Known;
use super::lookout::Lookout;
use crate::api::no_answer_in;
use crate::cluster::report::ClusterReport;
use crate::cluster::{Access, AgentReport, agent_report};
use crate::fleet::{Member, Unreached};
use crate::history::agents;

const WITHHELD: &str = "restrictRoutes is set and no port-forward could be made, so the evidence is withheld.";
/// How long the page waits for its agent, beside twice what that took last time.
const PATIENCE: Duration = Duration::from_secs(2);

/// What is known of the node before its agent is asked.
struct Outline {
    heard: Option<Timestamp>,
    not_ready: Option<String>,
    /// Whom to ask and for how long, or why to ask nobody.
    agent: Result<(Member, Duration), (StatusCode, String)>,
}

impl Outline {
    fn of(known: &Known, name: &str) -> Self {
        let facts = known.nodes.iter().find(|node| node.name == name);
        let agent = known.agent(name);
        let to_ask = agent.ok_or_else(|| known.absence()).and_then(|agent| match known.silence(agent, clock::now()) {
            Some(why) => Err((StatusCode::OK, why.to_string())),
            None => Ok((agent.member.clone(), PATIENCE + Duration::from_secs((agent.took * 2).as_secs()))),
        });
        Self {
            heard: agent.and_then(|agent| agent.heard),
            not_ready: facts.and_then(|node| node.not_ready_reason.as_deref()).map(String::from),
            agent: to_ask,
        }
    }

    fn unheard(&self, name: &str, why: &str) -> String {
        let not_ready = self.not_ready.as_ref().map(|reason| format!(" The node is NotReady. {reason}"));
        let why =
            format!("This node's agent was not heard: {}.{}", why.trim_end_matches('.'), not_ready.unwrap_or_default());
        self.bare(name, Status::Unknown, Freshness::blank(self.heard, why), html! {})
    }

    fn bare(&self, name: &str, verdict: Status, freshness: Freshness, text: Markup) -> String {
        let body = html! {
            (way_back())
            header class=(verdict) {
                h1 { (live::verdict(verdict)) " " span.node { (plain(name)) } }
                @if let Some(reason) = &self.not_ready { (page::not_ready(reason)) }
                (text)
            }
        };
        Page { subject: name, verdict, freshness, style: "", body }.render()
    }
}

pub async fn render(lookout: &Lookout<'_>, name: &str) -> (StatusCode, String) {
    let outline = lookout.look(|known| Outline::of(known, name)).await;
    let (member, patience) = match &outline.agent {
        Ok(agent) => agent,
        Err((status, why)) => return (*status, outline.unheard(name, why)),
    };
    let late = || Unreached::Silent(no_answer_in(*patience));
    let (answer, incidents) = tokio::join!(
        timeout(*patience, agent_report::ask_whole(async |path| lookout.fleet.get(member, path).await)),
        timeout(*patience, agents::list(&lookout.fleet, member, None)),
    );
    let page = match answer.unwrap_or_else(|_| Err(late())) {
        Err(why) => outline.unheard(name, why.reason()),
        Ok(AgentReport { report, access }) => {
            let report = lookout.peek(|known| as_the_cluster_has_it(report, name, known));
            let incidents = incidents.unwrap_or_else(|_| Err(late())).map(|(list, _)| list);
            match access {
                Access::Full => whole(&report, outline.not_ready.as_deref(), &incidents),
                Access::Restricted => {
                    outline.bare(name, report.verdict, Freshness::as_of(clock::now()), html! { p { (WITHHELD) } })
                }
            }
        }
    };
    (StatusCode::OK, page)
}

/// The fleet's page and this one must not differ on a node.
fn as_the_cluster_has_it(report: Report, name: &str, known: &Known) -> Report {
    let answers = [(name.to_owned(), Ok(AgentReport::full(report.clone())))];
    match ClusterReport::of(answers.into(), &known.nodes).nodes.pop() {
        Some(node) => Report { verdict: node.verdict, findings: node.findings, ..report },
        None => report,
    }
}

fn whole(report: &Report, not_ready: Option<&str>, incidents: &Result<IncidentList, Unreached>) -> String {
    let incidents = match incidents {
        Ok(list) => page::incidents::render(list, report.time),
        Err(why) => html! {
            section #incidents {
                h2 { "Incidents" }
                p { (page::state(Status::Unknown, "unknown")) ": " (plain(why.reason())) }
            }
        },
    };
    page::of_node(report, not_ready, way_back(), incidents).render()
}

fn way_back() -> Markup {
    html! { p { a href="/" { "← All nodes" } } }
}
