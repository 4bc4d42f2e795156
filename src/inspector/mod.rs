//! The inspector: the one process with CAP_NET_ADMIN. It traces the agent's probes through the firewall and counts
//! conntrack's entries, one request at a time, and does nothing between requests.

mod attributes;
mod census;
mod events;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod journeys;
mod netlink;
mod owner;
mod rule_text;
mod ruleset;
mod table;
mod taps;
#[cfg(test)]
mod tests;
mod trace;
pub mod wire;

use std::convert::Infallible;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use nodenet_core::model::{Inspected, Name, TraceRequest};
use nodenet_io::listen;
use tokio::net::UnixStream;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};
use trace::Trace;
use wire::{InspectorReply, InspectorRequest};

use crate::canary::wire::{Writer, split};
use crate::config::Settings;

/// The least time between the end of one request and the start of the next, whatever the agent asks.
const PAUSE: Duration = Duration::from_millis(250);
const QUESTION_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the setting inspector.socket is empty: give the path at which the agent looks for the inspector")]
    NoSocket,
    #[error("cannot listen on {} (the setting inspector.socket): {source}", path.display())]
    Listen { path: PathBuf, source: io::Error },
}

pub async fn run(settings: Settings) -> Result<Infallible, Error> {
    let path = settings.inspector.socket.clone().ok_or(Error::NoSocket)?;
    let listener = listen::unix(&path).map_err(|source| Error::Listen { path, source })?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "started");
    loop {
        let served = async { serve(listener.accept().await?.0, &settings).await };
        served.await.unwrap_or_else(|error| tracing::warn!("{error}"));
        sleep(PAUSE).await;
    }
}

async fn serve(stream: UnixStream, settings: &Settings) -> io::Result<()> {
    let (uid, allowed) = (stream.peer_cred()?.uid(), settings.inspector.agent_uid);
    let (mut reader, mut writer) = split(stream);
    let question = timeout(QUESTION_TIMEOUT, reader.next()).await?;
    let answer = match question {
        _ if uid != allowed => {
            Err(io::Error::other(format!("user {uid} was turned away; the setting inspector.agentUid is {allowed}")))
        }
        Ok(InspectorRequest::Hello) => {
            let trial = blocking(|| Trace::start(&TraceRequest::default(), 0).map(drop)).await;
            trial.map(|()| Inspected::Traced { journeys: Vec::new(), legacy_tables: legacy_tables(settings) })
        }
        Ok(InspectorRequest::Trace(request)) => trace(request, settings, &mut writer).await,
        Ok(InspectorRequest::Census(request)) => blocking(move || census::take(&request)).await.map(Inspected::Counted),
        Err(error) => Err(error),
    };
    let answer = answer.unwrap_or_else(|error| {
        tracing::warn!("{error}");
        Inspected::Failed(error.to_string())
    });
    writer.send(&[InspectorReply::Done(answer)]).await
}

async fn trace(request: TraceRequest, settings: &Settings, writer: &mut Writer) -> io::Result<Inspected> {
    let (mesh_port, flows) = (settings.mesh.port, request.flows.len());
    let trace = blocking(move || Trace::start(&request, mesh_port)).await?;
    writer.send(&[InspectorReply::Armed]).await?;
    let journeys = blocking(move || trace.finish()).await?;
    tracing::info!(flows, journeys = journeys.len(), "traced");
    Ok(Inspected::Traced { journeys, legacy_tables: legacy_tables(settings) })
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
    spawn_blocking(work).await?
}

/// A kernel without legacy iptables lacks these files.
fn legacy_tables(settings: &Settings) -> Vec<Name> {
    let of_family = |family: &'static str| {
        let names = std::fs::read_to_string(settings.proc_dir.join(format!("net/{family}_tables_names")));
        names.unwrap_or_default().lines().take(8).map(|name| format!("{family} {name}").into()).collect::<Vec<_>>()
    };
    ["ip", "ip6"].into_iter().flat_map(of_family).collect()
}
