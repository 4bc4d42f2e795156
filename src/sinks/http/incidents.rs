//! The routes `/incidents` and `/incidents/ID`.

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{Response, StatusCode, Uri};
use jiff::Timestamp;

use crate::model::{Incident, IncidentList};
use crate::sinks::response::{JSON, line, respond};

pub trait Incidents: Send + Sync {
    /// The latest `most` of those that lasted until `since` or later.
    fn list(&self, since: Timestamp, most: usize) -> IncidentList;
    /// The JSON of a [`WholeIncident`](crate::model::WholeIncident).
    fn whole<'a>(&'a self, id: &'a str) -> BoxFuture<'a, Result<Option<Bytes>, Unavailable>>;
}

pub struct Unavailable;

pub fn is_route(path: &str) -> bool {
    path == "/incidents" || path.starts_with("/incidents/")
}

pub async fn answer(incidents: &dyn Incidents, uri: &Uri) -> Response<Bytes> {
    let absent = || line(StatusCode::NOT_FOUND, "this node has no such incident; /incidents lists them");
    match uri.path().strip_prefix("/incidents/").unwrap_or_default() {
        "" => list(incidents, uri),
        id if !Incident::is_id(id) => absent(),
        id => match incidents.whole(id).await {
            Ok(Some(json)) => respond(StatusCode::OK, JSON, json),
            Ok(None) => absent(),
            Err(Unavailable) => {
                line(StatusCode::SERVICE_UNAVAILABLE, "the disk is slow, or other clients are; ask again")
            }
        },
    }
}

fn list(incidents: &dyn Incidents, uri: &Uri) -> Response<Bytes> {
    let since = uri.query().unwrap_or_default().split('&').find_map(|pair| pair.strip_prefix("since="));
    let since = since.map_or(Some(Timestamp::MIN), |seconds| Timestamp::from_second(seconds.parse().ok()?).ok());
    let Some(since) = since else { return line(StatusCode::BAD_REQUEST, "since takes a Unix time in seconds") };
    match serde_json::to_vec(&incidents.list(since, usize::MAX)) {
        Ok(json) => respond(StatusCode::OK, JSON, json.into()),
        Err(error) => line(StatusCode::INTERNAL_SERVER_ERROR, &error.to_string()),
    }
}
