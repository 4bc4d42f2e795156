//! `--probe`: real packets from the client pod's own network.

mod ephemeral;
pub mod judge;
mod order;
pub mod request;
pub mod wire;

use self::judge::{Origin, Place};
use super::flow::Context;
use super::report::{Stage, State};
use super::steps::policy::Policies;
use crate::Failure;

pub async fn run(context: &mut Context<'_>, policies: &Policies, agents_image: Option<&str>) -> Result<(), Failure> {
    let (flow, record) = (&context.flow, &mut context.record);
    // One that something is read against, so that the probe puts it to the test.
    let with = |state| record.steps.iter().filter(move |step| step.state == state);
    let mut troubles = with(State::Failed).chain(with(State::Unknown));
    let index = troubles.find_map(|step| step.concerns.clients.first().copied()).unwrap_or(0);
    let client = &flow.clients[index];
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
    let results = match ephemeral::run(api, pod, image, &order::of(context, index).await).await {
        Ok(results) => results,
        Err(unread) => {
            context.record.add(unread.step(Stage::Connect));
            return Ok(());
        }
    };
    let origins = [Origin { client: index, place: Place::Pod, results }];
    judge::conclude(context, policies, &origins, async |pod, order| ephemeral::run(api, pod, image, order).await).await;
    Ok(())
}
