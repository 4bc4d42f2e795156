//! The way through a Gateway, for one request, for one route, or for all that it has.

use std::collections::BTreeMap;

use nodenet_core::analysis::policy::PortRef;
use nodenet_k8s::gateway::{Gateway, HttpRoute, Listener};
use nodenet_k8s::kind::GATEWAY;

use super::attachment::{self, Attachment};
use super::doors::{Door, Doors};
use super::passage::{Passage, Progress, Sample, add_once};
use super::request::{HostMatch, Request, match_host};
use super::{http_route, listener};
use crate::why::cause::FlowCause;
use crate::why::phrases::list;
use crate::why::report::{Stage, State, Step};

/// One passage for each Gateway, and one for each that a route names in vain.
pub fn route<'a>(doors: &'a Doors, request: &Request) -> Vec<Passage<'a>> {
    let mut orphans: BTreeMap<String, Vec<&HttpRoute>> = BTreeMap::new();
    for route in &doors.routes.found {
        let missing = attachment::parents(route).filter(|(key, _)| find(doors, key).is_none());
        missing.for_each(|(key, _)| orphans.entry(key).or_default().push(route));
    }
    let orphans = orphans.into_iter().map(|(key, routes)| without_gateway(doors, &key, &routes, request));
    doors.gateways.found.iter().map(|gateway| through(doors, gateway, request)).chain(orphans).collect()
}

fn find<'a>(doors: &'a Doors, key: &str) -> Option<&'a Gateway> {
    doors.gateways.found.iter().find(|gateway| gateway.metadata.key() == key)
}

fn closest<'a>(routes: impl Iterator<Item = &'a HttpRoute>, request: &Request) -> HostMatch {
    routes.filter_map(|route| http_route::host_match(route, &request.host)).max().unwrap_or_default()
}

fn without_gateway<'a>(doors: &Doors, key: &str, routes: &[&'a HttpRoute], request: &Request) -> Passage<'a> {
    let routes = || routes.iter().copied();
    let mut passage = Passage { host: closest(routes(), request), ..Passage::default() };
    let hits = http_route::hits(routes(), HostMatch::Any, request);
    let Some(best) = hits.first() else {
        passage.steps.push(http_route::no_match(routes(), request, &format!("the Gateway {key}")));
        return passage;
    };
    passage.steps.push(attachment::no_such_gateway(doors, best.route, key));
    if !passage.is_blocked() {
        http_route::take(doors, &mut passage, &hits);
    }
    Passage { progress: Progress::Refused, ..passage }
}

fn through<'a>(doors: &'a Doors, gateway: &'a Gateway, request: &Request) -> Passage<'a> {
    let attachments = attachment::all_of(doors, gateway);
    let listeners = listener::for_request(doors, gateway, request);
    let named = closest(attachments.iter().map(|it| it.route), request);
    let mut passage = Passage { host: named, ports: vec![request.port], ..Passage::through(Door::Gateway(gateway)) };
    let Some(&(host, chosen)) = listeners.first() else {
        if !refuse(&mut passage, &attachments, request) {
            passage.steps.push(listener::none_for(gateway, request));
        }
        return passage;
    };
    passage.host = named.max(host);
    passage.steps.extend(listener::other_protocol(gateway, chosen, request));
    if passage.is_blocked() || !chosen.speaks_http() {
        return passage;
    }
    listener::enter(doors, &mut passage, gateway, chosen);
    let on = |listener: &'a Listener| attachments.iter().filter(move |it| it.is_on(listener));
    let hits_on = |(host, listener)| http_route::hits(on(listener).map(|it| it.route), host, request);
    let hits = hits_on((host, chosen));
    if let Some(best) = hits.first() {
        let own = on(chosen).find(|it| std::ptr::eq(it.route, best.route));
        passage.steps.extend(own.and_then(|it| it.objection.clone()));
    }
    if http_route::take(doors, &mut passage, &hits) || refuse(&mut passage, &attachments, request) {
        return passage;
    }
    let place = format!("the listener {} of {}", chosen.name, Door::Gateway(gateway).name());
    let mut step = http_route::no_match(on(chosen).map(|it| it.route), request, &place);
    let elsewhere = http_route::hits(attachments.iter().map(|it| it.route), HostMatch::Any, request);
    let elsewhere = elsewhere.first().map(|hit| attachment::name(hit.route));
    step.details.extend(elsewhere.map(|name| format!("{name} would match, and is attached only to other listeners")));
    if !isolates_listeners(doors, gateway) && listeners[1..].iter().any(|other| !hits_on(*other).is_empty()) {
        step.state = State::Unknown;
        step.details.push("this controller may fall back on a listener with a wider hostname".into());
    }
    passage.steps.push(step);
    Passage { progress: if attachments.is_empty() { Progress::NoRoute } else { Progress::NoRule }, ..passage }
}

