//! What one client is told to send.

use std::net::SocketAddr;
use std::time::Duration;

use super::request::LONGEST_SPAN;
use super::trust;
use super::wire::{Effort, Order, Trust};
use crate::why::flow::{Context, Flow};
use crate::why::report::{Record, State};

pub const MOST_BACKENDS: usize = 32;

#[derive(clap::Args)]
#[group(id = "request")]
pub struct Args {
    /// Try each address this often [default: 45 times, or as often as fits in 10 s]
    #[arg(long, requires = "probe", value_parser = clap::value_parser!(u16).range(1..=10_000))]
    count: Option<u16>,
    /// Keep trying for this long, up to 1h
    #[arg(long = "for", value_name = "DURATION", requires = "probe", value_parser = span)]
    span: Option<Duration>,
    /// Also hold connections idle for this long, up to 1h, and then use them
    #[arg(long, value_name = "DURATION", requires = "probe", value_parser = span)]
    idle: Option<Duration>,
    /// For an https URL, trust only the certificates in this PEM file [default: what the client's pod shows that it trusts]
    #[arg(long, value_name = "FILE", requires = "probe", value_parser = trust::read_file)]
    pub cacert: Option<String>,
    /// For an https URL, accept any certificate
    #[arg(long, requires = "probe", conflicts_with = "cacert")]
    pub insecure: bool,
}

fn span(text: &str) -> Result<Duration, String> {
    let span = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    (Duration::from_secs(1)..=LONGEST_SPAN).contains(&span).then_some(span).ok_or("it must be from 1s to 1h".into())
}

impl Args {
    /// Whether the user has asked for more than the usual few seconds.
    pub fn is_long(&self) -> bool {
        self.count.is_some() || self.span.is_some() || self.idle.is_some()
    }

    pub fn effort(&self) -> Effort {
        Effort { count: self.count.map(usize::from), span: self.span, idle: self.idle, is_busy: false }
    }
}

/// A client's legs by index: those to try, and those beyond the limit. Any that something is read against come first.
pub fn legs_of(flow: &Flow, record: &Record, client: usize) -> (Vec<usize>, Vec<usize>) {
    let troubles = || record.steps.iter().filter(|step| matches!(step.state, State::Failed | State::Unknown));
    // From outside the cluster, only a Service's own addresses lead to its backends.
    let is_reachable = !flow.clients[client].is_outside() || (flow.fronts.is_empty() && flow.service.is_none());
    let is_own = |leg: &usize| flow.legs[*leg].client == client && !flow.idle && is_reachable;
    let mut legs: Vec<usize> = (0..flow.legs.len()).filter(is_own).collect();
    legs.sort_by_cached_key(|leg| !troubles().any(|step| step.concerns.legs.contains(leg)));
    let left_out = legs.split_off(legs.len().min(MOST_BACKENDS));
    (legs, left_out)
}

/// The Service's addresses in the family that the client prefers.
pub fn fronts_of(flow: &Flow) -> impl Iterator<Item = SocketAddr> {
    flow.fronts.iter().copied().filter(|front| front.is_ipv4() == flow.fronts[0].is_ipv4())
}

/// For the client with this index in the flow.
pub async fn of(context: &Context<'_>, client: usize) -> Order {
    let (flow, from) = (&context.flow, &context.flow.clients[client]);
    let legs: Vec<_> = legs_of(flow, &context.record, client).0.into_iter().map(|leg| &flow.legs[leg]).collect();
    let usable = |socket: &SocketAddr| from.is_outside() || from.address_towards(Some(socket.ip())).is_some();
    let addresses: std::collections::BTreeSet<_> =
        fronts_of(flow).chain(legs.iter().filter_map(|leg| leg.socket()).filter(usable)).collect();
    // A backend's other address shows whether it listens in one family only.
    let others = legs.iter().flat_map(|leg| leg.to.addresses.iter().map(|address| SocketAddr::new(*address, leg.port)));
    let others = others.chain(flow.fronts.iter().copied()).filter(usable);
    let is_tls = flow.url.as_ref().is_some_and(|url| url.tls);
    Order {
        name: flow.lookup.as_ref().map(|lookup| lookup.name.clone()),
        port: flow.port,
        transport: flow.transport,
        glances: others.filter(|other| !addresses.contains(other)).collect(),
        addresses,
        url: flow.url.clone(),
        trust: if is_tls { trust::of(context, from).await.trust } else { Trust::default() },
        effort: context.args.request.effort(),
        in_pod: from.on_pod_network().is_some(),
        listener: None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::why::flow::FlowEnd;
    use crate::why::report::{Concerns, Stage, Step};

    #[test]
    fn a_backend_that_something_is_read_against_is_never_left_out() {
        let client = FlowEnd { node: Some("w1".into()), ..FlowEnd::default() };
        let mut flow = Flow { clients: vec![client], ..Flow::default() };
        (0..=MOST_BACKENDS).for_each(|_| flow.lead_to(FlowEnd::default(), 80));
        let concerns = Concerns::legs(flow.legs.iter().enumerate().skip(MOST_BACKENDS));
        let record = Record { steps: vec![Step { concerns, ..Stage::Nodes.unknown("") }], ..Record::default() };
        let (tried, left_out) = legs_of(&flow, &record, 0);
        assert_eq!((tried[0], left_out), (MOST_BACKENDS, vec![MOST_BACKENDS - 1]));
    }
}
