//! Which door, if any, a URL leads to.

use std::net::IpAddr;

use nodenet_k8s::Service;
use nodenet_k8s::gateway::Gateway;

use super::doors::{Door, Doors};
use super::passage::{Passage, Progress};
use super::request::{HostMatch, Port, Request};
use super::walk::Behind;
use super::{class, controller, gateway, ingress, other_routes};
use crate::why::flow::{Context, Flow};
use crate::why::phrases::list;
use crate::why::report::{Stage, State, Step};
use crate::why::steps::unknown_name::PUBLIC_SUFFIXES;

/// A call within the cluster meets no door, unless it dials a controller.
fn may_meet_a_door(flow: &Flow) -> bool {
    match &flow.service {
        Some(service) => {
            controller::could_be_one(service) || flow.fronts.iter().any(|it| !service.cluster_ips().contains(&it.ip()))
        }
        None => !flow.legs.is_empty() && flow.legs.iter().all(|leg| leg.to.pod.is_none()),
    }
}

pub async fn follow(context: &Context<'_>) -> Option<Behind> {
    let (source, flow) = (context.source, &context.flow);
    let url = flow.url.as_ref().filter(|url| may_meet_a_door(flow) && url.host != "localhost")?;
    let (doors, request) = (Doors::read(context, &context.namespace).await, Request::new(url, &context.args.routing));
    let measured = context.record.measurements.iter().map(|it| it.address.ip().to_string());
    let dialled = Vec::from_iter(measured.chain([url.host.clone()]));
    let inquiry = Inquiry { context, doors: &doors, request: &request, dialled };
    let Some((mut passage, mut doubts)) = inquiry.choose() else { return inquiry.without_door().await };
    let is_routed = passage.progress == Progress::Routed;
    doubts.extend(
        other_routes::doubt(source, &doors, &request.host, &unmatched_gateways(&doors, &passage), is_routed).await,
    );
    doubts.extend(doors.unread().map(|unread| unread.step(Stage::Route)));
    if !doubts.is_empty() {
        passage.doubt();
    }
    let mut behind = Behind { steps: Vec::from_iter(inquiry.name_step(&passage)), ..Behind::default() };
    behind.walk(context, &doors, passage, true).await;
    behind.steps.extend(doubts);
    Some(behind)
}

/// Where no rule matches: the Gateway that was chosen, or all of them if none names the host.
fn unmatched_gateways<'a>(doors: &'a Doors, passage: &Passage<'a>) -> Vec<&'a Gateway> {
    match passage.door {
        _ if passage.progress >= Progress::Refused => Vec::new(),
        _ if passage.host == HostMatch::Any => doors.gateways.found.iter().collect(),
        Some(Door::Gateway(gateway)) => vec![gateway],
        _ => Vec::new(),
    }
}

struct Inquiry<'a> {
    context: &'a Context<'a>,
    doors: &'a Doors,
    request: &'a Request,
    /// The URL's host, and the addresses that a probe has found for it.
    dialled: Vec<String>,
}

impl<'a> Inquiry<'a> {
    /// The passage that the request most likely takes, and the reasons to doubt that it does.
    fn choose(&self) -> Option<(Passage<'a>, Vec<Step>)> {
        let mut passages = ingress::route(self.doors, self.request);
        passages.extend(gateway::route(self.doors, self.request));
        passages.retain(|passage| self.context.flow.service.is_none() || self.is_dialled(passage));
        let rank = |passage: &Passage| {
            let is_taken = passage.door.is_some_and(|door| class::is_taken(self.doors, door));
            let is_served = is_taken && passage.progress == Progress::Routed;
            let is_named = passage.host > HostMatch::Any;
            (is_named && is_served, is_named, self.is_dialled(passage), passage.progress, is_taken, passage.host)
        };
        passages.sort_by_cached_key(rank);
        let best = passages.pop()?;
        let is_rival = |other: &&Passage| {
            best.progress == Progress::Routed && rank(other) == rank(&best) && other.backends != best.backends
        };
        let rivals = Vec::from_iter(passages.iter().filter(is_rival).filter_map(|other| other.door.map(Door::name)));
        let (host, mut doubts) = (&self.request.host, Vec::new());
        if !rivals.is_empty() {
            let summary = format!("{} would take the request too, and no object says where {host} leads", list(rivals));
            doubts.push(Stage::Door.unknown(summary).next("Ask about one of them by name."));
        }
        if best.host == HostMatch::Any && !self.is_dialled(&best) && !self.is_likely_ours() {
            if !self.is_from_outside() || self.context.args.probe {
                return None;
            }
            let step = Stage::Name.unknown(format!("nothing here names {host}, which may lead somewhere else"));
            doubts.push(step.next("Try it with --probe."));
        }
        Some((best, doubts))
    }

