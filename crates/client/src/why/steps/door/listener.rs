//! A Gateway's listeners: which of them take a request, and whether they work.

use nodenet_core::analysis::policy::PortRef;
use nodenet_k8s::ServiceType;
use nodenet_k8s::gateway::{Gateway, Listener};
use nodenet_k8s::kind::SECRET;

use super::controller;
use super::doors::{Door, Doors};
use super::passage::{Certificate, Passage, add_once};
use super::request::{HostMatch, Port, Request, match_host};
use crate::why::cause::FlowCause;
use crate::why::phrases::list;
use crate::why::report::{Stage, State, Step};

pub fn words(listener: &Listener) -> String {
    let host = if listener.hostname.is_empty() { "any host" } else { &listener.hostname };
    format!("{} ({} on {}, {host})", listener.name, listener.protocol, listener.port)
}

pub fn port(listener: &Listener) -> Port {
    Port { number: listener.port, tls: listener.speaks_tls() }
}

/// Those on the request's port that serve its host, the closest first.
pub fn for_request<'a>(doors: &Doors, gateway: &'a Gateway, request: &Request) -> Vec<(HostMatch, &'a Listener)> {
    let number = port_behind(doors, gateway, request.port);
    let on_port = gateway.spec.listeners.iter().filter(|it| Some(it.port) == number && it.protocol != "UDP");
    let mut serving = Vec::from_iter(on_port.filter_map(|it| Some((match_host(&it.hostname, &request.host)?, it))));
    serving.sort_by_key(|(host, _)| std::cmp::Reverse(*host));
    serving
}

/// A listener's port is not always the one that clients dial: Traefik's are those of its pods, and a load balancer
/// outside the cluster may map any port to a node port.
fn port_behind(doors: &Doors, gateway: &Gateway, dialled: Port) -> Option<u16> {
    let (door, listeners) = (Door::Gateway(gateway), &gateway.spec.listeners);
    let service = controller::service(doors, door);
    let mut ports = service.into_iter().flat_map(|service| &service.spec.ports);
    let own = ports.find(|port| port.port == dialled.number || port.node_port == Some(dialled.number));
    let target = own.and_then(|port| if let PortRef::Number(number) = port.target() { Some(number) } else { None });
    let mut mapped = [Some(dialled.number), own.map(|port| port.port), target].into_iter().flatten();
    let may_be_mapped = controller::is_traefik(doors, door)
        || service.is_some_and(|service| service.spec.r#type != ServiceType::LoadBalancer);
    let is_a_door = own.is_some() || dialled == Port::usual(dialled.tls);
    let alike = listeners.iter().filter(|it| it.speaks_http() && it.speaks_tls() == dialled.tls);
    let by_protocol = alike.min_by_key(|it| own.is_none_or(|port| port.name != it.name)).map(|it| it.port);
    mapped
        .find(|number| listeners.iter().any(|it| it.port == *number))
        .or(by_protocol.filter(|_| may_be_mapped && is_a_door))
}

pub fn none_for(gateway: &Gateway, request: &Request) -> Step {
    let (door, Request { host, port, .. }) = (Door::Gateway(gateway), request);
    let summary = format!("no listener of {} takes {} for {host} on {}", door.name(), port.scheme(), port.number);
    Stage::Listener
        .failed(FlowCause::NoRouteMatches, summary)
        .details([format!("it has {}", list(gateway.spec.listeners.iter().map(words)))])
        .next_command("Read the listeners.", door.describe_command())
        .next("Correct the URL, or add a listener for it.")
}

/// For a listener that does not take this scheme as it stands.
pub fn other_protocol(gateway: &Gateway, listener: &Listener, request: &Request) -> Option<Step> {
    let why = match (listener.speaks_tls(), request.port.tls) {
        (true, false) => return Some(none_for(gateway, request)),
        _ if !listener.speaks_http() => "only HTTPRoutes are followed",
        (false, true) => "https works only if a load balancer ends TLS",
        _ => return None,
    };
    let summary = format!("the listener is {} of {}, and {why}", words(listener), Door::Gateway(gateway).name());
    Some(Stage::Listener.unknown(summary).next("Try the URL with --probe."))
}

/// Adds its step and its certificates.
pub fn enter<'a>(doors: &Doors, passage: &mut Passage<'a>, gateway: &'a Gateway, listener: &'a Listener) {
    let door = Door::Gateway(gateway);
    let name = format!("{} of {}", words(listener), door.name());
    if let Some(step) = complaint(doors, gateway, listener, &name) {
        return passage.steps.push(step.next_command("Read the listeners' conditions.", door.describe_command()));
    }
    passage.steps.push(conflict(gateway, listener, &name).unwrap_or_else(|| Stage::Listener.ok(&name)));
    if listener.protocol != "HTTPS" {
        return;
    }
    if gateway.validates_clients(listener) {
        let step = Stage::Listener.unknown(format!("{name} asks for a client's certificate, which is not checked"));
        passage.steps.push(step.next("Try the URL with a client that has one."));
    }
    let is_resolved = gateway.listener_condition(listener, "ResolvedRefs").is_some_and(|it| it.holds());
    if listener.tls.certificate_refs.is_empty() && listener.tls.options.is_empty() && !is_resolved {
        // A cloud's load balancer may find a certificate by itself.
        let state = if controller::has_no_pods(doors, door) { State::Unknown } else { State::Failed };
        let step = Stage::Listener.step(state, format!("{name} names no certificate"));
        passage.steps.push(step.cause(FlowCause::TlsSecretMissing).next("Name a Secret in its tls.certificateRefs."));
    }
    for to in &listener.tls.certificate_refs {
        if to.is_of(SECRET) {
            let namespace = to.namespace_or(&gateway.metadata.namespace);
            add_once(&mut passage.certificates, Certificate { namespace, name: &to.name, is_resolved });
        } else if !is_resolved {
            let step = Stage::Listener
                .failed(FlowCause::TlsSecretMissing, format!("the certificate {} of {name} is no Secret", to.name));
            passage.steps.push(step.next("Name a Secret, with no group and no kind."));
        }
    }
}