/// The API asks for it, and not every controller does it.
fn isolates_listeners(doors: &Doors, gateway: &Gateway) -> bool {
    let class = doors.gateway_class(gateway).filter(|class| !class.metadata.unapplied);
    class.is_none_or(|class| class.supports("GatewayHTTPListenerIsolation"))
}

/// Gives the objection to a route that would match, if the Gateway refuses one.
fn refuse(passage: &mut Passage, attachments: &[Attachment], request: &Request) -> bool {
    let refused = || attachments.iter().filter(|it| it.listeners.is_empty());
    let hits = http_route::hits(refused().map(|it| it.route), HostMatch::Any, request);
    let best = hits.first().and_then(|best| refused().find(|it| std::ptr::eq(it.route, best.route)));
    let Some(best) = best else { return false };
    passage.steps.extend(best.objection.clone());
    passage.progress = Progress::Refused;
    true
}

fn is_meant(listener: &Listener, port: Option<&PortRef>) -> bool {
    port.is_none_or(|port| match port {
        PortRef::Number(number) => *number == listener.port,
        PortRef::Name(name) => *name == listener.name,
    })
}

fn enter_all<'a>(doors: &Doors, passage: &mut Passage<'a>, gateway: &'a Gateway, listeners: &[&'a Listener]) {
    for listener in listeners {
        listener::enter(doors, passage, gateway, listener);
        add_once(&mut passage.ports, listener::port(listener));
    }
}

