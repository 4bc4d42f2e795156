//! What an agent has kept, checked for being what was asked for.

use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use jiff::Timestamp;
use nodenet_core::model::IncidentList;

use crate::api::Reply;
use crate::fleet::{Fleet, Member, Unreached};
use crate::saved;
use crate::saved::Document;

/// An agent sends only two incidents at once, and has no snapshot in its first moments.
const BUSY_PAUSE: Duration = Duration::from_secs(1);

/// `None` where the agent has no such thing.
async fn get(fleet: &Fleet<'_>, member: &Member, path: &str) -> Result<Option<Bytes>, Unreached> {
    let mut reply = fleet.get(member, path).await?;
    if reply.status == StatusCode::SERVICE_UNAVAILABLE {
        tokio::time::sleep(BUSY_PAUSE).await;
        reply = fleet.get(member, path).await?;
    }
    match reply {
        Reply { status, body, .. } if status.is_success() => Ok(Some(body)),
        Reply { status: StatusCode::NOT_FOUND, .. } => Ok(None),
        Reply { status: StatusCode::FORBIDDEN, .. } => Err(Unreached::Denied(
            "restrictRoutes is set, so this takes a port-forward: get and create on pods/portforward".into(),
        )),
        reply => Err(Unreached::Silent(reply.complaint())),
    }
}

fn too_old(route: &str) -> Unreached {
    Unreached::Silent(format!("its agent serves no {route}; upgrade it"))
}

pub async fn snapshot(fleet: &Fleet<'_>, member: &Member) -> Result<Bytes, Unreached> {
    let json = get(fleet, member, "/snapshot").await?.ok_or_else(|| too_old("/snapshot"))?;
    saved::check_snapshot(&json).map(|()| json).map_err(Unreached::Silent)
}

pub async fn list(
    fleet: &Fleet<'_>,
    member: &Member,
    since: Option<Timestamp>,
) -> Result<(IncidentList, Bytes), Unreached> {
    let query = since.map(|since| format!("?since={}", since.as_second())).unwrap_or_default();
    let json = get(fleet, member, &format!("/incidents{query}")).await?;
    let json = json.ok_or_else(|| too_old("/incidents"))?;
    match Document::parse(&json).map_err(Unreached::Silent)? {
        Document::List(list) => Ok((list, json)),
        _ => Err(Unreached::Silent("/incidents gave no list of incidents".into())),
    }
}

pub async fn whole(fleet: &Fleet<'_>, member: &Member, id: &str) -> Result<Option<Bytes>, Unreached> {
    get(fleet, member, &format!("/incidents/{id}")).await
}