/// Listeners can share a port only if a request's host tells them apart.
fn conflict(gateway: &Gateway, listener: &Listener, name: &str) -> Option<Step> {
    let is_distinct = |other: &Listener| {
        let is_alike = other.protocol == listener.protocol || (other.speaks_tls() && listener.speaks_tls());
        other.port != listener.port || other.protocol == "UDP" || (is_alike && other.hostname != listener.hostname)
    };
    let rival = gateway.spec.listeners.iter().find(|other| other.name != listener.name && !is_distinct(other))?;
    let is_served = gateway.listener_condition(listener, "Programmed").is_some_and(|it| it.holds());
    let step = Stage::Listener.unknown(format!("{name} conflicts with {}, so neither may be served", words(rival)));
    (!is_served).then(|| step.next("Give one of them another port."))
}

/// What its controller has against it.
fn complaint(doors: &Doors, gateway: &Gateway, listener: &Listener, name: &str) -> Option<Step> {
    let said = |kind| gateway.listener_condition(listener, kind);
    let unresolved = said("ResolvedRefs").filter(|it| it.fails()).and_then(|it| match it.reason.as_str() {
        "RefNotPermitted" => Some((it, Some(FlowCause::ReferenceNotGranted))),
        "InvalidCertificateRef" => Some((it, Some(FlowCause::TlsSecretMissing))),
        _ => None,
    });
    let refused = said("Accepted").filter(|it| it.fails()).or(said("Conflicted").filter(|it| it.holds()));
    let (condition, cause) =
        unresolved
            .or(refused.map(|it| (it, Some(FlowCause::RouteNotAttached))))
            .or(said("Programmed").filter(|it| it.fails()).map(|it| (it, None)))?;
    let state = if cause.is_some() { doors.complaint } else { State::Unknown };
    let step = Stage::Listener.step(state, format!("the controller does not serve {name}"));
    Some(Step { cause, ..step.details([condition.to_string()]) })
}
