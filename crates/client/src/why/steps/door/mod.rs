//! The front door: an Ingress or a Gateway, and what lies behind it.
//!
//! The client's own flow ends at the door, and is the one that a probe sends. `ingress` and `gateway` make a `Passage`
//! of the rules. `walk` follows that as two more flows, into the controller and on to each backend.

mod annotations;
mod attachment;
mod backend;
mod caveats;
mod class;
mod controller;
mod doors;
mod entrance;
mod gateway;
mod http_route;
mod ingress;
mod listener;
mod mesh_routes;
mod named;
mod other_routes;
mod passage;
mod references;
mod request;
mod settle;
mod url;
mod walk;

pub use self::mesh_routes::doubt_mesh_routes;
pub use self::named::Named;
pub use self::request::Args;
use self::walk::Behind;
use crate::why::flow::Context;
use crate::why::report::{Basis, PolicyVerdict, Stage, State, Step};

/// Of the rules of one object.
const MOST_LINES: usize = 10;

/// Goes on from where the client's own flow has ended. False if no door is there.
pub async fn follow(context: &mut Context<'_>, named: Option<&Named>) -> bool {
    let behind = match named {
        Some(named) => Some(named.follow(context).await),
        None => url::follow(context).await,
    };
    let Some(mut behind) = behind else { return false };
    settle::settle(context, &mut behind, named.is_none());
    join(context, behind);
    true
}

fn join(context: &mut Context, behind: Behind) {
    let (flow, record) = (&context.flow, &mut context.record);
    if behind.has_clients_hop {
        record.steps.retain(|step| !matches!(step.stage, Stage::Egress | Stage::Ingress));
        record.policy = None;
    }
    // These say only that the client's own flow has ended at something unknown.
    let is_outdated = |step: &Step| match step.stage {
        Stage::Backend => step.state == State::Skipped,
        Stage::Connect => step.source == Basis::Read && (!context.args.probe || flow.url.is_none()),
        _ => false,
    };
    record.steps.retain(|step| !is_outdated(step));
    entrance::relabel(&mut record.steps);
    for step in behind.steps {
        if !record.steps.iter().any(|known| (known.stage, &known.summary) == (step.stage, &step.summary)) {
            record.add(step);
        }
    }
    behind.notes.into_iter().for_each(|note| record.note(note));
    let denied = Some(PolicyVerdict::Denied);
    record.policy = match behind.policies.contains(&denied) || record.policy == denied {
        true => denied,
        false => behind.policies.first().copied().flatten().filter(|_| !behind.policies.contains(&None)),
    };
}