    fn is_from_outside(&self) -> bool {
        self.context.flow.client().is_outside()
    }

    fn is_dialled(&self, passage: &Passage) -> bool {
        let Some(door) = passage.door else { return false };
        let own = controller::service(self.doors, door);
        match &self.context.flow.service {
            Some(service) => {
                own.is_some_and(|own| own.key() == service.key()) && self.is_a_doors_port(service, passage)
            }
            None => self.dialled.iter().any(|address| {
                door.addresses().contains(&address.as_str())
                    || own.is_some_and(|own| controller::has_address(own, address))
            }),
        }
    }

    /// A controller also serves metrics and the like.
    fn is_a_doors_port(&self, service: &Service, passage: &Passage) -> bool {
        let port = self.request.port;
        let has_listener = matches!(passage.door, Some(Door::Gateway(_))) && passage.progress > Progress::NoListener;
        let mut dialled =
            service.spec.ports.iter().filter(|own| own.port == port.number || own.node_port == Some(port.number));
        has_listener || dialled.any(|own| own.port == Port::usual(port.tls).number || port.is_named(&own.name))
    }

    /// Whether a client outside means this cluster by a host that nothing here names.
    fn is_likely_ours(&self) -> bool {
        let parent = |host: &str| host.split_once('.').map(|(_, parent)| parent.to_owned());
        let own = parent(&self.request.host).filter(|parent| !PUBLIC_SUFFIXES.contains(&parent.as_str()));
        let is_related = own.is_some() && self.doors.hosts().any(|host| parent(host) == own);
        let is_open = self.doors.hosts().next().is_none() || self.request.host.parse::<IpAddr>().is_ok();
        let has_gone_elsewhere = self.context.record.measurements.iter().any(|it| it.status != Some(404));
        self.is_from_outside() && !has_gone_elsewhere && (!self.doors.is_live || is_related || is_open)
    }

    async fn without_door(&self) -> Option<Behind> {
        let is_meant = self.context.flow.service.as_ref().map_or(self.is_from_outside(), controller::could_be_one);
        let unread = self.doors.unread().filter(|_| is_meant)?;
        let summary =
            format!("whether an Ingress or a route serves {} is not known: {}", self.request.host, unread.reason);
        Some(Behind { steps: vec![Step { summary, ..unread.step(Stage::Door) }], ..Behind::default() })
    }

    /// No object says what a name resolves to. A CDN or a proxy may stand in between, so a difference is no fault.
    fn name_step(&self, passage: &Passage) -> Option<Step> {
        let (host, door) = (&self.request.host, passage.door?);
        let published = door.addresses();
        let is_name = self.context.flow.service.is_none() && host.parse::<IpAddr>().is_err();
        if !self.context.record.probed {
            let lead = if published.is_empty() { "the controller".into() } else { list(&published) };
            return is_name.then(|| {
                Stage::Name.step(State::Skipped, format!("{host} is not looked up, and must lead to {lead}"))
            });
        }
        let found = &self.dialled[..self.dialled.len() - 1];
        let has_address = published.iter().any(|address| address.parse::<IpAddr>().is_ok());
        (is_name && has_address && !found.is_empty() && !self.is_dialled(passage)).then(|| {
            let summary = format!("{host} is {}, and {} has {}", list(found), door.name(), list(&published));
            let step = Stage::Name.step(State::Warning, summary).probed();
            step.next("Unless a CDN or a proxy of yours has that address, correct the name's record.")
        })
    }
}