fn sample<'a>(route: &'a HttpRoute, listeners: &[&'a Listener]) -> Option<Sample<'a>> {
    let path = http_route::sample_path(route)?;
    listeners.iter().find_map(|listener| {
        let own = route.spec.hostnames.iter().filter(|host| match_host(&listener.hostname, host).is_some());
        let inherited = http_route::host_match(route, &listener.hostname).map(|_| &listener.hostname);
        let host = own.chain(inherited).find(|host| !host.contains('*'))?;
        Some(Sample { port: listener::port(listener), host, path })
    })
}

/// One passage for each parent.
pub fn whole_route<'a>(doors: &'a Doors, route: &'a HttpRoute, port: Option<&PortRef>) -> Vec<Passage<'a>> {
    let by_parent = attachment::parents(route).map(|(key, parent)| {
        let Some(gateway) = find(doors, &key) else {
            return Passage { steps: vec![attachment::no_such_gateway(doors, route, &key)], ..Passage::default() };
        };
        let Attachment { mut listeners, objection, .. } = attachment::of(doors, gateway, route, parent);
        let mut passage = Passage { steps: Vec::from_iter(objection), ..Passage::through(Door::Gateway(gateway)) };
        listeners.retain(|listener| is_meant(listener, port));
        enter_all(doors, &mut passage, gateway, &listeners);
        Passage { sample: sample(route, &listeners), ..passage }
    });
    let mut passages = Vec::from_iter(by_parent);
    if port.is_some() && passages.iter().any(|passage| !passage.ports.is_empty()) {
        passages.retain(|passage| !passage.ports.is_empty());
    }
    let others = Vec::from_iter(route.spec.parent_refs.iter().filter(|parent| !parent.is_of(GATEWAY)));
    let name = attachment::name(route);
    let objection = match (&passages[..], port) {
        ([], _) if others.is_empty() => Some(attachment::not_attached(route, format!("{name} has no parentRefs"))),
        ([], _) => {
            let kinds = list(others.iter().flat_map(|parent| &parent.kind));
            Some(Stage::Route.unknown(format!("the parent of {name} is a {kinds}, which is not followed")))
        }
        (all, Some(port)) if all.iter().all(|passage| passage.steps.is_empty()) => {
            Some(attachment::not_attached(route, format!("{name} is attached to no listener {port}")))
        }
        _ => None,
    };
    passages.extend(objection.map(|step| Passage { steps: vec![step], ..Passage::default() }));
    passages.iter_mut().for_each(|passage| http_route::take_all(doors, passage, route));
    passages
}

/// Every listener that is meant, and the routes on them. `None` if there is no such listener.
pub fn whole<'a>(doors: &'a Doors, gateway: &'a Gateway, port: Option<&PortRef>) -> Option<Passage<'a>> {
    let door = Door::Gateway(gateway);
    let meant = gateway.spec.listeners.iter().filter(|listener| is_meant(listener, port));
    let (listeners, others): (Vec<_>, Vec<_>) = meant.partition(|listener| listener.speaks_http());
    if listeners.is_empty() && others.is_empty() {
        return None;
    }
    let mut passage = Passage::through(door);
    enter_all(doors, &mut passage, gateway, &listeners);
    if !others.is_empty() {
        let summary =
            format!("only HTTPRoutes are followed, so {} is not", list(others.into_iter().map(listener::words)));
        passage.steps.push(Stage::Listener.unknown(summary).next("Name one listener, as in gateway/NAME:80."));
    }
    let mut attachments = attachment::all_of(doors, gateway);
    attachments.retain(|it| it.listeners.is_empty() || listeners.iter().any(|listener| it.is_on(listener)));
    let is_used = attachments.iter().any(|it| !it.listeners.is_empty());
    for Attachment { route, listeners: mut own, objection } in attachments {
        // Anyone may name a Gateway, and it is right to refuse them.
        let is_stray = is_used && own.is_empty();
        passage
            .steps
            .extend(objection.map(|step| if is_stray { Step { state: State::Warning, ..step } } else { step }));
        own.retain(|listener| is_meant(listener, port));
        if !own.is_empty() {
            http_route::take_all(doors, &mut passage, route);
            passage.sample = passage.sample.take().or(sample(route, &own));
        }
    }
    passage.steps.extend(doors.routes.unread.as_ref().map(|unread| unread.step(Stage::Route)));
    if !listeners.is_empty() && passage.steps.iter().all(|step| step.stage != Stage::Route) {
        passage.steps.push(unused(doors, gateway));
    }
    Some(passage)
}

/// A Gateway's own manifests seldom hold the apps' routes.
fn unused(doors: &Doors, gateway: &Gateway) -> Step {
    let summary = format!("no HTTPRoute is attached to {}", Door::Gateway(gateway).name());
    let step =
        Stage::Route.failed(FlowCause::NoRouteMatches, summary).next("Add an HTTPRoute that names it in parentRefs.");
    if !doors.is_live && doors.routes.found.is_empty() {
        return Step { state: State::Unknown, ..step.details(["the files hold no HTTPRoute at all".into()]) };
    }
    let is_defaulted = |route: &&HttpRoute| doors.defaulted_routes.contains(&route.metadata.key());
    match doors.routes.found.iter().filter(is_defaulted).find(|route| attachment::would_name(route, gateway)) {
        Some(route) => attachment::doubt_namespace(doors, route, gateway, step),
        None => step,
    }
}
