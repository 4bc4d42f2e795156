//! `--probe`: real packets from the client pod's own network.

mod compare;
mod ephemeral;
mod forward;
pub mod wire;

use std::net::SocketAddr;

use nodenet_core::analysis::policy::{Direction, Transport};

use self::wire::{Order, Outcome};
use super::flow::{Context, Leg};
use super::report::{Stage, State};
use super::steps::policy::Policies;
use crate::Failure;

const MOST_BACKENDS: usize = 32;
const MOST_FORWARDS: usize = 4;

pub async fn run(context: &mut Context<'_>, policies: &Policies, agents_image: Option<&str>) -> Result<(), Failure> {
    let (flow, record) = (&mut context.flow, &mut context.record);
    let index = flow.troubled.unwrap_or(0);
    let client = flow.clients[index].clone();
    let (Some(api), Some(pod)) = (context.source.api(), &client.pod) else { return Ok(()) };
    if flow.lookup.is_none() && flow.fronts.is_empty() && (flow.idle || flow.legs.is_empty()) {
        record.add(Stage::Connect.step(State::Skipped, "there is nothing to send to, so the pod was left alone"));
        return Ok(());
    }
    let image = context.args.image.as_deref().or(agents_image);
    let image = image.ok_or(Failure::Usage(
        "--probe needs nodenet's image, and no agent was found to name it; give --image".into(),
    ))?;
    if flow.clients.len() > 1 {
        record.note(format!("of the client's pods, only {} was probed", client.name));
    }
    flow.legs.retain(|leg| leg.client == index);
    // Those that a policy denies come first, so that the limit hides no disagreement.
    let is_denied =
        |leg: &Leg| policies.denies(flow, leg, Direction::Egress) || policies.denies(flow, leg, Direction::Ingress);
    let mut legs: Vec<&Leg> = flow.legs.iter().filter(|leg| !flow.idle && leg.address.is_some()).collect();
    legs.sort_by_key(|leg| !is_denied(leg));
    if legs.len() > MOST_BACKENDS {
        record.note(format!("only {MOST_BACKENDS} of the {} backends were probed", legs.len()));
    }
    // A backend's other address shows whether it listens in one family only.
    let backends = legs
        .iter()
        .take(MOST_BACKENDS)
        .flat_map(|leg| leg.address.iter().chain(&leg.to.addresses).map(|address| SocketAddr::new(*address, leg.port)));
    let usable = |socket: &SocketAddr| client.address_towards(Some(socket.ip())).is_some();
    let order = Order {
        name: flow.lookup.as_ref().map(|lookup| lookup.name.clone()),
        port: flow.port,
        transport: flow.transport,
        addresses: flow.fronts.iter().copied().chain(backends.filter(usable)).collect(),
    };
    let results = match ephemeral::run(api, pod, image, &order).await {
        Ok(results) => results,
        Err(unread) => {
            record.add(unread.step(Stage::Connect));
            return Ok(());
        }
    };
    record.probed = true;

    // An outside name's addresses are known only now, and an ipBlock can be judged by them.
    if let Some(leg) =
        flow.legs.first().filter(|leg| leg.address.is_none() && leg.to.is_outside() && !results.resolved.is_empty())
    {
        let (to, port) = (leg.to.clone(), leg.port);
        let resolved = results.resolved.iter().filter(|address| usable(&SocketAddr::new(**address, port)));
        let mut legs: Vec<Leg> =
            resolved.map(|address| Leg { client: index, to: to.clone(), address: Some(*address), port }).collect();
        // A client falls back on the next address.
        let connects = |leg: &Leg| leg.socket().and_then(|socket| results.outcome(socket)) == Some(Outcome::Connected);
        legs.sort_by_key(|leg| !connects(leg));
        legs.truncate(1);
        if !legs.is_empty() {
            flow.legs = legs;
            record.steps.retain(|step| !matches!(step.stage, Stage::Egress | Stage::Ingress));
            policies.judge_legs(flow, record);
        }
    }
    let refuses = |leg: &&Leg| {
        flow.transport == Transport::Tcp
            && leg.socket().and_then(|socket| results.outcome(socket)) == Some(Outcome::Refused)
    };
    let forwards = flow
        .legs
        .iter()
        .filter(refuses)
        .filter_map(|leg| Some((leg.socket()?, leg.to.pod.as_ref()?)))
        .take(MOST_FORWARDS);
    let forwards = forwards.map(async |(socket, pod)| (socket, forward::accepts(api, pod, socket.port()).await));
    let forwards = futures_util::future::join_all(forwards).await;
    compare::Probed { flow, client: &client, policies, results: &results, forwards: &forwards }.outrank(record);
    Ok(())
}
