//! The agent: runs the engine, and serves what it publishes.

mod canary_link;
mod incidents;
mod inspector_link;
mod one_shot;
mod shell;
mod store;

use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use incidents::IncidentStore;
use nodenet_core::model::Snapshot;
use nodenet_io::listen;
use nodenet_sys::heap;
pub use one_shot::OneShot;
use shell::Shell;

use crate::config::Settings;
use crate::probes::responder::Responder;
use crate::sinks::condition::ConditionSink;
use crate::sinks::http as server;
use crate::sinks::http::{ReportCache, Server};

/// Keeps the first verdict within a second, whatever does not answer.
const START_PATIENCE: Duration = Duration::from_millis(600);
const ONE_SHOT_PATIENCE: Duration = Duration::from_secs(3);
/// Seldom, since a round takes some of that memory again.
const TRIM_EVERY: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Server(#[from] server::Error),
    #[error("cannot listen on {address} (the setting mesh.port): {source}")]
    Responder { address: SocketAddr, source: io::Error },
}

pub async fn run(settings: Settings) -> Result<Infallible, Error> {
    let cache = ReportCache::new(&settings);
    let mut server = Server::start(&settings, cache.clone())?;
    let recorder = cache.clone();
    let mut shell = Shell::start(&settings, None, Box::new(move |probe, attempt| recorder.record(probe, attempt)));
    let mut incident_store = IncidentStore::start(&settings, shell.owner());
    cache.show_incidents(incident_store.reader());
    let condition = ConditionSink::start(&settings, shell.api());
    let mut responder = Responder::default();
    responder.visitors = shell.visitors.clone();
    let mesh_port = shell.snapshot().settings.mesh_port;
    respond_on(&mut responder, &settings.node_addresses, mesh_port)?;
    tracing::info!(node = settings.node_name, port = settings.port, version = env!("CARGO_PKG_VERSION"), "started");
    cache.beat();
    tokio::join!(shell.settle(START_PATIENCE), incident_store.settle(START_PATIENCE));
    let (mut verdict, mut trimmed) = (None, Instant::now());
    loop {
        let report = shell.next_report().await;
        if verdict.replace(report.verdict) != Some(report.verdict) {
            tracing::info!("the verdict is {}", report.verdict);
        }
        responder.admit_fault(shell.at_fault);
        if let Some(condition) = &condition {
            condition.publish(shell.snapshot(), &report);
        }
        let snapshot = Arc::new(shell.snapshot().clone());
        incident_store.observe(&snapshot, &report);
        cache.publish(snapshot, report);

        let addresses = shell.snapshot().own_node().map_or(&[][..], |node| &node.addresses);
        server.listen_on(addresses);
        if let Err(error) = respond_on(&mut responder, addresses, mesh_port) {
            tracing::debug!(%error);
        }
        if trimmed.elapsed() >= TRIM_EVERY {
            heap::trim();
            trimmed = Instant::now();
        }
    }
}

/// One thorough look, for a command. It listens nowhere, sends no Events and saves nothing.
pub async fn look_once(mut settings: Settings, one_shot: OneShot) -> Snapshot {
    settings.canary.enabled = false;
    settings.mesh.enabled = false;
    settings.api.events = false;
    let mut shell = Shell::start(&settings, Some(one_shot), Box::new(|_, _| {}));
    shell.settle(ONE_SHOT_PATIENCE).await;
    shell.next_report().await;
    shell.snapshot().clone()
}

fn respond_on(responder: &mut Responder, addresses: &[IpAddr], port: Option<u16>) -> Result<(), Error> {
    let Some(port) = port else { return Ok(()) };
    for address in addresses.iter().map(|ip| SocketAddr::new(*ip, port)) {
        match responder.listen_on(address) {
            Err(source) if !listen::family_is_missing(&source) => return Err(Error::Responder { address, source }),
            _ => {}
        }
    }
    Ok(())
}
