//! Follows a passage: its class, the controller, the certificates and each backend.

use futures_util::future::join_all;

use super::controller::{self, Controller};
use super::doors::{Door, Doors};
use super::passage::Passage;
use super::{backend, caveats, class, entrance, references};
use crate::why::flow::Context;
use crate::why::phrases::list;
use crate::why::report::{PolicyVerdict, Record, Stage, State, Step};
use crate::why::source::Read;

/// Each costs a few requests.
const MOST_BACKENDS: usize = 32;

/// What has been found at and behind the door.
#[derive(Default)]
pub struct Behind {
    pub steps: Vec<Step>,
    pub notes: Vec<String>,
    /// Of each hop that has a backend to judge.
    pub policies: Vec<Option<PolicyVerdict>>,
    pub backends: usize,
    /// The client's own way to the controller is among the steps.
    pub has_clients_hop: bool,
}

impl Behind {
    fn add_hop(&mut self, hop: Record) {
        let is_judged = hop.policy.is_some() || hop.steps.iter().any(|step| step.stage == Stage::Ingress);
        self.policies.extend(is_judged.then_some(hop.policy));
        self.steps.extend(hop.steps);
        self.notes.extend(hop.notes);
    }

    /// `is_url` if the question names one port and one request.
    pub async fn walk(&mut self, context: &Context<'_>, doors: &Doors, mut passage: Passage<'_>, is_url: bool) {
        let mut pods = Vec::new();
        if let Some(door) = passage.door {
            let controller = controller::find(context.source, doors, door).await;
            self.enter(context, doors, door, &controller, &passage, is_url).await;
            let certificates = passage.certificates.iter();
            self.steps.extend(
                join_all(certificates.map(|it| references::certificate(context.source, doors, door, it))).await,
            );
            pods = controller.unwrap_or_default().pods;
        }
        self.steps.append(&mut passage.steps);
        self.steps.extend(caveats::stray_keys(context.source, &passage));
        self.steps.extend(caveats::attached_policies(context.source, doors, &passage).await);
        let room = MOST_BACKENDS.saturating_sub(self.backends);
        self.backends += passage.backends.len();
        let hops = passage
            .backends
            .iter()
            .take(room)
            .map(|it| Box::pin(backend::follow(context, doors, passage.door, &pods, it)));
        for mut hop in join_all(hops).await {
            let failures = hop.steps.iter_mut().filter(|step| passage.is_doubtful && step.state == State::Failed);
            failures.for_each(|step| step.state = State::Unknown);
            self.add_hop(hop);
        }
        if self.steps.iter().all(|step| step.state != State::Failed) {
            self.steps.extend(caveats::complaints(context.source, &passage, is_url).await);
        }
        if passage.backends.len() > room {
            let step = Stage::Service.unknown(format!("only {MOST_BACKENDS} backends were judged"));
            self.steps.push(Step { beyond_probes: true, ..step.next("Ask about one route, or one URL.") });
        }
    }

    async fn enter(
        &mut self,
        context: &Context<'_>,
        doors: &Doors,
        door: Door<'_>,
        controller: &Read<Controller<'_>>,
        passage: &Passage<'_>,
        is_url: bool,
    ) {
        let objection = class::objection(doors, door, controller);
        let state = objection.as_ref().map(|step| step.state);
        self.steps.extend(objection);
        if state == Some(State::Failed) {
            return;
        }
        if state.is_none() {
            self.steps.push(served_by(doors, door, controller));
        }
        let Some(controller) = controller.as_ref().ok().filter(|controller| controller.is_found()) else { return };
        let dialled = context.flow.service.as_ref().map(|service| service.key());
        if dialled.is_some() && dialled == controller.service.map(|service| service.key()) {
            return;
        }
        self.has_clients_hop |= entrance::is_direct(context.flow.client(), controller);
        for port in &passage.ports {
            let mut hop = Box::pin(entrance::follow(context, door, controller, *port, is_url)).await;
            // That a client gets as far as the controller says nothing of the policies behind it.
            hop.policy = hop.policy.filter(|verdict| *verdict == PolicyVerdict::Denied);
            self.add_hop(hop);
        }
    }
}

fn served_by(doors: &Doors, door: Door, controller: &Read<Controller>) -> Step {
    let name = Some(doors.controller_name(door)).filter(|name| !name.is_empty()).unwrap_or("a controller");
    let addresses = door.addresses();
    let at = if addresses.is_empty() { String::new() } else { format!(", at {}", list(addresses)) };
    let served = format!("{} is served by {name}{at}", door.name());
    match controller {
        Ok(controller) if controller.is_found() => Stage::Door.ok(served),
        _ if controller::has_no_pods(doors, door) => {
            Stage::Door.step(State::Skipped, format!("{served}, whose proxy is no pod"))
        }
        Ok(_) if !doors.is_live => Stage::Door
            .step(State::Skipped, format!("{name} is not among the files, and is taken to serve {}", door.name())),
        Ok(_) => Stage::Door.unknown(format!("{served}, whose pods were not found")).next("Try the URL with --probe."),
        Err(unread) => Step {
            summary: format!("{served}, whose pods are not known: {}", unread.reason),
            ..unread.step(Stage::Door)
        },
    }
}
