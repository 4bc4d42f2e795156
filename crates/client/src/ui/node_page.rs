//! One node's page, as its agent would show it, with a way back to the cluster's.

use http::StatusCode;
use maud::{Markup, html};
use nodenet_core::model::{INCIDENT_FORMAT, IncidentList, Status};
use nodenet_render::{page, plain};

use crate::cluster::{Answer, agent_report};
use crate::fleet::{Fleet, Member};

const WITHHELD: &str = "restrictRoutes is set and no port-forward could be made, so the evidence is withheld.";

pub async fn render(fleet: &Fleet<'_>, member: &Member) -> String {
    let (report, restricted) = match agent_report::ask_whole(async |path| fleet.get(member, path).await).await {
        Answer::Report { report, restricted } => (report, restricted),
        Answer::Missing(why) | Answer::Silent(why) | Answer::Denied(why) => return unheard(&member.node, &why),
    };
    if restricted {
        return bare(&member.node, report.verdict, WITHHELD);
    }
    let incidents = match incidents(fleet, member).await {
        Ok(list) => page::incidents::render(&list, Some("incidents")),
        Err(why) => {
            html! { section #incidents { h2 { "Incidents" } p { (page::state(Status::Unknown, "unknown")) ": " (plain(&why)) } } }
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

async fn incidents(fleet: &Fleet<'_>, member: &Member) -> Result<IncidentList, String> {
    let reply = fleet.get(member, "/incidents").await.map_err(|why| why.to_string())?;
    match (reply.status, serde_json::from_slice::<IncidentList>(&reply.body)) {
        (StatusCode::NOT_FOUND, _) => Err("its agent is of a release that keeps no incidents".into()),
        (StatusCode::OK, Ok(list)) if list.incident_format == INCIDENT_FORMAT => Ok(list),
        (StatusCode::OK, _) => Err("its incidents are in a format that this release cannot read".into()),
        _ => Err(reply.complaint()),
    }
}
