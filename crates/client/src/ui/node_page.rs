//! One node's page, as its agent would show it, with a way back to the cluster's.

use maud::{Markup, html};
use nodenet_core::model::Status;
use nodenet_render::{page, plain};

use crate::cluster::{Access, AgentReport, agent_report};
use crate::fleet::{Fleet, Member};
use crate::history::agents;

const WITHHELD: &str = "restrictRoutes is set and no port-forward could be made, so the evidence is withheld.";

pub async fn render(fleet: &Fleet<'_>, member: &Member) -> String {
    let AgentReport { report, access } = match agent_report::ask_whole(async |path| fleet.get(member, path).await).await
    {
        Ok(fetched) => fetched,
        Err(why) => return unheard(&member.node, why.reason()),
    };
    if access == Access::Restricted {
        return bare(&member.node, report.verdict, WITHHELD);
    }
    let incidents = match agents::list(fleet, member, None).await {
        Ok((list, _)) => page::incidents::render(&list, Some("incidents")),
        Err(why) => {
            html! { section #incidents { h2 { "Incidents" } p { (page::state(Status::Unknown, "unknown")) ": " (plain(why.reason())) } } }
        }
    };
    page::live(&page::title(&report), html! {}, html! { (way_back()) (page::body(&report, incidents)) })
}

pub fn unheard(node: &str, why: &str) -> String {
    bare(node, Status::Unknown, &format!("This node's agent was not heard: {why}"))
}

fn bare(node: &str, verdict: Status, text: &str) -> String {
    let body = html! {
        (way_back())
        header class=(verdict) {
            h1 { (page::state(verdict, verdict.into())) " " span.node { (plain(node)) } }
            p { (plain(text)) }
        }
    };
    page::live(&format!("{node}: {verdict}"), html! {}, body)
}

fn way_back() -> Markup {
    html! { p { a href="/" { "← All nodes" } } }
}
