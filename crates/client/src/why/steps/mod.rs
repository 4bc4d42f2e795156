//! The steps that read objects, in the order that a connection meets them.

mod address;
mod api_server;
mod backends;
mod client;
pub mod door;
pub mod files;
mod here;
mod name;
pub mod nodes;
mod on_path;
mod pods;
pub mod policy;
mod proxy;
pub mod resolver;
mod service;
mod service_summary;
mod unknown_name;

use std::net::IpAddr;

use nodenet_k8s::Pod;
use nodenet_k8s::kind::SERVICE;

pub use self::client::find_client;
use self::service::Visit;
use super::flow::{Context, FlowEnd, Stop};
use super::question::{Host, To};
use super::report::{Stage, Step};
use crate::why::cause::FlowCause;

/// ExternalName Services may name one another, also in a circle.
const MOST_PLACES: usize = 12;

/// What the destination has turned out to be so far.
enum Place {
    /// As the client asks for it.
    Name(String),
    /// The full name that an ExternalName gives.
    Alias(String),
    Address(IpAddr),
    Service(Box<Visit>),
    Pods(Vec<Pod>),
    /// A node, or something outside the cluster.
    Host(Box<FlowEnd>),
}

/// The policies and the nodes that the flow meets.
pub async fn judge(context: &mut Context<'_>) -> (policy::Policies, nodes::Agents) {
    let (policies, agents) = tokio::join!(policy::read(context), nodes::ask(context));
    policies.judge(&context.flow, &mut context.record);
    agents.judge(&context.flow, &mut context.record);
    context.record.doubt_legs_that_may_be_skipped(&context.flow);
    files::review(context).await;
    (policies, agents)
}

/// No object knows the destination, no policy bears on it, and nothing was sent. A pod's flow to a bare address is a
/// question about the policies alone.
pub fn doubt_if_nothing_was_checked(context: &mut Context, policies: &policy::Policies) {
    let (flow, record) = (&context.flow, &mut context.record);
    let Some(leg) = flow.legs.first().filter(|leg| leg.to.is_outside() && !context.args.probe) else { return };
    let is_told = |step: &Step| matches!(step.stage, Stage::Service | Stage::Connect);
    let is_about_policies = (leg.address.is_some() && flow.url.is_none()) || policies.may_limit_egress(flow.client());
    if !record.steps.iter().any(is_told) && (flow.client().is_outside() || !is_about_policies) {
        let step = Stage::Connect.unknown(format!("nothing was sent, and no object says anything of {}", leg.to.name));
        record.add(step.next("Try it with --probe."));
    }
}

pub async fn find_destination(context: &mut Context<'_>, to: &To) -> Result<(), Stop> {
    let followed = follow(context, to).await;
    if context.flow.is_from_here() {
        here::choose_doors(context, to).await;
    }
    followed
}

async fn follow(context: &mut Context<'_>, to: &To) -> Result<(), Stop> {
    let mut to = to.clone();
    context.flow.transport = to.transport.unwrap_or_default();
    if let Some(nodenet_core::analysis::policy::PortRef::Number(port)) = to.port {
        context.flow.port = Some(port);
    }
    let (source, domain) = (context.source, context.args.cluster_domain.as_deref());
    let needs_domain = !matches!(&to.host, Host::Object(object) if object.kind != SERVICE);
    let cluster =
        if needs_domain { resolver::Cluster::read(source, domain).await } else { resolver::Cluster::assumed() };
    context.flow.url = to.url();
    proxy::divert(context, &mut to, &cluster).await;
    let mut place = match &to.host {
        Host::Object(object) if object.kind == SERVICE => name::of_service(context, &cluster, object).await?,
        Host::Object(object) => Place::Pods(pods::of(context, object, Stage::Backend).await?),
        Host::Name(name) => Place::Name(name.clone()),
        Host::Address(address) => Place::Address(*address),
    };
    for _ in 0..MOST_PLACES {
        place = match place {
            Place::Name(name) if context.flow.is_from_here() => here::look_up(context, name),
            Place::Name(name) => name::resolve(context, &cluster, &name).await?,
            Place::Alias(name) => name::resolve_alias(context, &cluster, &name).await?,
            Place::Address(address) => address::identify(context, address, &mut to).await?,
            Place::Service(visit) => match service::follow(context, *visit, &mut to).await? {
                Some(alias) => Place::Alias(alias),
                None => return Ok(()),
            },
            Place::Pods(pods) => return pods::dial(context, pods, &to),
            Place::Host(end) => return address::dial(context, *end, &to),
        };
    }
    let step =
        Stage::Service.failed(FlowCause::ExternalNameInvalid, "the ExternalName Services name one another in a circle");
    Err(step.next("Point externalName at a name that has an address.").into())
}
