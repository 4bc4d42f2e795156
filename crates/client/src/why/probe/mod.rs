//! `--probe`: real packets from the client pod's own network.

mod compare;
mod ephemeral;
mod forward;
mod sample;
pub mod wire;

use std::net::SocketAddr;

use nodenet_core::analysis::policy::Transport;

use self::sample::{MOST_BACKENDS, Sample};
use self::wire::{Order, Outcome};
use super::flow::{Context, Leg};
use super::report::{Stage, State};
use super::steps::policy::Policies;
use crate::Failure;

const MOST_FORWARDS: usize = 4;

pub async fn run(context: &mut Context<'_>, policies: &Policies, agents_image: Option<&str>) -> Result<(), Failure> {
    let (flow, record) = (&mut context.flow, &mut context.record);
    let sample = Sample::choose(flow, record);
    let index = sample.client;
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
    if !sample.left_out.is_empty() {
        let all = sample.legs.len() + sample.left_out.len();
        record.note(format!("only {MOST_BACKENDS} of the {all} backends were probed"));
    }
    let legs = std::mem::take(&mut flow.legs).into_iter().enumerate();
    flow.legs = legs.filter(|(leg, _)| sample.legs.contains(leg)).map(|(_, leg)| leg).collect();
    let legs = flow.legs.iter().filter(|leg| !flow.idle && leg.address.is_some());
    // A backend's other address shows whether it listens in one family only.
    let backends = legs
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
    let untried: Vec<_> = record.steps.extract_if(.., |step| !sample.covers(step)).collect();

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
            let read = record.policy;
            policies.judge_legs(flow, record);
            if untried.iter().any(|step| matches!(step.stage, Stage::Egress | Stage::Ingress)) {
                record.policy = read;
            }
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
    record.steps.extend(untried);
    Ok(())
}
