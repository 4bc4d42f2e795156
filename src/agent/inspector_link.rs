//! The agent's end of the socket to the inspector: one job at a time, with the probes that a trace needs.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use nodenet_core::engine::InspectorJob;
use nodenet_core::model::{Inspected, ProbeFlow, ProbeSender};
use nodenet_core::request::Request;
use tokio::net::UnixStream;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::canary_link::CanaryLink;
use crate::canary::wire::split;
use crate::inspector::wire::{InspectorReply, InspectorRequest};
use crate::probes::Prober;
use crate::probes::reserved::Reserved;

/// Above the longest trace and the longest census.
const PATIENCE: Duration = Duration::from_secs(20);

pub struct InspectorLink {
    socket: Option<PathBuf>,
    jobs: JoinSet<Inspected>,
}

impl InspectorLink {
    pub fn new(socket: Option<PathBuf>) -> Self {
        Self { socket, jobs: JoinSet::new() }
    }

    pub fn start(&mut self, job: InspectorJob, prober: Arc<Prober>, canary: CanaryLink) {
        let Some(socket) = self.socket.clone() else { return };
        self.jobs.spawn(async move {
            match timeout(PATIENCE, run(&socket, job, &prober, &canary)).await {
                Ok(Ok(answer)) => answer,
                Ok(Err(error)) => Inspected::Failed(format!("it does not answer at {}: {error}", socket.display())),
                Err(_) => Inspected::Failed(format!("it gave no answer in {} s", PATIENCE.as_secs())),
            }
        });
    }

    /// Cancel-safe; `None` at once while nothing is under way.
    pub async fn answer(&mut self) -> Option<Inspected> {
        Some(self.jobs.join_next().await?.unwrap_or_else(|error| Inspected::Failed(error.to_string())))
    }
}

async fn run(socket: &Path, job: InspectorJob, prober: &Prober, canary: &CanaryLink) -> io::Result<Inspected> {
    let mut probes: Vec<(Option<Reserved>, Request)> = Vec::new();
    let question = match job {
        InspectorJob::Greet => InspectorRequest::Hello,
        InspectorJob::Census(request) => InspectorRequest::Census(request),
        InspectorJob::Trace(mut request, again) => {
            for (flow, probe) in request.flows.iter_mut().zip(again) {
                match reserve(flow) {
                    Ok(ports) => probes.push((ports, probe)),
                    Err(error) => {
                        return Ok(Inspected::Failed(format!("the agent found no ports to send from: {error}")));
                    }
                }
            }
            InspectorRequest::Trace(request)
        }
    };
    let (mut reader, mut writer) = split(UnixStream::connect(socket).await?);
    writer.send(&[question]).await?;
    if let InspectorReply::Done(answer) = reader.next().await? {
        return Ok(answer);
    }
    // What becomes of their packets is the inspector's to say, so their results are not wanted.
    let sending = async {
        let send = async |(ports, probe): &(Option<Reserved>, Request)| match ports {
            Some(ports) => ports.lend(prober.run(probe)).await,
            None => canary.run(probe.clone()).await.0,
        };
        join_all(probes.iter().map(send).collect::<Vec<_>>()).await;
        std::future::pending().await
    };
    tokio::select! {
        answer = reader.next() => match answer? {
            InspectorReply::Done(answer) => Ok(answer),
            InspectorReply::Armed => Err(io::Error::other("it began the trace twice")),
        },
        never = sending => never,
    }
}

fn reserve(flow: &mut ProbeFlow) -> io::Result<Option<Reserved>> {
    let ProbeSender::Agent { first_port } = &mut flow.sender else { return Ok(None) };
    let ports = Reserved::new(flow.family, flow.is_tcp)?;
    *first_port = ports.first_port;
    Ok(Some(ports))
}
