//! What an agent has kept, checked for being what was asked for.

use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use jiff::Timestamp;
use nodenet_core::model::IncidentList;

use crate::api::Reply;
use crate::fleet::{Fleet, Member};
use crate::saved;
use crate::saved::{Document, Gap};

/// An agent sends only two incidents at once, and has no snapshot in its first moments.
const BUSY_PAUSE: Duration = Duration::from_secs(1);

/// `None` where the agent has no such thing.
async fn get(fleet: &Fleet<'_>, member: &Member, path: &str) -> Result<Option<Bytes>, Gap> {
    let mut reply = fleet.get(member, path).await?;
    if reply.status == StatusCode::SERVICE_UNAVAILABLE {
        tokio::time::sleep(BUSY_PAUSE).await;
        reply = fleet.get(member, path).await?;
    }
    match reply {
        Reply { status, body, .. } if status.is_success() => Ok(Some(body)),
        Reply { status: StatusCode::NOT_FOUND, .. } => Ok(None),
        Reply { status: StatusCode::FORBIDDEN, .. } => Err(Gap::Denied(
            "restrictRoutes is set, so this takes a port-forward: get and create on pods/portforward".into(),
        )),
        reply => Err(Gap::Silent(reply.complaint())),
    }
}

pub async fn snapshot(fleet: &Fleet<'_>, member: &Member) -> Result<Bytes, Gap> {
    let json = get(fleet, member, "/snapshot").await?.ok_or_else(|| Gap::Silent("it serves no /snapshot".into()))?;
    saved::format_of(&json).map(|_| json).map_err(Gap::Silent)
}

pub async fn list(fleet: &Fleet<'_>, member: &Member, since: Option<Timestamp>) -> Result<(IncidentList, Bytes), Gap> {
    let query = since.map(|since| format!("?since={}", since.as_second())).unwrap_or_default();
    let json = get(fleet, member, &format!("/incidents{query}")).await?;
    let json = json.ok_or_else(|| Gap::Missing("its agent is of a release that keeps no incidents".into()))?;
    match Document::parse(&json).map_err(Gap::Silent)? {
        Document::List(list) => Ok((list, json)),
        _ => Err(Gap::Silent("/incidents gave no list of incidents".into())),
    }
}

pub async fn whole(fleet: &Fleet<'_>, member: &Member, id: &str) -> Result<Option<Bytes>, Gap> {
    get(fleet, member, &format!("/incidents/{id}")).await
}
