//! What each path answers. Pages are made here from the agents' JSON, so no agent's markup reaches the browser.

use bytes::Bytes;
use http::header::{self, HeaderValue};
use http::request::Parts;
use http::uri::Authority;
use http::{Method, Response, StatusCode};
use jiff::Timestamp;
use nodenet_core::model::Incident;
use nodenet_io::clock;
use nodenet_render::page;
use nodenet_render::page::NO_REFRESH;
use nodenet_render::response::{HTML, JSON, TEXT, line, refuse_method, respond};
use nodenet_runbooks::Runbook;
use percent_encoding::percent_decode_str;

use super::recent::Recent;
use super::{fleet_page, node_page};
use crate::cluster::report::ClusterReport;
use crate::fleet::{Fleet, Member};
use crate::{Failure, cluster};

pub struct Site<'a> {
    fleet: Fleet<'a>,
    members: Recent<Result<Vec<Member>, String>>,
    summary: Recent<(Timestamp, ClusterReport)>,
}

impl<'a> Site<'a> {
    pub fn new(fleet: Fleet<'a>) -> Self {
        Self { fleet, members: Recent::new(), summary: Recent::new() }
    }

    pub async fn answer(&self, request: &Parts) -> Response<Bytes> {
        if !is_for_loopback(request) {
            return line(StatusCode::FORBIDDEN, "nodenet ui answers only to the hosts 127.0.0.1, localhost and [::1]");
        }
        if ![Method::GET, Method::HEAD].contains(&request.method) {
            return refuse_method();
        }
        let html = |status, html: String| match request.uri.query() {
            Some(NO_REFRESH) => respond(status, HTML, page::held_still(html.as_bytes()).into()),
            _ => respond(status, HTML, html.into()),
        };
        let segments: Vec<&str> = request.uri.path().split('/').skip(1).collect();
        match segments[..] {
            [""] => {
                let (time, summary) = &*self.summary.get(self.survey()).await;
                html(StatusCode::OK, fleet_page::render(summary, *time, self.fleet.api().map(|api| &*api.server)))
            }
            ["runbooks", id] | ["nodes", _, "runbooks", id] => match Runbook::named(id) {
                Some(runbook) => html(StatusCode::OK, page::runbook::render(runbook)),
                None => line(StatusCode::NOT_FOUND, "there is no such runbook; `nodenet explain` lists them"),
            },
            ["nodes", name] => {
                let mut response = line(StatusCode::PERMANENT_REDIRECT, "a node's page ends in a slash");
                let location = HeaderValue::try_from(format!("/nodes/{name}/")).ok();
                response.headers_mut().extend(location.map(|location| (header::LOCATION, location)));
                response
            }
            ["nodes", name, ""] => match self.member(name).await {
                Ok(member) => html(StatusCode::OK, node_page::render(&self.fleet, &member).await),
                Err((status, why)) => html(status, node_page::unheard(&decoded(name), &why)),
            },
            ["nodes", name, "healthz"] => self.pass_on(name, "/healthz?verbose", TEXT).await,
            ["nodes", name, "metrics"] => self.pass_on(name, "/metrics", TEXT).await,
            ["nodes", name, route @ ("status" | "snapshot" | "incidents")] => {
                self.pass_on(name, &format!("/{route}"), JSON).await
            }
            ["nodes", name, "incidents", id] if Incident::is_id(id) => {
                self.pass_on(name, &format!("/incidents/{id}"), JSON).await
            }
            _ => line(StatusCode::NOT_FOUND, "the pages are / and /nodes/NAME/"),
        }
    }

    async fn survey(&self) -> (Timestamp, ClusterReport) {
        let began = clock::now();
        let found = cluster::report(&self.fleet).await;
        (began, found.unwrap_or_else(|failure| ClusterReport::of_nothing(reason(failure))))
    }

    async fn member(&self, name: &str) -> Result<Member, (StatusCode, String)> {
        let members = self.members.get(async { self.fleet.members().await.map_err(reason) }).await;
        let members = Result::as_ref(&members).map_err(|why| (StatusCode::BAD_GATEWAY, why.clone()))?;
        let name = decoded(name);
        let member = members.iter().find(|member| member.node == name).cloned();
        member.ok_or_else(|| (StatusCode::NOT_FOUND, "it is not among the nodes that are asked".into()))
    }

    async fn pass_on(&self, name: &str, path: &str, content_type: &'static str) -> Response<Bytes> {
        let member = match self.member(name).await {
            Ok(member) => member,
            Err((status, why)) => return line(status, &why),
        };
        match self.fleet.get(&member, path).await {
            Ok(reply) => respond(reply.status, if reply.status.is_success() { content_type } else { TEXT }, reply.body),
            Err(why) => line(StatusCode::BAD_GATEWAY, &why.to_string()),
        }
    }
}

fn reason(failure: Failure) -> String {
    let (Failure::Unknown(reason) | Failure::Usage(reason)) = failure;
    reason
}

fn decoded(segment: &str) -> String {
    percent_decode_str(segment).decode_utf8_lossy().into()
}

/// Any site can point a name of its own at 127.0.0.1, and its scripts could then read these pages.
/// The port is left open, since `ssh -L` changes it.
fn is_for_loopback(request: &Parts) -> bool {
    let is_loopback = |authority: &Authority| {
        let names = ["127.0.0.1", "localhost", "[::1]"];
        !authority.as_str().contains('@') && names.iter().any(|name| authority.host().eq_ignore_ascii_case(name))
    };
    let hosts: Vec<_> = request.headers.get_all(header::HOST).iter().collect();
    let [host] = hosts[..] else { return false };
    Authority::try_from(host.as_bytes()).is_ok_and(|host| is_loopback(&host))
        && request.uri.authority().is_none_or(is_loopback)
}
