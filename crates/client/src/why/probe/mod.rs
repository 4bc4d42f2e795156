//! `--probe`: real packets from the client's own network.

mod dispatch;
pub mod errand;
pub mod judge;
mod meter;
pub(super) mod order;
mod plan;
mod trust;

use std::collections::BTreeMap;

use futures_util::future::join_all;

use self::dispatch::Dispatcher;
use self::errand::Errand;
use self::judge::{Origin, Place};
use self::meter::Meter;
use super::flow::{Context, Flow};
use super::phrases::list;
use super::report::{Stage, State, Step};
use super::steps::nodes::Agents;
use super::steps::policy::Policies;
use crate::api::Unread;
use crate::in_pod::{Launcher, Leftovers, Published};
pub(super) use crate::request::{self, wire};

pub async fn run(context: &mut Context<'_>, policies: &Policies, agents: &mut Agents, leftovers: &Leftovers) {
    let flow = &context.flow;
    let dials_backends =
        (0..flow.clients.len()).any(|client| !order::legs_of(flow, &context.record, client).0.is_empty());
    if flow.lookup.is_none() && flow.fronts.is_empty() && !dials_backends {
        return context
            .record
            .add(Stage::Connect.step(State::Skipped, "there is nothing to send to, so nothing was sent"));
    }
    let published = match context.source.api() {
        Some(api) => Published::read(api, context.args.agent_namespace.as_deref()).await,
        None => Published::default(),
    };
    let image = context.args.image.as_deref().or(published.image(agents.pods.iter())).map(str::to_owned);
    let pull_secrets = if context.args.image.is_some() { &[] } else { published.pull_secrets.as_slice() };
    let launcher =
        context.source.api().zip(image.as_deref()).map(|(api, image)| Launcher { api, image, pull_secrets, leftovers });
    let meter = Meter::new(context.args.request.is_long());
    let (origins, steps) = match &launcher {
        _ if flow.is_from_here() => (vec![from_here(context, &meter).await], Vec::new()),
        Some(launcher) => from_pods(context, policies, agents, launcher, published.agent_port(), &meter).await,
        None => {
            let step = Stage::Connect.unknown(Published::absence());
            (Vec::new(), vec![step.next("Give nodenet's image with --image, or its namespace with --agent-namespace.")])
        }
    };
    if !origins.is_empty() {
        let beside = async |pod: &_, order: &_| match &launcher {
            Some(launcher) => dispatch::beside(launcher, pod, order).await,
            None => Err(Published::absence().into()),
        };
        judge::conclude(context, policies, &origins, beside).await;
    }
    context.record.steps.extend(steps);
}

async fn from_here(context: &Context<'_>, meter: &Meter) -> Origin {
    let order = order::of(context, 0).await;
    let results = request::carry_out(&order, request::system_lookup, |progress| meter.note(0, progress)).await;
    Origin { client: 0, place: Place::Here, results }
}

/// From one pod on each node, all at once. Also gives the steps that no result may overrule.
async fn from_pods(
    context: &mut Context<'_>,
    policies: &Policies,
    agents: &mut Agents,
    launcher: &Launcher<'_>,
    agent_port: u16,
    meter: &Meter,
) -> (Vec<Origin>, Vec<Step>) {
    let flow = &context.flow;
    let mut clients = plan::one_on_each_node(flow, &context.record);
    let untried = clients.split_off(clients.len().min(context.args.max_nodes.into()));
    let dispatcher = Dispatcher { launcher, flow, policies };
    let shares = plan::agents_to_ask(flow, &clients, agents.unheard(), agent_port);
    let sent = clients.iter().zip(shares).map(async |(&client, agents)| {
        let errand = Errand { order: Some(order::of(context, client).await), agents };
        (client, Box::pin(dispatcher.send(client, errand, |progress| meter.note(client, progress))).await)
    });
    let sent = join_all(sent).await;

    let record = &mut context.record;
    let (mut origins, mut told, mut steps) = (Vec::new(), BTreeMap::new(), Vec::new());
    let mut unsent: Vec<(Unread, Vec<usize>)> = Vec::new();
    for (client, returned) in sent {
        let why_not = returned.map_or_else(Some, |returned| {
            told.extend(returned.done.agents.into_iter().map(|(node, answer)| (node, answer.map(Into::into))));
            origins.extend(returned.done.results.map(|results| Origin { client, place: returned.place, results }));
            returned.notes.into_iter().for_each(|note| record.note(note));
            steps.extend(returned.mended);
            returned.unsent
        });
        let Some(why_not) = why_not else { continue };
        match unsent.iter_mut().find(|(other, _)| other.reason == why_not.reason) {
            Some((_, alike)) => alike.push(client),
            None => unsent.push((why_not, vec![client])),
        }
    }
    agents.hear(told, flow, record);
    if flow.clients.len() > 1 && !origins.is_empty() {
        let tried = Vec::from_iter(origins.iter().map(|origin| named(flow, origin.client)));
        record.note(format!("one pod on each node was probed from: {}", tried.join(", ")));
    }
    let not_from = |(why, clients): (Unread, Vec<usize>)| {
        let from = list(clients.into_iter().map(|client| named(flow, client)));
        Step { summary: format!("nothing was sent from {from}: {}", why.reason), ..why.step(Stage::Connect) }
    };
    steps.extend(unsent.into_iter().map(not_from));
    if !untried.is_empty() {
        let (most, all) = (clients.len(), clients.len() + untried.len());
        let why = Unread::from(format!("--max-nodes allows {most} of the client's {all} nodes"));
        steps.push(not_from((why, untried)).next("Raise --max-nodes, or give one of those pods as FROM."));
    }
    (origins, steps)
}

fn named(flow: &Flow, client: usize) -> String {
    let client = &flow.clients[client];
    client.node.as_ref().map_or(client.name.clone(), |node| format!("{} on {node}", client.name))
}
