//! The way to one node's client pod: a port-forward to it, or to another pod that passes messages on.

use std::net::SocketAddr;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};

use super::wire::{Answer, CONTROL_PORT, Errand, Measured, Message, Probe, Surroundings};
use super::workspace::Workspace;
use crate::api::no_answer_in;
use crate::fleet::{Unreached, port_forward};

/// Spares the API server, however many nodes there are.
static FORWARDS: Semaphore = Semaphore::const_new(64);
/// Shorter than any proxy lets a stream be idle.
const LONGEST_WAIT: Duration = Duration::from_secs(20);
const TO_DELIVER: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Line {
    pub pod: String,
    pub onward: Option<SocketAddr>,
}

impl Line {
    pub async fn describe(&self, workspace: &Workspace<'_>) -> Result<Surroundings, Unreached> {
        let message = self.message(workspace, Errand::Describe, Duration::ZERO);
        match self.until_done(workspace, &message, workspace.api.timeout).await? {
            Answer::Described(surroundings) => Ok(surroundings),
            _ => Err(off_topic()),
        }
    }

    pub fn order(&self, workspace: &Workspace<'_>, probes: Vec<Probe>) -> Message {
        self.message(workspace, Errand::Measure(probes), Duration::ZERO)
    }

    /// Until the pod has taken the order. It then needs no connection, so the API server and the kubelet may restart.
    pub async fn deliver(&self, workspace: &Workspace<'_>, order: &Message) -> Result<(), Unreached> {
        self.until_taken(workspace, order, TO_DELIVER, &mut Duration::default()).await.map(drop)
    }

    /// Also delivers the order, if the pod does not have it yet.
    pub async fn results(
        &self,
        workspace: &Workspace<'_>,
        order: Message,
        patience: Duration,
    ) -> Result<Vec<Measured>, Unreached> {
        let order = Message { wait: LONGEST_WAIT, ..order };
        match (self.until_done(workspace, &order, patience).await?, &order.errand) {
            (Answer::Measured(measured), Errand::Measure(probes)) if measured.len() == probes.len() => Ok(measured),
            _ => Err(off_topic()),
        }
    }

    fn message(&self, workspace: &Workspace<'_>, errand: Errand, wait: Duration) -> Message {
        Message { key: workspace.blueprint.key.clone(), onward: self.onward, id: fastrand::u64(..), errand, wait }
    }

    async fn until_done(
        &self,
        workspace: &Workspace<'_>,
        message: &Message,
        patience: Duration,
    ) -> Result<Answer, Unreached> {
        let mut spent = Duration::ZERO;
        loop {
            match self.until_taken(workspace, message, patience, &mut spent).await? {
                Answer::Pending if spent < patience => sleep(PAUSE).await,
                Answer::Pending => return Err(Unreached::Silent("its probes have not ended".into())),
                done => return Ok(done),
            }
        }
    }

    async fn until_taken(
        &self,
        workspace: &Workspace<'_>,
        message: &Message,
        patience: Duration,
        spent: &mut Duration,
    ) -> Result<Answer, Unreached> {
        loop {
            let (answer, took) = self.send(workspace, message).await;
            *spent += took + PAUSE;
            let trouble = match answer {
                Ok(Answer::Undelivered(why)) => Unreached::Silent(why),
                Err(trouble @ Unreached::Silent(_)) if !self.has_ended(workspace).await => trouble,
                taken => return taken,
            };
            if *spent >= patience {
                return Err(trouble);
            }
            sleep(PAUSE).await;
        }
    }

    /// Also how long that took, without the wait for a turn.
    async fn send(&self, workspace: &Workspace<'_>, message: &Message) -> (Result<Answer, Unreached>, Duration) {
        let _turn = FORWARDS.acquire().await;
        let (api, began) = (workspace.api, Instant::now());
        let talk = async |stream| message.exchange(stream).await;
        let limit = api.timeout + message.wait;
        let answer = timeout(limit, Box::pin(port_forward(api, workspace.namespace(), &self.pod, CONTROL_PORT, talk)));
        (answer.await.unwrap_or_else(|_| Err(Unreached::Silent(no_answer_in(limit)))), began.elapsed())
    }

    async fn has_ended(&self, workspace: &Workspace<'_>) -> bool {
        let pod = workspace.api.object(nodenet_k8s::kind::POD, Some(workspace.namespace()), &self.pod).await;
        pod.is_ok_and(|pod: Option<nodenet_k8s::Pod>| pod.is_none_or(|pod| pod.is_finished()))
    }
}

fn off_topic() -> Unreached {
    Unreached::Silent("it answers another question".into())
}
