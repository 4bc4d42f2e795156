//! The routes `/incidents` and `/incidents/ID`.

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{Response, StatusCode, Uri};
use jiff::Timestamp;
use nodenet_core::model::{Incident, IncidentList};
use nodenet_render::response::{JSON, line, marked, respond};

use super::Audience;

pub trait Incidents: Send + Sync {
    /// The latest `most` of those that lasted until `since` or later.
    fn list(&self, since: Timestamp, most: usize, audience: Audience) -> IncidentList;
    /// The JSON of a [`WholeIncident`](nodenet_core::model::WholeIncident).
    fn whole<'a>(&'a self, id: &'a str, audience: Audience) -> BoxFuture<'a, Result<Option<Bytes>, Unavailable>>;
}

pub struct Unavailable;

pub fn is_route(path: &str) -> bool {
    path == "/incidents" || path.starts_with("/incidents/")
}

pub async fn answer(incidents: &dyn Incidents, uri: &Uri, audience: Audience) -> Response<Bytes> {
    let absent = || line(StatusCode::NOT_FOUND, "this node has no such incident; /incidents lists them");
    match uri.path().strip_prefix("/incidents/").unwrap_or_default() {
        "" => list(incidents, uri, audience),
        id if !Incident::is_id(id) => absent(),
        id => match incidents.whole(id, audience).await {
            Ok(Some(json)) => marked(respond(StatusCode::OK, JSON, json), audience == Audience::Anyone),
            Ok(None) => absent(),
            Err(Unavailable) => {
                line(StatusCode::SERVICE_UNAVAILABLE, "the disk is slow, or other clients are; ask again")
            }
        },
    }
}

fn list(incidents: &dyn Incidents, uri: &Uri, audience: Audience) -> Response<Bytes> {
    let since = uri.query().unwrap_or_default().split('&').find_map(|pair| pair.strip_prefix("since="));
    let since = since.map_or(Some(Timestamp::MIN), |seconds| Timestamp::from_second(seconds.parse().ok()?).ok());
    let Some(since) = since else { return line(StatusCode::BAD_REQUEST, "since takes a Unix time in seconds") };
    let list = incidents.list(since, usize::MAX, audience);
    let hides_some = audience == Audience::Anyone && list != incidents.list(since, usize::MAX, Audience::Node);
    match serde_json::to_vec(&list) {
        Ok(json) => marked(respond(StatusCode::OK, JSON, json.into()), hides_some),
        Err(error) => line(StatusCode::INTERNAL_SERVER_ERROR, &error.to_string()),
    }
}
