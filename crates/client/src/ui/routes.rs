//! What each path answers. Pages are made here from the agents' JSON, so no agent's markup reaches the browser.

use bytes::Bytes;
use http::header::{self, HeaderValue};
use http::request::Parts;
use http::uri::Authority;
use http::{Method, Response, StatusCode};
use nodenet_core::model::Incident;
use nodenet_io::clock;
use nodenet_render::page::{live, runbook};
use nodenet_render::response::{HTML, JSON, TEXT, line, refuse_method, respond};
use nodenet_runbooks::Runbook;
use percent_encoding::percent_decode_str;

use super::known::Known;
use super::lookout::Lookout;
use super::{fleet_page, node_page};

pub async fn answer(lookout: &Lookout<'_>, request: &Parts) -> Response<Bytes> {
    if !is_for_loopback(request) {
        return line(StatusCode::FORBIDDEN, "nodenet ui answers only to the hosts 127.0.0.1, localhost and [::1]");
    }
    if ![Method::GET, Method::HEAD].contains(&request.method) {
        return refuse_method();
    }
    let query = request.uri.query();
    let html = |status, page: String| {
        respond(status, HTML, query.map(|query| live::for_query(page.as_bytes(), query)).unwrap_or(page).into())
    };
    let segments: Vec<&str> = request.uri.path().split('/').skip(1).collect();
    match segments[..] {
        [""] => {
            let choice = fleet_page::Choice::of(query.unwrap_or_default());
            let render = |known: &Known| fleet_page::render(known, &choice, lookout.fleet.api(), clock::now());
            html(StatusCode::OK, lookout.look(render).await)
        }
        ["runbooks", id] | ["nodes", _, "runbooks", id] => match Runbook::named(id) {
            Some(found) => html(StatusCode::OK, runbook::render(found)),
            None => line(StatusCode::NOT_FOUND, "there is no such runbook; `nodenet explain` lists them"),
        },
        ["nodes", name] => {
            let mut response = line(StatusCode::PERMANENT_REDIRECT, "a node's page ends in a slash");
            let location = HeaderValue::try_from(format!("/nodes/{name}/")).ok();
            response.headers_mut().extend(location.map(|location| (header::LOCATION, location)));
            response
        }
        ["nodes", name, ""] => {
            let (status, page) = node_page::render(lookout, &decoded(name)).await;
            html(status, page)
        }
        ["nodes", name, "healthz"] => pass_on(lookout, name, "/healthz?verbose", TEXT).await,
        ["nodes", name, "metrics"] => pass_on(lookout, name, "/metrics", TEXT).await,
        ["nodes", name, route @ ("status" | "snapshot" | "incidents")] => {
            pass_on(lookout, name, &format!("/{route}"), JSON).await
        }
        ["nodes", name, "incidents", id] if Incident::is_id(id) => {
            pass_on(lookout, name, &format!("/incidents/{id}"), JSON).await
        }
        _ => line(StatusCode::NOT_FOUND, "the pages are / and /nodes/NAME/"),
    }
}

async fn pass_on(lookout: &Lookout<'_>, name: &str, path: &str, content_type: &'static str) -> Response<Bytes> {
    let member = |known: &Known| known.agent(&decoded(name)).map(|agent| agent.member.clone()).ok_or(known.absence());
    let member = match lookout.look_listed(member).await {
        Ok(member) => member,
        Err((status, why)) => return line(status, &why),
    };
    match lookout.fleet.get(&member, path).await {
        Ok(reply) => respond(reply.status, if reply.status.is_success() { content_type } else { TEXT }, reply.body),
        Err(why) => line(StatusCode::BAD_GATEWAY, &why.to_string()),
    }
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
